"""DeepSeek Harness session logs. Each row is read alone, so any slice of a log will do."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from backscroll.errors import InvalidInput
from backscroll.formats.base import Format, Labels, Memo
from backscroll.formats.fields import mapping, objects, require_content, require_object, require_role, string
from backscroll.formats.logs.frames import rows_at
from backscroll.formats.origins import attribute
from backscroll.formats.wire.blocks import plain_text, read_blocks, tool_message
from backscroll.history.events import Content, Entry, Kind, Message, Origin
from backscroll.limits import MAX_EVENT_BYTES

VERSION = 4
QUOTED_STEP = "backscroll-cleared"  # the source of a message that stands for a cleared call, or one of its results

_LOG_NAME = re.compile(r"session(?:\.v(\d{1,3}))?\.jsonl(?:\.zstd)?")
_RENAMED_SOURCES = {"compact": "compact-checkpoint", "@deepseek-ai/dsh-system-prompt": "runtime-context"}
_SUMMARY_OPEN, _SUMMARY_CLOSE = "<compacted-summary>", "</compacted-summary>"
# The shell tools report a failed command in their last line, not in `isError`. A spill notice may follow it.
_BAD_EXIT = re.compile(
    r"^\[(?:exit code: -?[1-9]|killed by signal: |timed out after ).*\](?:\n\n\(Omitted .*)?\Z", re.M
)
_MIDDLE_CUT = re.compile(
    r"\n\n\(Omitted (\d+) bytes\. Full formatted result stored at: (?>(.+?)\. Use read )[^\n]*\)\Z"
)
_GAP = re.compile(r"\n\n\[\.\.\.\]\n\n")
_START_CUT = re.compile(r"\n\[output truncated; full output: (.+)\]")  # by the shell tool, before the other cut
_STDERR = "[stderr]\n"
_PROOF_CHARS = 100
_MOST_NOTICES = 16  # the host writes two at most, and each one tried costs a read of a file


class Dsh(Format):
    name = "dsh"
    seq_stride = 8  # its bookkeeping rows have seqs too
    host = "DSH"

    def recognises(self, row: Message) -> bool:
        return _is_header(row) or ("surfaceOp" in row and "seq" in row)

    def read(self, message: Message) -> Content:
        require_object(message, "data")
        body = _body(message)
        role = require_role(body)
        if role == "tool":
            result, *media = tool_message(body)
            failed = result.failed or bool(_BAD_EXIT.search(result.text, max(0, len(result.text) - 2000)))
            return attribute(role, [result._replace(failed=failed), *media])
        parts = read_blocks(require_content(body))
        source = _source(message)
        if role == "user" and source not in ("user", ""):
            is_late_answer = source == "user-question-reply"
            return Content(Origin.HOST, tuple(p._replace(relays_user=is_late_answer) for p in parts), source=source)
        return attribute(role, parts, unseen_tags=not source)

    def entries(self, rows: Iterable[Message], memo: Memo | None = None) -> Iterator[Entry]:
        for row in rows:
            if _is_header(row) and row.get("version") not in range(VERSION + 1):
                raise InvalidInput(
                    f"this is a DSH log of format {row.get('version')!r:.20}, "
                    f"and only formats up to {VERSION} can be read"
                )
            if row.get("surfaceOp"):
                yield _entry(row)

    def events_at(self, log: Path, session: str, frame: int, seq: int, hash: bytes) -> dict[int, Message]:
        return {row["seq"]: row for row in rows_at(log, frame) if "seq" in row}

    def unspilled(self, content: Content) -> Content | None:
        return unspilled(content)

    def older_files(self, log: Path) -> list[Path]:
        return older_formats(log)

    def labels(self, rows: Iterable[Message]) -> Labels:
        title = project = ""
        for row in rows:
            if _is_header(row):
                project = string(row, "cwd")
            elif row.get("type") == "session/title":
                data = mapping(row, "data")
                if mapping(data, "source").get("kind") != "fallback":  # which is only a request's first words
                    title = string(data, "title")
        return Labels(title, project)

    def session_id(self, rows: Iterable[Message]) -> str | None:
        return string(next(filter(_is_header, rows), {}), "id") or None

    def parent_id(self, rows: Iterable[Message]) -> str | None:
        header = next(filter(_is_header, rows), {})
        return (string(header, "parentSession") or None) if header.get("origin") == "subagent" else None


def older_formats(log: Path) -> list[Path]:
    """DSH upgrades a session by writing it again under a new name, and leaves the old file."""
    match = _LOG_NAME.fullmatch(log.name)
    versions = range(min(int(match[1] or 0), VERSION) if match else 0)
    stems = [f"session.v{version}" if version else "session" for version in reversed(versions)]
    return [log.with_name(stem + suffix) for stem in stems for suffix in (".jsonl.zstd", ".jsonl")]


def blocks_of(row: Message) -> list[dict[str, Any]]:
    content = require_content(_body(row))
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _is_header(row: Message) -> bool:
    return row.get("type") == "session" and "createdAt" in row


def _body(row: Message) -> Message:
    """A user row's data is the message itself; the other rows wrap theirs."""
    data = mapping(row, "data")
    body = mapping(data, "message") or data
    if row.get("type") == "tool/result" and body.get("role") == "user":  # before format 4, a result was a block
        return next((block | {"role": "tool"} for block in objects(body, "content") if "toolCallId" in block), body)
    return body


