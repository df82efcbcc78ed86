"""Claude Code's session logs: Anthropic messages, each wrapped in a row, with long tool output in files beside them."""

import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from backscroll.formats.base import Fork, Format, Labels, LogEntry, Memo, NeedsWholeLog
from backscroll.formats.encoding import message_hash
from backscroll.formats.fields import mapping, objects, require_object, string
from backscroll.formats.logs.row_tree import RowTree
from backscroll.formats.origins import attribute, injected
from backscroll.formats.wire.anthropic import Anthropic
from backscroll.formats.wire.blocks import plain_text, read_blocks, result_blocks
from backscroll.history.events import Content, Entry, Kind, Message, Origin
from backscroll.limits import MAX_EVENT_BYTES

_MESSAGES = Anthropic()
RESULTS_FOLDER = "tool-results"

_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_NOTICE = re.compile(r"\A\s*<persisted-output>\s*+[^\n]{0,200}?saved to: ([^\n]+)\n.*</persisted-output>", re.DOTALL)


class ClaudeCode(Format):
    name = "claude-code"

    def recognises(self, row: Message) -> bool:
        return _is_message(row) and "message" in row

    def read(self, message: Message) -> Content:
        if queued := _queued(message):
            content = attribute("user", read_blocks(queued["prompt"]))
            return content if _was_typed(queued) and not message.get("isMeta") else injected(content)
        content = _MESSAGES.read(require_object(message, "message"))
        return injected(content) if _is_injected(message) else content

    def entries(self, rows: Iterable[Message], memo: Memo | None = None) -> Iterator[Entry]:
        memo = {} if memo is None else memo
        has_main = memo.get("has main") or _has_main(rows)
        if memo and (memo["ends"] is None or memo["has main"] != has_main):
            raise NeedsWholeLog
        rewrites = _Rewrites()
        undone = _rewound(rewrites.surveyed(_own_rows(rows, has_main), goes_on=bool(memo)), memo)
        undone |= rewrites.settle(undone)
        memo["has main"], repeats = has_main, _Repeats(memo.setdefault("unanswered", []))
        for number, row in _own_rows(rows, has_main):
            if not (_is_message(row) or _queued(row)) or repeats.is_repeat(row, is_undone=number in undone):
                continue
            yield Entry(row, is_undone=True) if number in undone else rewrites.entry(number, row)

    def whole(self, message: Message, content: Content, log: Path, warnings: list[str]) -> Content | None:
        return with_persisted(content, log, string(message, "sessionId"), warnings)

    def labels(self, rows: Iterable[Message]) -> Labels:
        project = named = generated = task = ""
        has_main = False
        summaries: dict[str, str] = {}
        uuids: list[str] = []
        for row in rows:
            project = project or string(row, "cwd")
            uuids.append(string(row, "uuid"))
            has_main = has_main or _has_main([row])
            if not (task or has_main or row.get("parentUuid")) and _is_prompt(row):
                task = plain_text(mapping(row, "message").get("content"))
            match row.get("type"):
                case "custom-title":
                    named = string(row, "customTitle")
                case "ai-title":
                    generated = string(row, "aiTitle", "title")
                case "summary":  # often of another session: it belongs to the one that holds its leaf
                    summaries[string(row, "leafUuid")] = string(row, "summary")
        summary = next((summaries[uuid] for uuid in reversed(uuids) if uuid in summaries), "")
        return Labels(named or generated or summary or ("" if has_main else task), project)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        first = _first_message(rows)
        session = string(first, "sessionId")
        if session and first.get("isSidechain"):  # a subagent's log bears its parent's id
            return f"{session}-{string(first, 'agentId', 'uuid')}"
        return session or None

    def parent_id(self, rows: Iterable[Message]) -> str | None:
        first = _first_message(rows)
        return (string(first, "sessionId") or None) if first.get("isSidechain") else None

    def fork(self, rows: Iterable[Message], log: Path) -> Fork | None:
        """Copied rows keep their source's id, or name it in another field. The file is named after the fork."""
        first = own = last = ""
        named: dict[str, None] = {}
        for row in rows:
            if _is_message(row) and not row.get("isSidechain") and (id := string(row, "sessionId")):
                first = first or id
                if not own or (id != last and row.get("parentUuid")):  # a log that is joined on starts a new chain
                    own = id
                if own == (last := id):
                    source = string(mapping(row, "forkedFrom"), "sessionId") or string(row, "requestSessionId")
                    named[source or id] = None
        if _UUID.fullmatch(stem := log.name.partition(".")[0]):
            own = stem
        source = next((id for id in reversed(named) if id != own), "")
        return Fork(own, source, first) if source else None


