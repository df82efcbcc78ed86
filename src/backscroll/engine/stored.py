"""A session whose log we store: we write its requests, and commit its compactions ourselves."""

import copy
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.engine.backoff import backoff_of
from backscroll.engine.calibration import Calibration, RequestShape
from backscroll.engine.drafter import Drafter, Summariser
from backscroll.engine.policy import Action, Decision, Reading
from backscroll.engine.scheduler import Scheduler
from backscroll.engine.sizing import Sized, sized
from backscroll.errors import CompactionError, Failure
from backscroll.history.view import View
from backscroll.masking import Reader
from backscroll.models.protocol import Model
from backscroll.record import privacy
from backscroll.record.catalogue import open_session
from backscroll.record.record import Record
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow
from backscroll.store.worker import Worker
from backscroll.view.writer import Beside, RequestWriter

T = TypeVar("T")

logger = logging.getLogger("backscroll")


class OpenSession:
    """What all the handles of one session share. If it has been forgotten, it starts again, empty, at its next use."""

    def __init__(self, worker: Worker, store: SessionStore) -> None:
        self.worker, self.record = worker, Record(copy.copy(store))
        self.drafter = Drafter(worker, store)  # with a store of its own: a running job must not follow a restart
        self.scheduler = Scheduler(store.name)
        self.reader = Reader()
        self._parent: str | None = None
        self._owner: str | None = None
        self._is_redacted = False

    def remember(self, row: SessionRow, *, is_redacted: bool) -> None:
        """Remember what must hold for the session if it starts again. Another owner's of that name is then refused."""
        self._parent, self._owner = row.parent or self._parent, row.owner or self._owner
        self._is_redacted |= is_redacted

    async def read(self, job: Callable[[], T]) -> T:
        return await self._within(self.worker.db.reading, job)

    async def write(self, job: Callable[[], T]) -> T:
        return await self._within(self.worker.db.writing, job)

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
        self.drafter = Drafter(self.worker, store)


@dataclass
class StoredLog:
    """The driver's `Log` for one call of the API."""

    session: OpenSession
    calibration: Calibration
    shape: RequestShape
    model: Model | None
    writer: RequestWriter
    beside: Beside

    def __post_init__(self) -> None:
        self.drafter = self.session.drafter
        self.sendable: View | None = None  # the view of the last reading, folded to fit; None if it cannot
        self._scale = 1.0

    def read_now(self) -> Reading:
        """Like `read`, inside the caller's transaction."""
        self.drafter, record = self.session.drafter, self.session.record
        view, budget, fitted, self.sendable, pinned = self._sized(record.view())
        self._scale = budget.scale
        settings = self.shape.settings
        may_save = settings.clearing == "early" or bool(settings.working_tokens or settings.cache_seconds)
        return Reading(
            view=view,
            budget=budget,
            settings=settings,
            fits=fitted is not None,
            model=self.shape.model,
            summary_model=self.model.name if self.model else None,
            backoff=backoff_of(record.store, self.model.name) if self.model else None,
            can_fold=True,
            was_undone=(may_save or budget.is_due(view)) and record.was_undone,
            can_clear=not record.store.is_read_only,
            pinned_seqs=pinned,
            fits_folded=self.sendable is not None,
        )

    async def read(self) -> Reading:
        return await self.session.read(self.read_now)

    async def summariser(self) -> Summariser:
        assert self.model
        return Summariser(self.model, self.shape.settings, self._scale)

    @asynccontextmanager
    async def attempt(self, decision: Decision) -> AsyncIterator[None]:
        if decision.action is Action.DIGEST and self.model:
            logger.warning("a digest stands in for a summary in %r: %s", self.drafter.session, decision.cause)
        yield

    async def measured(self, draft: Draft) -> Draft:
        def measure() -> Draft:
            view = self.session.record.view()
            if not draft.applies_to(view):
                return draft
            old = self._sized(view)
            new = self._sized(View.of(view.pinned, draft.checkpoint, view.live[len(draft.span) :]))
            report = replace(draft.report, tokens_before=(old.fitted or old.view).tokens, tokens_after=new.tokens)
            return replace(draft, report=report)

        return await self.session.read(measure)

    async def commit(self, draft: Draft) -> Report:
        def commit() -> None:
            if self.drafter is not self.session.drafter:
                raise CompactionError(Failure.STALE, "the session was forgotten while it was being summarised")
            self.session.record.commit(draft)

        await self.session.worker.write(commit)
        return draft.report

    async def clear(self, batch: Batch) -> Report | None:
        return await self.session.write(lambda: self.session.record.clear(batch, lambda view: self._sized(view).tokens))

    async def own_compact(self) -> bool:
        return False

    def _sized(self, view: View) -> Sized:
        view = self.writer.with_loaded_tools(view, self.beside, self.calibration.budget(self.shape, view).room)
        return sized(self.session.record.store, view, self.calibration, self.shape)
