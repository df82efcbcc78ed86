"""What an agent would have had to read again, because the lines that it edits had left its view."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from backscroll.history.events import Message
from backscroll.history.fold import arguments_in

_SHORTEST_LINE = 25  # a shorter one could be guessed, or be anywhere
_MOST_MISSING = 0.2
_REPLACED = ("old_string", "oldString", "old_str", "oldText", "old_text")
_REMOVED_BY_PATCH = re.compile(r"^-(.*)", re.MULTILINE)

Edit = dict[str, str]  # each line that it replaces, and the text in which the session last showed that line


def text_of(message: Message) -> str:
    """All that a model can read in a chat message, with its calls' arguments unescaped."""
    arguments = (text for call in message.get("tool_calls", ()) for _, text in _texts(_arguments(call)))
    return "\n".join([str(message.get("content") or ""), *arguments])


def edits_in(reply: Message, shown: Sequence[str]) -> Iterator[Edit]:
    """`shown` is the text of each earlier message. A line that none of them holds was never needed from the view."""
    for call in reply.get("tool_calls", ()):
        lines = {line.strip() for name, text in _texts(_arguments(call)) for line in _replaced_lines(name, text)}
        long_lines = sorted(line for line in lines if len(line) >= _SHORTEST_LINE)
        sources = {line: next((text for text in reversed(shown) if line in text), "") for line in long_lines}
        if edit := {line: source for line, source in sources.items() if source}:
            yield edit


def to_read_again(edit: Edit, view: Sequence[str]) -> list[str]:
    """The sources of the lines that the view lacks, unless it lacks few."""
    missing = [source for line, source in edit.items() if not any(line in text for text in reversed(view))]
    return list(dict.fromkeys(missing)) if len(missing) > _MOST_MISSING * len(edit) else []


def _replaced_lines(name: str, text: str) -> list[str]:
    if name in _REPLACED:
        return text.splitlines()
    return _REMOVED_BY_PATCH.findall(text) if "*** Update File:" in text else []


def _arguments(call: Message) -> Message:
    return arguments_in(call["function"]["arguments"])


def _texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a JSON value, with the name of the field that holds it."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from _texts(item, key)
