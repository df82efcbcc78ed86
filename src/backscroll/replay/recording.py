"""A log as the requests that its agent made, with their times, and what the provider counted for them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from backscroll.formats.base import Format, LogEntry
from backscroll.formats.logs import opencode
from backscroll.formats.logs.usage import Counted, counted_in, model_in
from backscroll.formats.reader.files import open_transcript
from backscroll.formats.wire.openai_chat import ChatWriter
from backscroll.history.events import Entry, Message
from backscroll.history.times import plausible
from backscroll.store.events import State
from backscroll.store.session import SessionStore

_ANY_TIME = 1e9  # for a log that has none


@dataclass(frozen=True)
class Step:
    """One request. Its messages are in the chat format, so they have no reasoning, and images are only named."""

    added: list[Message]  # since the last request, whose reply is the first of them
    reply: Message
    time: float  # of the newest event before the reply; where the log does not say, no time has passed
    counted: Counted | None = None  # kept only until the agent's own first compaction changed its requests


@dataclass(frozen=True)
class Recording:
    name: str
    steps: list[Step]
    model: str  # the one that the log names most often
    has_times: bool


def recordings_in(path: Path, format: str | None = None, warnings: list[str] | None = None) -> Iterator[Recording]:
    """One for each session in the file. What is damaged in it is added to `warnings`."""
    if format in (None, opencode.OpenCode.name) and opencode.is_database(path):
        for session in opencode.sessions_in(path):
            entries = opencode.Conversation(path, session.id).branch()
            yield _recorded(session.id, opencode.OpenCode(), entries, opencode.usage_rows(path, session.id))
        return
    with open_transcript(path, format) as file:
        entries = list(file.entries())
        recording = _recorded(str(path), file.format, entries, file.rows)
    if warnings is not None:
        warnings += file.warnings
    yield recording


def recording_of(store: SessionStore) -> Recording:
    rows = [row for row in store.events.unretracted() if row.original is None]
    entries = [
        Entry(message, time=row.time, summary="" if row.state == State.CHECKPOINT else None)
        for row, message in zip(rows, store.each_message(rows), strict=True)
    ]
    return _recorded(store.name, store.format, entries, (entry.message for entry in entries))


def _recorded(name: str, format: Format, entries: Iterable[Entry], rows: Iterable[Message]) -> Recording:
    """The agent's own compactions and edits are left out, since each strategy makes its own."""
    writer, now, unchanged = ChatWriter(), 0.0, None
    replies: list[tuple[int, float, float]] = []  # each one's place, the time before it, and its own time
    for entry in entries:
        if entry.is_undone:
            continue
        if entry.summary is not None or entry.original is not None or (isinstance(entry, LogEntry) and entry.edits):
            unchanged = len(replies) if unchanged is None else unchanged
            continue
        at, before, now = len(writer.messages), now, max(now, plausible(entry.time) or 0)
        writer.add(format.read(entry.message))
        if 0 < at < len(writer.messages) and writer.messages[at]["role"] == "assistant":
            replies.append((at, before or now, now))
    messages, first = writer.messages, next((time for _, time, _ in replies if time), _ANY_TIME)
    starts = [0, *(at for at, _, _ in replies)]
    steps = [
        Step(messages[start:at], messages[at], time or first)
        for start, (at, time, _) in zip(starts, replies, strict=False)
    ]

    models: Counter[str] = Counter()
    reply_times = [time for _, _, time in replies]
    for row in rows:
        models.update(filter(None, [model_in(row)]))
        if (counted := counted_in(row)) and (time := format.time_of(row)) and not row.get("isSidechain"):
            at = bisect_right(reply_times, time) - 1
            if 0 <= at < (len(steps) if unchanged is None else unchanged) and not steps[at].counted:
                steps[at] = replace(steps[at], counted=counted)
    return Recording(name, steps, max(models, key=models.__getitem__, default=""), has_times=bool(now))
