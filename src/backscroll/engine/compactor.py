"""One session's compaction jobs: from a plan to a draft, with the cache and the back-off."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace

from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.writer import summary_room
from backscroll.compaction.digest import grow_digests
from backscroll.compaction.draft import Draft, Report, write_checkpoint
from backscroll.compaction.masking import masked_events, masked_plan
from backscroll.compaction.model_calls import ModelCaller
from backscroll.compaction.plan import Plan
from backscroll.compaction.prompts import Brief
from backscroll.compaction.summary_tree import Cache, Progress, TreeWriter
from backscroll.engine.backoff import Backoff
from backscroll.errors import CompactionError, Failure
from backscroll.history.events import Event
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.view import weigh
from backscroll.models.protocol import Model
from backscroll.recall.expand import sources_under
from backscroll.recall.masks import Mask
from backscroll.sessions.checkpoints import notes_of
from backscroll.settings import Settings
from backscroll.store.session import SessionStore
from backscroll.store.worker import Worker


@dataclass(frozen=True)
class Job:
    """All that a compaction runs with, fixed when it begins."""

    model: Model
    settings: Settings
    scale: float = 1.0
    focus: str = ""
    on_progress: Callable[[Progress], object] | None = None
    most_output: int | None = None  # a cap that not even a retry may raise


class Compactor:
    def __init__(self, worker: Worker, store: SessionStore) -> None:
        self._worker, self._store = worker, store

    async def summarise(self, plan: Plan, job: Job) -> Draft:
        started = time.monotonic()
        plan, notes = await self._worker.read(lambda: self._prepared(plan))
        roots, events = await self._worker.read(lambda: self._without_digests(plan))
        async with self._forest(plan, job, notes) as forest:
            chunks = await self._worker.run(lambda: forest.cut(events))
            roots, summary = await forest.grow(roots, chunks, most=summary_room(plan.size)[1])
            draft = await self._worker.run(lambda: _draft(plan, summary, roots, forest.made, notes, started))
        await self._worker.write(self._store.cache.release)
        report = replace(draft.report, **asdict(forest.usage), reused=forest.reused, model=job.model.name)
        return replace(draft, report=report)

    async def digest(self, plan: Plan) -> Draft:
        def write() -> Draft:
            started = time.monotonic()
            prepared, notes = self._prepared(plan)
            roots, made = grow_digests(prepared.view.roots, prepared.span)
            earlier = prepared.view.checkpoint.summary if prepared.view.checkpoint else ""
            draft = _draft(prepared, earlier, roots, made, notes, started)
            return replace(draft, report=replace(draft.report, digest=True))

        return await self._worker.read(write)

    async def write_ahead(self, plan: Plan, job: Job) -> None:
        """Summarise the leaves that are already full, into the cache."""
        if weigh(plan.span) <= ModelCaller(job.model, job.settings, Brief("")).leaf_tokens:
            return
        plan, notes = await self._worker.read(lambda: self._prepared(plan))
        _, events = await self._worker.read(lambda: self._without_digests(plan))
        async with self._forest(plan, job, notes) as forest:
            chunks = await self._worker.run(lambda: forest.cut(events))
            await forest.write_ahead(chunks[:-1])

    async def backoff(self) -> Backoff | None:
        return await self._worker.read(lambda: stored_backoff(self._store))

    async def back_off(self, error: CompactionError, model: str) -> None:
        backoff = Backoff.after(error, model, await self.backoff())
        await self._worker.write(lambda: self._store.facts.set("backoff", asdict(backoff)))

    @asynccontextmanager
    async def _forest(self, plan: Plan, job: Job, notes: Notes) -> AsyncIterator[TreeWriter]:
        seconds, cache = job.settings.job_timeout, self._store.cache

        async def save(key: str, text: str) -> None:
            await self._worker.write(lambda: cache.save(key, text, seconds))

        brief = Brief(job.settings.guidance, notes.language, notes.user_sample, job.focus[:2000])
        caller = ModelCaller(job.model, job.settings, brief, scale=job.scale, most_output=job.most_output)
        known = await self._worker.write(lambda: cache.hold(seconds))
        try:
            try:
                async with asyncio.timeout(seconds):
                    yield TreeWriter(caller, Cache(known, save), summary_room(plan.size)[0], job.on_progress)
            except TimeoutError:
                cause = f"the compaction took over job_timeout ({seconds:g} s); its finished leaves are kept"
                raise CompactionError(Failure.TIMEOUT, cause) from None
        except CompactionError as error:
            if error.code is not Failure.STALE:
                await self.back_off(error, job.model.name)
            raise
        if caller.usage.calls:
            await self._worker.write(lambda: self._store.facts.set("backoff", None))

    def _prepared(self, plan: Plan) -> tuple[Plan, Notes]:
        """The plan as it may be read, and the notes as they will be after it."""
        notes = notes_of(self._store, plan.view.checkpoint)
        if self._store.is_redacted:
            plan = masked_plan(plan)
        return plan, notes.after(plan.span)

    def _without_digests(self, plan: Plan) -> tuple[list[Node], list[Event]]:
        """The roots to keep, and the events to summarise: those under digests, then the span."""
        store, roots = self._store, plan.view.roots
        digests = [root for root in roots if root.kind is NodeKind.DIGEST]
        seqs = dict.fromkeys(source.seq for digest in digests for source in sources_under(store, digest))
        events = [store.event(store.event_row(seq)) for seq in seqs]
        kept = [root for root in roots if root.kind is not NodeKind.DIGEST]
        return kept, [*(masked_events(events) if store.is_redacted else events), *plan.span]


def stored_backoff(store: SessionStore) -> Backoff | None:
    """With its error masked, since a provider may quote the prompt."""
    backoff = Backoff.from_json(store.facts.get("backoff"))
    return backoff and replace(backoff, error=Mask(store).text(backoff.error))


def _draft(
    plan: Plan, summary: str, roots: Sequence[Node], made: Sequence[Node], notes: Notes, started: float
) -> Draft:
    checkpoint = write_checkpoint(plan, summary, roots, notes)
    report = Report.of(plan.view, plan.span, checkpoint, seconds=time.monotonic() - started)
    return Draft.of(plan.view, plan.span, checkpoint, made, notes, report)
