"""The message and log formats, by name."""

from backscroll.errors import InvalidInput
from backscroll.formats.anthropic import Anthropic
from backscroll.formats.base import Format
from backscroll.formats.claude_code import ClaudeCode
from backscroll.formats.codex import Codex
from backscroll.formats.dsh import Dsh
from backscroll.formats.openai_chat import OpenAIChat
from backscroll.formats.openai_responses import OpenAIResponses
from backscroll.formats.pi import Pi

# From the most general to the most particular: a file is in the last one that recognises it.
FORMATS: dict[str, Format] = {
    format.name: format for format in (OpenAIChat(), OpenAIResponses(), Anthropic(), ClaudeCode(), Codex(), Pi(), Dsh())
}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise InvalidInput(f"unknown format {name!r}; the formats are {', '.join(FORMATS)}")
    return FORMATS[name]
