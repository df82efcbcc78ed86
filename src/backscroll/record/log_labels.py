"""A session's title, project and times, as its log gives them. Everything here runs inside the caller's transaction."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backscroll.errors import BackscrollError
from backscroll.formats.base import Labels
from backscroll.formats.logs.frames import read_frames
from backscroll.history.events import Event, Kind, Message, Origin
from backscroll.record.labels import Labeller, label
from backscroll.store.events import State
from backscroll.store.session import SessionStore

_APPLIED = "log labels"  # a fact: their checksums


def label_from_log(store: SessionStore, labels: Labels) -> None:
    """Only what the log has changed since the last time, so that a label which the owner gave meanwhile stays."""
    applied, changed = store.facts.get(_APPLIED, {}), {}
    for name, text in labels._asdict().items():
        if text and applied.get(name) != (checksum := zlib.crc32(text.encode(errors="replace"))):
            applied[name], changed[name] = checksum, text
    if changed:
        label(store, **changed)
        store.facts.set(_APPLIED, applied)


def retitle_if_undone(store: SessionStore) -> None:
    """For a session that is named after its first request, which the user may have taken back."""
    requests = (row for row in store.events.between() if row.origin == Origin.USER)
    first = next(requests, None)
    if first and first.state == State.RETRACTED:
        labeller = Labeller(store, has_title=False)
        if standing := next((row for row in requests if row.state != State.RETRACTED), None):
            labeller.note(store.event(standing))


def fill_in(store: SessionStore, events: Iterator[Event]) -> None:
    """For a session that was stored with no times or labels, from all of its events that can be read."""
    labeller, times = Labeller(store, has_title=_has_given_title(store)), {}
    retracted = {row.seq for row in store.events.between() if row.state == State.RETRACTED}

    def messages() -> Iterator[Message]:
        for event in events:
            if (time := store.format.time_of(event.message)) is not None:
                times[event.seq] = time
            if event.seq not in retracted:
                with suppress(BackscrollError):  # a title cannot be masked without the extra for it
                    labeller.note(replace(event, time=time))
                yield event.message

    labels = store.format.labels(rows := messages())
    for _ in rows:  # a format reads only as far as it needs
        pass
    if log := store.row().log:
        with suppress(BackscrollError):
            labels = store.format.labels(row for frame in read_frames(Path(log)) for row in frame.rows)
    store.events.set_times(times)
    labeller.save()
    with suppress(BackscrollError):
        label_from_log(store, labels)


def _has_given_title(store: SessionStore) -> bool:
    """Not so if it is named after the first request that has a time, since an earlier one may have none yet."""
    if not (title := store.row().title):
        return False
    rows = (row for row in store.events.between() if row.origin == Origin.USER and row.time is not None)
    with suppress(BackscrollError):
        for row in rows:
            if request := " ".join(part.text for part in store.event(row).parts if part.kind is Kind.TEXT).split():
                return not " ".join(request).startswith(title.removesuffix("…"))
    return True
