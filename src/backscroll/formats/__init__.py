"""The message and log formats, by name."""

from backscroll.errors import InvalidInput
from backscroll.formats.base import Format
from backscroll.formats.logs.claude_code import ClaudeCode
from backscroll.formats.logs.codex import Codex
from backscroll.formats.logs.dsh import Dsh
from backscroll.formats.logs.opencode import OpenCode
from backscroll.formats.logs.pi import Pi
from backscroll.formats.wire.anthropic import Anthropic
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.formats.wire.openai_responses import OpenAIResponses

# From the most general to the most particular: a file is in the last one that recognises it.
FORMATS: dict[str, Format] = {
    format.name: format
    for format in (OpenAIChat(), OpenAIResponses(), Anthropic(), ClaudeCode(), Codex(), Pi(), Dsh(), OpenCode())
}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise InvalidInput(f"unknown format {name!r}; the formats are {', '.join(FORMATS)}")
    return FORMATS[name]
