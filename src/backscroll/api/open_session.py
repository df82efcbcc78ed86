"""What all the handles of one session share."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from backscroll.compaction.draft import Draft
from backscroll.engine.compactor import Compactor
from backscroll.engine.job_slot import JobSlot
from backscroll.errors import CompactionError, Failure
from backscroll.record import privacy
from backscroll.record.catalogue import open_session
from backscroll.record.record import Record
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow
from backscroll.store.worker import Worker

T = TypeVar("T")


class OpenSession:
    """`read` and `write` are the worker's, but a session that was forgotten first starts again, empty."""

    def __init__(self, worker: Worker, store: SessionStore) -> None:
        self.worker, self.record = worker, Record(copy.copy(store))
        self.compactor = Compactor(worker, store)  # with a store of its own: a running job must not follow a restart
        self.slot = JobSlot(store.name)
        self._parent: str | None = None
        self._owner: str | None = None
        self._is_redacted = False

    def note_terms(self, row: SessionRow, *, is_redacted: bool) -> None:
        """Remember what must hold for the session if it starts again. Another owner's of that name is then refused."""
        self._parent, self._owner = row.parent or self._parent, row.owner or self._owner
        self._is_redacted |= is_redacted

    async def read(self, job: Callable[[], T]) -> T:
        return await self._within(self.worker.db.reading, job)

    async def write(self, job: Callable[[], T]) -> T:
        return await self._within(self.worker.db.writing, job)

    async def commit(self, draft: Draft, author: Compactor) -> None:
        def commit() -> None:
            if author is not self.compactor:
                raise CompactionError(Failure.STALE, "the session was forgotten while it was being summarised")
            self.record.commit(draft)

        await self.worker.write(commit)

    async def _within(self, transaction: Callable[[], AbstractContextManager[object]], job: Callable[[], T]) -> T:
        def run() -> T:
            while True:
                with transaction():
                    if self.record.store.exists():
                        owner = self.record.store.row().owner
                        self._owner = self._owner or owner  # another process may have given it one
                        if owner == self._owner:
                            return job()
                self._start_again()

        return await self.worker.run(run)

    def _start_again(self) -> None:
        db, old = self.worker.db, self.record.store
        with db.writing():
            store = open_session(db, old.name, old.format.name, self._parent, self._owner)
            privacy.set_redaction(store, self._is_redacted or None)
            row = store.row()
        self.record.reopen(row)
        self.compactor = Compactor(self.worker, store)
