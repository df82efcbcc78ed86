"""A session's title, project and dates."""

import math
from contextlib import suppress

from backscroll.errors import BackscrollError, InvalidInput
from backscroll.history.events import Event, Kind, Origin
from backscroll.history.fold import one_line
from backscroll.history.quoting import well_formed
from backscroll.store.session import SessionStore

_TITLE_CHARS, _PROJECT_CHARS = 100, 1000


def label(store: SessionStore, *, title: str | None = None, project: str | None = None) -> None:
    """Set what the owner or a host's log says. None leaves one as it is."""
    title = _printable(one_line(store.masking(for_new_party=True)(title), _TITLE_CHARS)) if title else None
    project = _printable(project)[:_PROJECT_CHARS] if project else None
    row = store.row()
    store.change(title=title or row.title, project=project or row.project)


def relabel(store: SessionStore, title: str | None, project: str | None) -> None:
    """For the API, which is given them at every opening, so it writes only a change."""
    for name, value in (("title", title), ("project", project)):
        if not isinstance(value, str | None):
            raise InvalidInput(f"{name} must be text, not {value!r:.60}")
    with store.db.reading():
        row = store.row()
    if (title not in (None, row.title) or project not in (None, row.project)) and not store.db.is_read_only:
        with store.db.writing():
            label(store, title=title, project=project)


def mask_title(store: SessionStore) -> None:
    """For a session that masks more than it did. A title that was cut from a request is cut again, once masked."""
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
    return " ".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip()[:4000]


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, well_formed(text)))