class _Rewrites:
    """A mod's compaction writes the whole view again: its own rows, and a copy of each row that it keeps."""

    def __init__(self) -> None:
        self._runs: dict[int, list[tuple[int, set[str]]]] = {}  # each row's number and keys, by its boundary's number
        self._numbers: dict[str, int] = {}
        self._originals: dict[int, int] = {}  # by the number of the copy
        self._kept: dict[int, set[str]] = {}  # the keys of the whole run, by the number of each row in it
        self._view: list[set[str]] = []  # the keys of each entry, or none for one that need not be kept
        self._may_have_stubs = False
        self._hashes: dict[str, bytes] = {}  # of the row that now stands for each key

    def surveyed(self, rows: Iterable[tuple[int, Message]], *, goes_on: bool) -> Iterator[tuple[int, Message]]:
        run = None
        for number, row in rows:
            if goes_on and _is_rewritten(row):
                raise NeedsWholeLog
            if (original := self._numbers.get(string(row, "copyOf"))) is not None:
                self._originals[number] = original
            self._numbers.setdefault(string(row, "uuid") or "none", number)
            if row.get("subtype") == "compact_boundary":
                run = self._runs[number] = []
            elif run is not None and (_is_rewritten(row) or row.get("isCompactSummary")):
                run.append((number, _keys(row)))
                self._may_have_stubs |= _is_mods(row)
            elif _is_message(row):
                run = None
            yield number, row

    def settle(self, undone: set[int]) -> set[int]:
        """Return the rows that were undone through their copies, while the compaction itself stands."""
        more: set[int] = set()
        for boundary, run in self._runs.items():
            kept = {key for number, keys in run if number not in undone for key in keys}
            self._kept |= dict.fromkeys((number for number, _ in run), kept)
            lost = [self._originals[number] for number, _ in run if number in undone and number in self._originals]
            if lost and boundary not in undone:
                more.update(range(min(lost), boundary))
        return more

    def entry(self, number: int, row: Message) -> Entry:
        keys, kept, view = _keys(row), self._kept.get(number, set()), self._view
        replaced = next((self._hashes[key] for key in sorted(keys) if key in self._hashes), None)
        if self._may_have_stubs and len(keys) > 1:
            self._hashes |= dict.fromkeys(keys, message_hash(row))
        if kept and replaced:
            return LogEntry(row, edits=replaced)
        if row.get("isCompactSummary") or (kept and _is_mods(row) and row["type"] == "user" and len(keys) == 1):
            dropped = next((at + 1 for at in reversed(range(len(view))) if view[at] and not view[at] & kept), 0)
            keeps = len(view) - dropped if any(keys & kept for keys in view[dropped:]) else 0
            if dropped or row.get("isCompactSummary"):
                del view[: len(view) - keeps]
                return Entry(row, summary=plain_text(mapping(row, "message").get("content")), keeps=keeps)
        view.append(set() if row.get("isMeta") else keys)
        return Entry(row)


def _keys(row: Message) -> set[str]:
    """What a row shares with its copy, or with a stub that takes its place."""
    blocks = objects(mapping(row, "message"), "content")
    tools = {f"{string(block, 'type')} {id}" for block in blocks if (id := string(block, "tool_use_id", "id"))}
    return {string(row, "copyOf", "uuid"), *tools}


def _is_mods(row: Message) -> bool:
    return _is_message(row) and row.get("rowSource") == "hook" and not row.get("promptSource")


def _is_rewritten(row: Message) -> bool:
    return bool(row.get("copyOf")) or _is_mods(row)


def _is_injected(row: Message) -> bool:
    """Whether the host, a mod or another agent wrote it. A subagent's prompts are its parent's, unless they say."""
    sender = string(mapping(row, "origin"), "kind") or ("agent" if row.get("isSidechain") else "human")
    return sender != "human" or bool(row.get("isMeta") or row.get("isCompactSummary")) or _is_mods(row)


class _Repeats:
    """Resuming can write old rows again, and a queued message can be logged as a user's row as well."""

    def __init__(self, unanswered: list[str]) -> None:
        self._ids: set[str] = set()
        self._unanswered = unanswered  # the hashes of what was queued since the assistant last spoke

    def is_repeat(self, row: Message, *, is_undone: bool) -> bool:
        queued = _queued(row)
        ids = {string(row, "uuid"), string(row, "copyOf"), string(queued, "source_uuid")} - {""}
        is_known = not ids.isdisjoint(self._ids)
        self._ids |= ids
        if is_known:
            return True
        if queued:
            self._unanswered.append(message_hash([plain_text(queued["prompt"]).strip(), is_undone]).hex())
        elif row["type"] == "assistant":
            self._unanswered.clear()
        elif self._unanswered and _is_prompt(row):
            text = plain_text(mapping(row, "message").get("content")).strip()
            if text and (said := message_hash([text, is_undone]).hex()) in self._unanswered:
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
    if _is_mods(row):
        return False
    content = attribute("user", read_blocks(body.get("content")))
    return content.origin is Origin.USER or content.text.startswith(("<command-", "<bash-input>"))


