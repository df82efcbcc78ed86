"""Claude Code's session logs: Anthropic messages, each wrapped in a row."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from backscroll.formats.base import Format, Labels
from backscroll.formats.fields import mapping, require_object, string
from backscroll.formats.logs.persisted import with_persisted
from backscroll.formats.logs.row_tree import RowTree
from backscroll.formats.origins import attribute, injected
from backscroll.formats.wire.anthropic import Anthropic
from backscroll.formats.wire.blocks import plain_text, read_blocks, result_blocks
from backscroll.history.events import Content, Entry, Message, Origin

_MESSAGES = Anthropic()


class ClaudeCode(Format):
    name = "claude-code"

    def recognises(self, row: Message) -> bool:
        return _is_message(row) and "message" in row

    def read(self, message: Message) -> Content:
        if queued := _queued(message):
            content = attribute("user", read_blocks(queued["prompt"]))
            return content if _was_typed(queued) and not message.get("isMeta") else injected(content)
        content = _MESSAGES.read(require_object(message, "message"))
        return injected(content) if message.get("isMeta") or message.get("isCompactSummary") else content

    def entries(self, rows: Iterable[Message]) -> Iterator[Entry]:
        undone, repeats = _rewound(rows), _Repeats()
        for number, row in _own_rows(rows):
            if not (_is_message(row) or _queued(row)) or repeats.is_repeat(row, is_undone=number in undone):
                continue
            if number in undone:
                yield Entry(row, is_undone=True)
            elif row.get("isCompactSummary"):
                yield Entry(row, summary=plain_text(mapping(row, "message").get("content")))
            else:
                yield Entry(row)

    def whole(self, message: Message, log: Path, warnings: list[str]) -> Content | None:
        if not result_blocks(mapping(message, "message")):
            return None
        return with_persisted(self.read(message), log, string(message, "sessionId"), warnings)

    def labels(self, rows: Iterable[Message], log: Path | None = None) -> Labels:
        project = named = generated = ""
        summaries: dict[str, str] = {}
        uuids: list[str] = []
        for row in rows:
            project = project or string(row, "cwd")
            uuids.append(string(row, "uuid"))
            match row.get("type"):
                case "custom-title":
                    named = string(row, "customTitle")
                case "ai-title":
                    generated = string(row, "aiTitle", "title")
                case "summary":  # often of another session: it belongs to the one that holds its leaf
                    summaries[string(row, "leafUuid")] = string(row, "summary")
        summary = next((summaries[uuid] for uuid in reversed(uuids) if uuid in summaries), "")
        return Labels(named or generated or summary, project)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        first = _first_message(rows)
        session = string(first, "sessionId")
        if session and first.get("isSidechain"):  # a subagent's log bears its parent's id
            return f"{session}-{string(first, 'agentId', 'uuid')}"
        return session or None

    def parent_id(self, rows: Iterable[Message]) -> str | None:
        first = _first_message(rows)
        return (string(first, "sessionId") or None) if first.get("isSidechain") else None


class _Repeats:
    """Resuming can write old rows again, and a queued message can be logged as a user's row as well."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._unanswered: list[tuple[str, bool]] = []  # queued since the assistant last spoke

    def is_repeat(self, row: Message, *, is_undone: bool) -> bool:
        queued = _queued(row)
        ids = {string(row, "uuid"), string(queued, "source_uuid")} - {""}
        is_known = not ids.isdisjoint(self._ids)
        self._ids |= ids
        if is_known:
            return True
        if queued:
            self._unanswered.append((plain_text(queued["prompt"]).strip(), is_undone))
        elif row["type"] == "assistant":
            self._unanswered.clear()
        elif self._unanswered and _is_prompt(row):
            said = plain_text(mapping(row, "message").get("content")).strip(), is_undone
            if said[0] and said in self._unanswered:
                self._unanswered.remove(said)
                return True
        return False


def _is_message(row: Message) -> bool:
    return row.get("type") in ("user", "assistant") and not row.get("isApiErrorMessage")


def _queued(row: Message) -> Message:
    """What arrived during a turn, and was shown to the model beside a tool's result."""
    attachment = mapping(row, "attachment") if row.get("type") == "attachment" else {}
    return attachment if attachment.get("type") == "queued_command" and attachment.get("prompt") else {}


def _was_typed(queued: Message) -> bool:
    """Background tasks and other agents use the same queue."""
    sender = string(mapping(queued, "origin"), "kind")
    return sender in ("", "human") and string(queued, "commandMode") in ("", "prompt") and not queued.get("isMeta")


def _is_prompt(row: Message) -> bool:
    """The user's words or command, to which a conversation can be rewound."""
    body = mapping(row, "message")
    if row.get("type") != "user" or row.get("isMeta") or row.get("isCompactSummary") or result_blocks(body):
        return False
    content = attribute("user", read_blocks(body.get("content")))
    return content.origin is Origin.USER or content.text.startswith(("<command-", "<bash-input>"))


def _rewound(rows: Iterable[Message]) -> set[int]:
    """Parallel calls, hooks and retries fork the log too, so only a branch that begins with a prompt is undone."""
    tree, prompts = RowTree(), set()
    tip: int | None = None
    previous: Message = {}
    for number, row in _own_rows(rows):
        if not (uuid := string(row, "uuid")) or uuid in tree:
            continue
        is_prompt = _is_prompt(row)
        is_root = is_prompt and _starts_again(row, previous)
        tree.add(number, uuid, string(row, "parentUuid", "logicalParentUuid"), is_root=is_root)
        if is_prompt:
            prompts.add(number)
        if is_prompt or row.get("type") == "assistant" or row.get("isCompactSummary"):
            tip, previous = number, row
    return tree.undone(tip, prompts)


def _starts_again(prompt: Message, previous: Message) -> bool:
    """Whether it takes the place of the first prompt. `/clear`, and a log joined to another, undo nothing."""
    is_same_chain = bool(previous.get("parentUuid")) and previous.get("sessionId") == prompt.get("sessionId")
    is_command = plain_text(mapping(prompt, "message").get("content")).startswith("<command-")
    return prompt.get("parentUuid", "") is None and is_same_chain and not is_command


def _own_rows(rows: Iterable[Message]) -> Iterator[tuple[int, Message]]:
    """Those of the main conversation, or the subagent's if the log holds nothing else; with their numbers."""
    has_main = any(_is_message(row) and not row.get("isSidechain") for row in rows)
    return ((number, row) for number, row in enumerate(rows) if not (has_main and row.get("isSidechain")))


def _first_message(rows: Iterable[Message]) -> Message:
    return next((row for _, row in _own_rows(rows) if _is_message(row)), {})
