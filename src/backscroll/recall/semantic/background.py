"""Keeping vectors up to date on a thread and a connection of their own, so that no write waits for a model."""

import atexit
import logging
import threading
from collections.abc import Callable, Collection
from contextlib import closing, nullcontext, suppress

from backscroll.errors import BackscrollError, NotFound
from backscroll.recall.semantic import loading
from backscroll.recall.semantic.embedding import embed
from backscroll.store import connect_to
from backscroll.store.connection import Connection
from backscroll.store.location import Location
from backscroll.store.session import SessionStore
from backscroll.store.sessions import Sessions

_POLL_SECONDS = 2.0

_log = logging.getLogger("backscroll")


def embed_now(path: Location, session: str, model: str) -> None:
    """Embed on this thread, until the session is up to date."""
    encoder = loading.load(model)
    with closing(connect_to(path)) as db:
        with db.reading():
            row = Sessions(db).find(session)
        if row:
            sum(embed(SessionStore(db, row), encoder))


class Embedder:
    """Watches sessions for new events, whichever process adds them."""

    def __init__(self, databases: Callable[[], Collection[Location]]) -> None:
        self._databases = databases
        self._models: dict[str | None, str] = {}  # by session; None stands for every session
        self._done: dict[tuple[Location, int, str], int] = {}  # the revision at which each was last up to date
        self._stopped = threading.Event()
        self._is_loading = False
        self._thread: threading.Thread | None = None
        self._last_problem = ""

    def watch(self, session: str | None, model: str | None) -> None:
        """A model of None ends the watch."""
        if model is None:
            self._models.pop(session, None)
            return
        self._models[session] = model
        if not (self._thread and self._thread.is_alive()):  # a fork does not inherit the thread
            self._thread = threading.Thread(target=self._run, name="backscroll-embedder", daemon=True)
            self._thread.start()
            atexit.register(self.close)

    def close(self) -> None:
        """Waits for the event in hand, but not for a download."""
        self._stopped.set()
        atexit.unregister(self.close)
        if self._thread and not self._is_loading:
            self._thread.join()

    def _run(self) -> None:
        servers: dict[Location, Connection] = {}  # these stay connected, where a file is opened for each look
        try:
            while not self._stopped.is_set():
                ready = self._loaded_models()
                for path in self._databases() if ready else ():
                    try:
                        if not self._stopped.is_set() and path.exists():
                            self._look_at(path, servers, ready)
                    except BackscrollError as error:
                        if str(error) != self._last_problem:
                            _log.warning("Embedding is behind, and will be tried again: %s", error)
                        self._last_problem = str(error)
                self._stopped.wait(_POLL_SECONDS)
        finally:
            for db in servers.values():
                db.close()

    def _loaded_models(self) -> set[str]:
        self._is_loading = True  # before the look at `_stopped`, so that `close` never waits for a download
        names = () if self._stopped.is_set() else {*self._models.values()}
        ready = {name for name in names if loading.try_to_load(name, may_download=True)}
        self._is_loading = False
        return ready

    def _look_at(self, path: Location, servers: dict[Location, Connection], ready: Collection[str]) -> None:
        db = servers.get(path) or connect_to(path)
        if db.dialect.is_remote:
            servers[path] = db
        with nullcontext() if path in servers else closing(db):
            with db.reading():
                rows = [] if db.is_read_only else Sessions(db).every()
            for row in rows:
                model = self._models.get(row.name) or self._models.get(None)
                if model and model in ready and self._done.get((path, row.id, model)) != row.revision:
                    with suppress(NotFound):  # it was forgotten, or its log is gone
                        sum(embed(SessionStore(db, row), loading.load(model), self._stopped.is_set))
                        self._done[path, row.id, model] = row.revision