def _rewound(rows: Iterable[tuple[int, Message]], memo: Memo) -> set[int]:
    """Parallel calls, hooks and retries fork the log too, so only a branch that begins with a prompt is undone."""
    tree, prompts, goes_on = RowTree(memo.get("ends")), set(), bool(memo)
    earlier, marks = memo.get("ids", ""), []
    tip = tree.last
    previous: Message = {}
    for number, row in rows:
        uuid, parent = string(row, "uuid"), string(row, "parentUuid", "logicalParentUuid")
        if _is_rewritten(row) and result_blocks(mapping(row, "message")):
            parent = ""  # it names the original of its call, from before the compaction
        if _is_message(row) and (id := string(row, "sessionId")) != memo.get("session"):
            if goes_on:  # the log may turn out to be a fork
                raise NeedsWholeLog
            memo["session"] = id
        leaf = string(row, "leafUuid") if row.get("type") == "summary" else ""
        named = [_mark(id) for id in (uuid, leaf, string(_queued(row), "source_uuid")) if id]
        if goes_on and (leaf or any(mark in earlier for mark in named)):
            raise NeedsWholeLog
        marks += named
        if not uuid or uuid in tree:
            continue
        is_prompt = _is_prompt(row)
        is_root = is_prompt and (row.get("parentUuid", "") is None if goes_on else _starts_again(row, previous))
        tree.add(number, uuid, parent if parent in tree or _mark(parent) in earlier else "", is_root=is_root)
        if is_prompt:
            prompts.add(number)
        if is_prompt or row.get("type") == "assistant" or row.get("isCompactSummary"):
            tip, previous = number, row
    memo.update(ids=earlier + "".join(marks), ends=tree.ends(tip, prompts))
    return tree.undone(tip, prompts)


def _mark(id: str) -> str:
    """Return a short stand-in for an id. A false match only costs a reading of the whole log."""
    return f"{zlib.crc32(id.encode(errors='replace')):08x}"


def _starts_again(prompt: Message, previous: Message) -> bool:
    """Whether it takes the place of the first prompt. `/clear`, and a log joined to another, undo nothing."""
    is_same_chain = bool(previous.get("parentUuid")) and previous.get("sessionId") == prompt.get("sessionId")
    is_command = plain_text(mapping(prompt, "message").get("content")).startswith("<command-")
    return prompt.get("parentUuid", "") is None and is_same_chain and not is_command


def _has_main(rows: Iterable[Message]) -> bool:
    return any(_is_message(row) and not row.get("isSidechain") for row in rows)


def _own_rows(rows: Iterable[Message], has_main: bool) -> Iterator[tuple[int, Message]]:
    """Number the rows of the main conversation, or the subagent's if the log holds nothing else."""
    return ((number, row) for number, row in enumerate(rows) if not (has_main and row.get("isSidechain")))


def _first_message(rows: Iterable[Message]) -> Message:
    return next((row for _, row in _own_rows(rows, _has_main(rows)) if _is_message(row)), {})


def with_persisted(content: Content, log: Path, session: str, warnings: list[str]) -> Content | None:
    """Return the content with each preview made whole from the session's folder, or None if none could be."""
    # A tool can print such a notice too, so the path in it is never opened: it only names a file in the folder.
    if content.origin is not Origin.TOOL:
        return None
    parts = list(content.parts)
    for at, part in enumerate(parts):
        if part.kind is Kind.RESULT and (notice := _NOTICE.match(part.text)):
            named = PureWindowsPath(notice[1].strip())  # which takes either kind of slash
            if (whole := _read(log.resolve(), session, named)) is not None:
                parts[at] = part._replace(text=whole + part.text[notice.end() :])
            else:
                warnings.append(f"only a preview is kept: {named.name!r:.80} cannot be read in the session's folder")
    return content._replace(parts=tuple(parts)) if tuple(parts) != content.parts else None


def _read(log: Path, session: str, named: PureWindowsPath) -> str | None:
    if named.parent.name != RESULTS_FOLDER or not (folder := _own_folder(log, session, named.parent.parent.name)):
        return None
    path = folder / RESULTS_FOLDER / named.name
    try:
        is_fit = path.resolve() == path and path.is_file() and path.stat().st_size <= MAX_EVENT_BYTES  # no links
        return path.read_bytes().decode(errors="replace") if is_fit else None
    except (OSError, ValueError, RuntimeError):
        return None


def _own_folder(log: Path, session: str, name: str) -> Path | None:
    """It lies beside the log, and has its name. A subagent's log is inside it, or in older versions beside it."""
    if not name or name not in (session, log.name.partition(".")[0]):
        return None
    above = (folder.parent for folder in log.parents if folder.name == "subagents" and folder.parent.name == name)
    return next(above, log.parent / name)
