"""Claude Code's session logs: Anthropic messages, each wrapped in a row."""

from collections.abc import Iterable, Iterator

from backscroll.formats.anthropic import Anthropic
from backscroll.formats.base import Format
from backscroll.formats.blocks import plain_text
from backscroll.formats.fields import mapping, require_object, string
from backscroll.formats.origins import injected
from backscroll.history.events import Content, Entry, Message

_MESSAGES = Anthropic()


class ClaudeCode(Format):
    name = "claude-code"

    def recognises(self, row: Message) -> bool:
        return _was_seen(row) and "message" in row

    def read(self, message: Message) -> Content:
        content = _MESSAGES.read(require_object(message, "message"))
        return injected(content) if message.get("isMeta") or message.get("isCompactSummary") else content

    def entries(self, rows: Iterable[Message]) -> Iterator[Entry]:
        written: set[str] = set()  # resuming can write old rows again
        for row in _conversation(rows):
            if uuid := string(row, "uuid"):
                if uuid in written:
                    continue
                written.add(uuid)
            if row.get("isCompactSummary"):
                yield Entry(row, summary=plain_text(mapping(row, "message").get("content")))
            else:
                yield Entry(row)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        first = next(_conversation(rows), {})
        session = string(first, "sessionId")
        if session and first.get("isSidechain"):  # a subagent's log bears its parent's id
            return f"{session}-{string(first, 'agentId', 'uuid')}"
        return session or None

    def parent_id(self, rows: Iterable[Message]) -> str | None:
        first = next(_conversation(rows), {})
        return (string(first, "sessionId") or None) if first.get("isSidechain") else None


def _was_seen(row: Message) -> bool:
    return row.get("type") in ("user", "assistant") and not row.get("isApiErrorMessage")


def _conversation(rows: Iterable[Message]) -> Iterator[Message]:
    """The main conversation, or the subagent's if the log holds nothing else."""
    has_main = any(_was_seen(row) and not row.get("isSidechain") for row in rows)
    return (row for row in rows if _was_seen(row) and not (has_main and row.get("isSidechain")))
