"""Codex rollouts: Responses items, each the payload of a row. In the oldest, a row is the item itself."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from backscroll.formats.base import RELAYED, Fork, Format, Labels, Memo, NeedsWholeLog
from backscroll.formats.fields import mapping, objects, require_object, string
from backscroll.formats.origins import attribute, injected
from backscroll.formats.reader.threads import home_of
from backscroll.formats.wire.blocks import plain_text, read_blocks
from backscroll.formats.wire.openai_responses import OpenAIResponses
from backscroll.history.events import Content, Entry, Kind, Message, Origin
from backscroll.limits import MIB

_ITEMS = OpenAIResponses()
_EXIT_LINE = re.compile(r"^(?:Process exited with code|Exit code:) -?[1-9]", re.MULTILINE)
_EXIT_FIELD = re.compile(r'"metadata": ?\{"exit_code": ?-?[1-9]')
_WORKING_FOLDER = re.compile(r"\A<environment_context>.*?(?:<cwd>|Current working directory: )([^<\n]+)", re.DOTALL)
_COPY_ENDS = "You are the newly spawned agent"  # in a subagent's log that has no ordinals
_OLD_HEADER = frozenset(("id", "timestamp"))


class Codex(Format):
    name = "codex"

    def recognises(self, row: Message) -> bool:
        is_wrapped = "payload" in row and row.get("type") in ("session_meta", "response_item", "compacted")
        return is_wrapped or _is_old_header(row) or row == {"record_type": "state"}

    def read(self, message: Message) -> Content:
        payload = message if _is_bare(message) else require_object(message, "payload")
        if message.get("type") == "compacted":
            return Content(Origin.HOST, tuple(read_blocks(_summary(payload))))
        content = _ITEMS.read(payload)
        first = content.parts[0] if content.parts else None
        if first and first.kind is Kind.RESULT and _reports_failure(first.text):
            return content._replace(parts=(first._replace(failed=True), *content.parts[1:]))
        return injected(content) if message.get(RELAYED) or _is_hosts(payload) else content

    def entries(self, rows: Iterable[Message], memo: Memo | None = None) -> Iterator[Entry]:
        if memo and any(_header([row]) or _event(row, "thread_rolled_back") for row in rows):
            raise NeedsWholeLog
        memo = {} if memo is None else memo
        undone, started = _rolled_back(rows), memo.setdefault("started", None)
        if "is subagent" not in memo:
            memo["is subagent"] = _is_subagent(_header(rows))
        for number, row in enumerate(rows):
            if memo["is subagent"] and _item(row).get("role") == "user":  # the parent's words, or a copy of its thread
                row = row | {RELAYED: True}
            if _is_old_header(row):
                started = memo["started"] = self.time_of(row)  # such a log has no other time
            elif row.get("type") == "compacted" and number not in undone:
                yield Entry(row, summary=_summary(mapping(row, "payload")))
            # A ghost snapshot is the undo point of the working tree, and is never sent.
            elif row.get("type") == "compacted" or ((item := _item(row)) and item.get("type") != "ghost_snapshot"):
                yield Entry(row, time=self.time_of(row) or started, is_undone=number in undone)

    def labels(self, rows: Iterable[Message]) -> Labels:
        title = project = task = ""
        own: Message = {}
        for row in rows:
            if header := _header([row]):
                own, project = own or header, project or string(header, "cwd")
            elif event := _event(row, "thread_name_updated"):
                title = string(event, "thread_name")
            elif not project and (item := _item(row)).get("role") == "user":
                found = _WORKING_FOLDER.match(plain_text(item.get("content")))
                project = found[1] if found else ""
            if string(_item(row), "output").startswith(_COPY_ENDS):
                task = ""
            elif not task and _is_subagent(own) and _is_task(row, own):
                task = plain_text(_item(row).get("content"))
        return Labels(title or task, project)

    def title_beside(self, log: Path, session_id: str) -> str:
        return _indexed_name(log, session_id)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        return string(_header(rows), "id") or None

    def parent_id(self, rows: Iterable[Message]) -> str | None:
        header = _header(rows)
        spawn = mapping(mapping(mapping(header, "source"), "subagent"), "thread_spawn") or header
        return (string(spawn, "parent_thread_id") or None) if _is_subagent(header) else None

    def fork(self, rows: Iterable[Message], log: Path) -> Fork | None:
        header = _header(rows)
        id, source = string(header, "id"), string(header, "forked_from_id")
        return Fork(id, source) if id and source else None


def _is_subagent(header: Message) -> bool:
    return "subagent" in mapping(header, "source")


def _is_task(row: Message, header: Message) -> bool:
    """Whether it is a prompt for this subagent, and no part of the thread that it was given a copy of."""
    ordinal, start = row.get("ordinal"), header.get("subagent_history_start_ordinal")
    is_copy = isinstance(ordinal, int) and isinstance(start, int) and ordinal < start
    return not is_copy and _item(row).get("role") == "user" and _starts_turn(_item(row))


def _is_hosts(item: Message) -> bool:
    """Newer logs say where each block of a message came from."""
    blocks = objects(mapping(item, "internal_chat_message_metadata_passthrough"), "content_item_metadata")
    return bool(blocks) and all(string(mapping(block, "provenance"), "type") in ("harness", "tool") for block in blocks)


def _header(rows: Iterable[Message]) -> Message:
    """A fork's own header comes first, and its parent's after it."""
    row = next((row for row in rows if row.get("type") == "session_meta" or _is_old_header(row)), {})
    return mapping(row, "payload") or row


def _is_old_header(row: Message) -> bool:
    if "type" in row or "role" in row or not row.keys() >= _OLD_HEADER:
        return False
    return row.keys() == _OLD_HEADER or any(key in row for key in ("instructions", "git", "cwd"))


def _is_bare(row: Message) -> bool:
    kind = string(row, "type")
    return "payload" not in row and kind.endswith(("message", "reasoning", "_call", "_call_output"))


def _item(row: Message) -> Message:
    if row.get("type") == "response_item":
        return mapping(row, "payload")
    return row if _is_bare(row) else {}


def _event(row: Message, kind: str) -> Message:
    payload = mapping(row, "payload")
    return payload if row.get("type") == "event_msg" and payload.get("type") == kind else {}


def _rolled_back(rows: Iterable[Message]) -> set[int]:
    """A rollback takes back the last few turns. One starts with the user's message, or with another agent's."""
    undone: set[int] = set()
    turns: list[int] = []
    for number, row in enumerate(rows):
        if _starts_turn(_item(row)):
            turns.append(number)
        elif isinstance(count := _event(row, "thread_rolled_back").get("num_turns"), int) and count > 0 and turns:
            undone.update(range(turns[-count:][0], number))
            del turns[-count:]
    return undone


def _starts_turn(item: Message) -> bool:
    if item.get("role") != "user":
        return item.get("type") == "agent_message"
    return attribute("user", read_blocks(item.get("content"))).origin is Origin.USER


def _indexed_name(log: Path, id: str) -> str:
    """Codex keeps the threads' names in one file beside its folders of logs. The last line for a thread counts."""
    home = home_of(log)
    name = ""
    if home and (index := home / "session_index.jsonl").is_file():
        with suppress(OSError), index.open(encoding="utf-8", errors="replace") as lines:
            while line := lines.readline(MIB):  # a longer one names no thread
                with suppress(ValueError, RecursionError):
                    if id in line and isinstance(row := json.loads(line), dict) and row.get("id") == id:
                        name = string(row, "thread_name")
    return name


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
