"""The library's side of a compaction: we hold the record, so we write the request and commit by ourselves."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from backscroll.api.open_session import OpenSession
from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.summary_calls import Progress
from backscroll.engine.calibration import Calibration, Terms
from backscroll.engine.compactor import Job
from backscroll.engine.policy import Action, Decision, Reading
from backscroll.engine.runner import Write
from backscroll.engine.sizing import Sized, sized
from backscroll.history.events import Message
from backscroll.history.view import View
from backscroll.models.protocol import Model
from backscroll.view.loaded_tools import LoadedTools

log = logging.getLogger("backscroll")


@dataclass
class StoredDoor:
    """A `FrontDoor` for one call of the API."""

    session: OpenSession
    calibration: Calibration
    terms: Terms
    model: Model | None
    loaded: LoadedTools
    deferred: Mapping[str, Message] = field(default_factory=dict)  # the tools that cost nothing until loaded
    focus: str = ""
    on_progress: Callable[[Progress], object] | None = None
    is_redo: bool = False
    beside: str = ""  # a digest of the request's tools and system prompt

    def __post_init__(self) -> None:
        self.compactor = self.session.compactor
        self.sendable: View | None = None  # the view of the last reading, folded to fit; None if it cannot
        self._scale = 1.0

    def read_now(self) -> Reading:
        """Needs a transaction."""
        self.compactor = self.session.compactor
        store = self.session.record.store
        view, budget, fitted, self.sendable, pinned = self.size(self.session.record.view())
        self._scale = budget.scale
        may_change = budget.is_due(view) or self.terms.settings.clearing == "early"
        return Reading(
            view=view,
            budget=budget,
            settings=self.terms.settings,
            fits=fitted is not None,
            summary_model=self.model.name if self.model else None,
            backoff=self.compactor.backoff(self.model.name) if self.model else None,
            can_fold=True,
            is_redo=self.is_redo,
            was_undone=may_change and self.session.record.was_undone,
            can_clear=not store.db.is_read_only,
            pinned_seqs=pinned,
            fits_folded=self.sendable is not None,
        )

    def size(self, view: View) -> Sized:
        """Needs a transaction."""
        view = self.loaded.added_to(view, self.deferred, self.calibration.budget(self.terms, view).room)
        return sized(self.session.record.store, view, self.calibration, self.terms)

    async def as_written(self, draft: Draft) -> Draft:
        """The draft, with the sizes of the requests before and after it in its report."""

        def measure() -> Draft:
            view = self.session.record.view()
            if not draft.applies_to(view):
                return draft
            old, new = self.size(view), self.size(View.of(view.pinned, draft.checkpoint, view.live[len(draft.span) :]))
            report = replace(draft.report, tokens_before=(old.fitted or old.view).tokens, tokens_after=new.tokens)
            return replace(draft, report=report)

        return await self.session.read(measure)

    async def read(self) -> Reading:
        return await self.session.read(self.read_now)

    async def job(self) -> Job:
        assert self.model
        return Job(self.model, self.terms.settings, self._scale, self.focus, self.on_progress)

    async def commit(self, decision: Decision, write: Write) -> Report:
        assert decision.plan
        record = self.session.record
        if decision.action is Action.DIGEST and self.model:
            log.warning("a digest stands in for a summary in %r: %s", record.store.name, decision.cause)
        draft = await self.as_written(await write(decision.plan))
        await self.session.commit(draft, self.compactor)
        return draft.report

    async def clear(self, batch: Batch) -> Report | None:
        return await self.session.write(lambda: self.session.record.clear(batch, lambda view: self.size(view).tokens))

    async def ask_host(self) -> bool:
        return False
