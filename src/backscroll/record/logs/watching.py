"""Keeping a database up to date with folders of logs that their hosts are still writing."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Self

from backscroll.errors import BackscrollError, InvalidInput
from backscroll.formats.logs.folders import logs_under
from backscroll.formats.reader.files import NoMessages
from backscroll.record.brief import keep_notes
from backscroll.record.catalogue import find_session
from backscroll.record.logs.databases import import_log
from backscroll.record.logs.importing import stamp_of, was_forgotten
from backscroll.record.opening import connect_to
from backscroll.store.connection import Connection
from backscroll.store.location import Location

_LEAST_PAUSE_SECONDS = 2.0
_PAUSE_PER_SECOND = 20  # this keeps an idle watcher to a twentieth of a core
_MOST_PAUSE_SECONDS = 60.0
_WAIT_SECONDS = 10.0  # well within the time that MCP clients give a call


class Watcher:
    """Imports in rounds, on a thread of its own: now and then, and whenever a reader asks."""

    def __init__(
        self,
        database: Location,
        folders: Sequence[Path],
        *,
        redact: bool | None,
        warn: Callable[[str], None],
        owner: str | None = None,
    ) -> None:
        for folder in folders:
            if folder.exists() and not folder.is_dir():
                raise InvalidInput(f"{folder} is not a folder, so it cannot be watched")
            if not folder.exists():  # a host makes it at its first run
                warn(f"{folder} does not exist; it will be watched once it does")
        self._database, self._folders, self._redact, self._warn = database, folders, redact, warn
        self._owner = owner
        self._refused: dict[Path, str] = {}  # the stamp of each file that is not worth reading until it changes
        self._warned: set[str] = set()
        self._server: Connection | None = None  # it stays connected, where a file is opened for each round
        self._problem = ""  # of the last round
        self._state = threading.Condition()
        self._asked = self._answered = 0
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, name="backscroll-watch", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._state:
            self._is_stopped = True
            self._state.notify_all()
        self._thread.join(_WAIT_SECONDS)  # an import that is cut off is rolled back

    def catch_up(self) -> list[str]:
        """Wait for all that the hosts have written by now. Returns why the database may still lack some of it."""
        with self._state:
            ticket = self._asked = self._asked + 1
            self._state.notify_all()
            if not self._state.wait_for(lambda: self._answered >= ticket, _WAIT_SECONDS):
                return ["The watched logs are still being imported, newest first; ask again if something is missing."]
            return [f"The watched logs may be out of date: {self._problem}"] if self._problem else []

    def _run(self) -> None:
        while not self._is_stopped:
            asked, started = self._asked, time.monotonic()
            try:
                self._import_changes()
                problem = ""
            except (BackscrollError, OSError) as error:  # such as a locked database or a full disk, which may pass
                self._warn_once(problem := str(error))
            pause = min(
                max((time.monotonic() - started) * _PAUSE_PER_SECOND, _LEAST_PAUSE_SECONDS), _MOST_PAUSE_SECONDS
            )
            with self._state:
                self._answered, self._problem = asked, problem
                self._state.notify_all()
                self._state.wait_for(lambda: self._is_stopped or self._asked > self._answered, pause)
        if self._server:
            self._server.close()

    def _import_changes(self) -> None:
        db = self._server or connect_to(self._database)
        self._server = db if db.dialect.is_remote else None
        with nullcontext() if self._server else closing(db):
            done: set[tuple[Path, float]] = set()
            while not self._is_stopped:
                asked = self._asked
                for log, changed in self._newest_first():
                    if (log, changed) not in done and not self._is_stopped:
                        done.add((log, changed))
                        # During a long first import, a reader's own log is the newest and must not wait.
                        if self._import(db, log) and self._asked > asked:
                            break
                else:
                    return

    def _newest_first(self) -> list[tuple[Path, float]]:
        logs = []
        for log in (log for folder in self._folders for log in logs_under(folder).logs):
            with suppress(OSError):  # hosts move and delete their logs
                logs.append((log, log.stat().st_mtime))
        return sorted(logs, key=lambda found: found[1], reverse=True)

    def _import(self, db: Connection, log: Path) -> bool:
        """Whether the file had to be read."""
        stamp = stamp_of(log)
        if self._refused.get(log) == stamp or was_forgotten(db, log):
            return False
        try:
            found = list(import_log(db, log, redact=self._redact, owner=self._owner))
        except InvalidInput as error:
            self._refused[log] = stamp
            if not isinstance(error, NoMessages):
                self._warn_once(str(error))
            return True
        for imported in found:
            for warning in imported.warnings:
                self._warn_once(warning)
            if imported.added:
                keep_notes(find_session(db, imported.session))  # so that the hook's first brief is quick too
        return any(imported.was_read for imported in found)

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)
