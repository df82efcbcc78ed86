"""A session's title, project and dates, from its owner, its events or its log."""

import math
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backscroll.errors import BackscrollError, InvalidInput
from backscroll.formats.base import Labels
from backscroll.formats.logs.frames import read_frames
from backscroll.history.events import Event, Kind, Message, Origin
from backscroll.history.fold import one_line
from backscroll.history.quoting import well_formed
from backscroll.masking import NEW_PARTY, Mask
from backscroll.store.events import State
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

_TITLE_CHARS, _PROJECT_CHARS = 100, 1000
FORKED_FROM: StateKey[str | None] = StateKey("forked from", str, None)  # a fork is no child: it outlives its source
_BARE_COMMAND = re.compile(r"/[\w:-]+")
_APPLIED: StateKey[dict[str, int]] = StateKey("log labels", dict[str, int], {})  # a checksum of each, by name


def label(store: SessionStore, *, title: str | None = None, project: str | None = None) -> None:
    """Set what the owner or a host's log says. None leaves one as it is."""
    title = _printable(one_line(Mask(store, NEW_PARTY).quoted(title), _TITLE_CHARS)) if title else None
    project = _printable(project)[:_PROJECT_CHARS] if project else None
    row = store.row()
    store.change(title=title or row.title, project=project or row.project)


def relabel(store: SessionStore, title: str | None, project: str | None) -> None:
    """Check and set the labels that the API is given at every opening. Only a change is written."""
    for name, value in (("title", title), ("project", project)):
        if not isinstance(value, str | None):
            raise InvalidInput(f"{name} must be text, not {value!r:.60}")
    with store.reading():
        row = store.row()
    if (title not in (None, row.title) or project not in (None, row.project)) and not store.is_read_only:
        with store.writing():
            label(store, title=title, project=project)


def mask_title(store: SessionStore) -> None:
    """Mask the title of a session that now masks more. One that was cut from a request is cut again, once masked."""
    title = store.row().title or ""
    if title.endswith("…"):
        with suppress(BackscrollError):  # a host's log is away
            requests = (_request_in(store.event(row)) for row in store.events.between() if row.origin == Origin.USER)
            request = next(filter(None, requests), "")
            title = request if _printable(one_line(request, _TITLE_CHARS)) == title else title
    label(store, title=title)


class Labeller:
    """Follows new events. The first real request is the title, until someone gives another."""

    def __init__(self, store: SessionStore, *, has_title: bool) -> None:
        self._store, self._has_title = store, has_title
        self._first, self._last = math.inf, -math.inf

    def note(self, event: Event) -> None:
        if event.time is not None:
            self._first, self._last = min(self._first, event.time), max(self._last, event.time)
        if not self._has_title and (request := _request_in(event)):
            label(self._store, title=request)
            self._has_title = True

    def save(self) -> None:
        if self._first <= self._last:
            row = self._store.row()
            first, last = min(self._first, row.first_time or math.inf), max(self._last, row.last_time or 0)
            self._store.change(first_time=first, last_time=last)


def _request_in(event: Event) -> str:
    if event.origin is not Origin.USER:
        return ""
    text = " ".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip()[:4000]
    return "" if _BARE_COMMAND.fullmatch(text) else text


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, well_formed(text)))


def label_from_log(store: SessionStore, labels: Labels) -> None:
    """Set the labels that the log has changed since the last time, so that one which the owner gave stays."""
    applied, changed = dict(store.get(_APPLIED)), {}
    for name, text in labels._asdict().items():
        if text and applied.get(name) != (checksum := zlib.crc32(text.encode(errors="replace"))):
            applied[name], changed[name] = checksum, text
    if changed:
        label(store, **changed)
        store.put(_APPLIED, applied)


def retitle_if_undone(store: SessionStore) -> None:
    """Rename a session that is named after a request which the user has taken back, or after what was no request."""
    title, is_stale = store.row().title, False
    for row in (row for row in store.events.between() if row.origin in (Origin.USER, Origin.HOST)):
        event = store.event(row)
        if row.state != State.RETRACTED and (request := _request_in(event)):
            if is_stale:
                label(store, title=request)
            return
        text = Mask(store, NEW_PARTY).quoted(_request_in(event) or event.content.text[:4000])
        is_stale = is_stale or title == _printable(one_line(text, _TITLE_CHARS))


def fill_in(store: SessionStore, events: Iterator[Event]) -> None:
    """Give times and labels to a session that was stored with none, from all of its events that can be read."""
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
    """Whether someone gave the title. One made from the first request that has a time may yield to an earlier."""
    if not (title := store.row().title):
        return False
    rows = (row for row in store.events.between() if row.origin == Origin.USER and row.time is not None)
    with suppress(BackscrollError):
        for row in rows:
            if request := " ".join(part.text for part in store.event(row).parts if part.kind is Kind.TEXT).split():
                return not " ".join(request).startswith(title.removesuffix("…"))
    return True
