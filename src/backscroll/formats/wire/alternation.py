"""The chat templates of Mistral, Gemma and Cohere refuse a request unless user and assistant take turns.

Calls and results do not count as turns.
"""

from collections.abc import Iterable, Iterator

from backscroll.formats.fields import objects, string
from backscroll.history.events import Message


def unanswered_turns(messages: Iterable[Message]) -> Iterator[int]:
    """The position of each user message whose turn follows another of the user's."""
    last = ""
    for at, message in enumerate(messages):
        if speaker := speaker_of(message):
            if speaker == last == "user":
                yield at
            last = speaker


def speaker_of(message: Message) -> str:
    role, kinds = string(message, "role"), {string(block, "type") for block in objects(message, "content")}
    if role not in ("user", "assistant") or message.get("tool_calls") or "tool_use" in kinds:
        return ""
    return "" if "tool_result" in kinds else role