def _source(row: Message) -> str:
    source = mapping(_body(row), "source")
    if source.get("kind") == "plugin" and (plugin := string(source, "plugin")):  # before format 4
        return _RENAMED_SOURCES.get(plugin, plugin)
    return string(source, "kind")


def _entry(row: Message) -> Entry:
    seq = row.get("seq")
    if not isinstance(seq, int) or seq < 0:
        raise InvalidInput(f'a {string(row, "type")!r:.40} row has no valid "seq"')
    if row["surfaceOp"] == "append":
        return Entry(row, seq)
    operation = mapping(row, "surfaceOp")
    start, end = operation.get("startSeq", operation.get("start")), operation.get("endSeq", operation.get("end"))
    if operation.get("op") != "replace" or not isinstance(start, int) or not isinstance(end, int):
        raise InvalidInput(f'the "surfaceOp" of seq {seq} is not one of DSH format {VERSION}')
    if _source(row) == "compact-checkpoint":
        return Entry(row, seq, (start, end), summary=_unwrap(plain_text(_body(row).get("content"))))
    pruned = start == end and (row.get("type") == "tool/result" or _source(row) == QUOTED_STEP)
    return Entry(row, seq, (start, end), original=start if pruned else None)


def _unwrap(checkpoint: str) -> str:
    _, opened, rest = checkpoint.partition(_SUMMARY_OPEN)
    summary, closed, _ = rest.rpartition(_SUMMARY_CLOSE)
    return summary.removeprefix("\n").removesuffix("\n") if opened and closed else checkpoint


def unspilled(content: Content) -> Content | None:
    """Return the content with what DSH cut from its result, or None if nothing was cut or the file is gone.

    A tool can print such a notice too, so a file is taken only if it holds the very text that the log shows.
    """
    parts = tuple(
        part._replace(text=_with_starts(_with_middle(part.text))) if part.kind is Kind.RESULT else part
        for part in content.parts
    )
    return content._replace(parts=parts) if parts != content.parts else None


def _with_middle(text: str) -> str:
    notice = _MIDDLE_CUT.search(text, max(0, len(text) - 2000))
    if not notice or len(shown := text[: notice.start()]) < _PROOF_CHARS:
        return text
    whole = _read(notice[2])
    # The output may hold gaps of its own. If any gap fits, the last one with a true head does.
    gaps = list(_GAP.finditer(shown))
    true_heads = bisect_left(gaps, True, key=lambda gap: not whole.startswith(shown[: gap.start()]))
    if not true_heads:
        return text
    gap = gaps[true_heads - 1]
    head, tail = shown[: gap.start()], shown[gap.end() :]
    size = len((head + tail).encode(errors="replace")) + int(notice[1])
    return whole if whole.endswith(tail) and len(whole.encode()) == size else text


def _with_starts(text: str) -> str:
    """Standard output and standard error are each cut by themselves."""
    pieces, at = [], 0
    for notice in deque(_START_CUT.finditer(text), _MOST_NOTICES):
        before = text[at : notice.start()]
        tail = before.rpartition(_STDERR)[2].lstrip("\ufffd")
        if len(tail) >= _PROOF_CHARS and (whole := _read(notice[1])).endswith(tail):
            pieces += [before.removesuffix(tail).rstrip("\ufffd"), whole]
            at = notice.end()
    return "".join([*pieces, text[at:]])


def _read(name: str) -> str:
    try:
        path = Path(name)
        is_fit = path.is_absolute() and path.is_file() and path.stat().st_size <= MAX_EVENT_BYTES
        return path.read_bytes().decode(errors="replace") if is_fit else ""
    except (OSError, ValueError):
        return ""
