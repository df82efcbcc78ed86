"""Codex rollouts: Responses items, each the payload of a row."""

import re
from collections.abc import Iterable, Iterator

from backscroll.formats.base import Format
from backscroll.formats.blocks import plain_text, read_blocks
from backscroll.formats.fields import mapping, objects, require_object, string
from backscroll.formats.openai_responses import OpenAIResponses
from backscroll.history.events import Content, Entry, Kind, Message, Origin

_ITEMS = OpenAIResponses()
_EXIT_LINE = re.compile(r"^(?:Process exited with code|Exit code:) -?[1-9]", re.MULTILINE)
_EXIT_FIELD = re.compile(r'"metadata": ?\{"exit_code": ?-?[1-9]')


class Codex(Format):
    name = "codex"

    def recognises(self, row: Message) -> bool:
        return "payload" in row and row.get("type") in ("session_meta", "response_item", "compacted")

    def read(self, message: Message) -> Content:
        payload = require_object(message, "payload")
        if message.get("type") == "compacted":
            return Content(Origin.HOST, tuple(read_blocks(_summary(payload))))
        content = _ITEMS.read(payload)
        first = content.parts[0] if content.parts else None
        if first and first.kind is Kind.RESULT and _reports_failure(first.text):
            return content._replace(parts=(first._replace(failed=True), *content.parts[1:]))
        return content

    def entries(self, rows: Iterable[Message]) -> Iterator[Entry]:
        for row in rows:
            payload = mapping(row, "payload")
            if row.get("type") == "compacted":
                yield Entry(row, summary=_summary(payload))
            # A ghost snapshot is the undo point of the working tree, and is never sent.
            elif row.get("type") == "response_item" and payload.get("type") != "ghost_snapshot":
                yield Entry(row)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        return string(_header(rows), "id") or None

    def parent_id(self, rows: Iterable[Message]) -> str | None:
        subagent = mapping(mapping(_header(rows), "source"), "subagent")
        return string(mapping(subagent, "thread_spawn"), "parent_thread_id") or None


def _header(rows: Iterable[Message]) -> Message:
    """A fork's own header comes first, and its parent's after it."""
    return mapping(next((row for row in rows if row.get("type") == "session_meta"), {}), "payload")


def _summary(payload: Message) -> str:
    """When the server compacts, the summary is encrypted; only the messages kept beside it can be read."""
    return string(payload, "message") or "\n\n".join(
        f"{string(item, 'role')}: {text}"
        for item in objects(payload, "replacement_history")
        if "role" in item and (text := plain_text(item.get("content")))
    )


def _reports_failure(output: str) -> bool:
    if output.startswith('{"output"'):
        return bool(_EXIT_FIELD.search(output))
    # Only the header counts: what the command printed may quote anything.
    header, found, _ = output.partition("\nOutput:")
    exit_line = _EXIT_LINE.search(header) if found else _EXIT_LINE.match(output)
    return bool(exit_line) or output.startswith("apply_patch verification failed")
