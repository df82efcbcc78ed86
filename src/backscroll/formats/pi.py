"""The session logs of the pi coding agent."""

from collections.abc import Iterator, Sequence

from backscroll.errors import InvalidInput
from backscroll.formats.base import Format
from backscroll.formats.blocks import read_blocks, tool_message
from backscroll.formats.fields import mapping, require_content, require_object, string
from backscroll.formats.media import readable_json
from backscroll.formats.origins import attribute
from backscroll.history.events import Content, Entry, Message, Origin, Part

_SEEN = ("message", "custom_message", "branch_summary")


class Pi(Format):
    name = "pi"

    def recognises(self, rows: Sequence[Message]) -> bool:
        return any(row.get("type") == "message" and mapping(row, "message") for row in rows)

    def read(self, message: Message) -> Content:
        if message.get("type") != "message":
            return Content(Origin.HOST, tuple(_injected(message)))
        body = require_object(message, "message")
        match role := string(body, "role"):
            case "user" | "assistant" | "system":
                return attribute(role, read_blocks(require_content(body)))
            case "toolResult":
                return attribute("tool", tool_message(body))
            case "":
                raise InvalidInput('the message has no "role"')
            case _:
                return Content(Origin.HOST, tuple(_injected(body)))

    def entries(self, rows: Sequence[Message]) -> Iterator[Entry]:
        for index, row in enumerate(rows):
            if row.get("type") == "compaction":
                kept = rows[_first_kept(rows, index) : index]
                yield Entry(row, summary=string(row, "summary"), keeps=sum(map(_was_seen, kept)))
            elif _was_seen(row):
                yield Entry(row)

    def session_id(self, rows: Sequence[Message]) -> str | None:
        return (string(rows[0], "id") or None) if _has_header(rows) else None


def _has_header(rows: Sequence[Message]) -> bool:
    return bool(rows) and rows[0].get("type") == "session"


def _was_seen(row: Message) -> bool:
    return row.get("type") in _SEEN and not mapping(row, "message").get("excludeFromContext")


def _injected(body: Message) -> list[Part]:
    """A summary, an extension's message, or a shell command that the user ran beside the agent."""
    if body.get("role") == "bashExecution":
        status = f"\n[exit code {code}]" if (code := body.get("exitCode")) else ""
        return read_blocks(f"$ {string(body, 'command')}\n{string(body, 'output')}{status}")
    if "summary" in body or "content" in body:
        return read_blocks(body.get("summary", body.get("content")))
    return readable_json(body)


def _first_kept(rows: Sequence[Message], compaction: int) -> int:
    """The index of the first row that a compaction left in the view."""
    if wanted := string(rows[compaction], "firstKeptEntryId"):
        # An export lacks the bookkeeping rows. If the id was one of theirs, its child stands in.
        for key in ("id", "parentId"):
            for index in reversed(range(compaction)):
                if rows[index].get(key) == wanted:
                    return index
    stated = rows[compaction].get("firstKeptEntryIndex")
    if not isinstance(stated, int) or stated < 0:
        return compaction
    if _has_header(rows):
        return stated
    # In an export the index is too high by the rows left out. Logs that use one cut at a user turn.
    earlier = reversed(range(min(stated, compaction)))
    return next((index for index in earlier if mapping(rows[index], "message").get("role") == "user"), 0)
