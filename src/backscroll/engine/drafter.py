"""From a plan to a draft: read what it covers, write the summaries, then the checkpoint."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace

from backscroll.compaction.backlog import Backlog, open_backlog
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.state import with_state
from backscroll.compaction.checkpoint.summary import joined
from backscroll.compaction.checkpoint.writer import summary_room
from backscroll.compaction.chunks import Chunk
from backscroll.compaction.digest import Digester, grow_digests
from backscroll.compaction.draft import Draft, Report, write_checkpoint
from backscroll.compaction.model_calls import Meter, ModelCaller
from backscroll.compaction.plan import Plan
from backscroll.compaction.prompts import Brief
from backscroll.compaction.summary_calls import Cache, Progress, SummaryCalls
from backscroll.compaction.summary_tree import TreeWriter, Work
from backscroll.engine.backoff import BACKOFF, Backoff
from backscroll.engine.lease import Lease, StoredMeter
from backscroll.errors import CompactionError, Failure
from backscroll.history.events import Event
from backscroll.history.nodes import Node
from backscroll.history.view import weigh
from backscroll.masking import Mask, masked_events, masked_plan
from backscroll.models.protocol import Model
from backscroll.record.checkpoints import notes_of
from backscroll.redaction import mask_shapes
from backscroll.settings import Settings
from backscroll.store.events import EventRow
from backscroll.store.graph import KEEP_SECONDS
from backscroll.store.session import SessionStore
from backscroll.store.worker import Worker

# Shares of job_timeout. Leaves stop at half of it, so that the merges and the commit still come in time.
_LEAF_TIME, _AWAITED_BACKLOG_TIME = 0.5, 0.1
_BACKLOG_LEAVES, _AWAITED_BACKLOG_LEAVES = 64, 16


@dataclass(frozen=True)
class Summariser:
    """The summary model, and all else that a compaction runs with. It is fixed when that begins."""

    model: Model
    settings: Settings
    scale: float = 1.0
    focus: str = ""
    on_progress: Callable[[Progress], object] | None = None
    most_output: int | None = None  # a cap that not even a retry may raise
    is_awaited: bool = False  # a request waits for it, so it catches up on less of the backlog
    is_probe: bool = False
    is_saving: bool = False

    @property
    def may_digest(self) -> bool:
        return self.settings.last_resort and not self.is_saving

    @property
    def mask(self) -> Callable[[str], str]:
        """The summary model is a new party. A session that redacts has masked its text already."""
        return str if self.settings.redact is False else mask_shapes

    def caller(self, notes: Notes, meter: Meter | None = None) -> ModelCaller:
        once = {"transport_retries": 0, "truncation_retries": 0} if self.is_probe else {}
        brief = Brief(self.settings.guidance, notes.language, notes.user_sample, self.mask(self.focus)[:2000])
        settings = self.settings.model_copy(update=once)
        return ModelCaller(self.model, settings, brief, scale=self.scale, most_output=self.most_output, meter=meter)


class Drafter:
    """Writes drafts for one session, and keeps its cache, its usage and its back-off. It commits nothing."""

    def __init__(self, worker: Worker, store: SessionStore, *, is_shared: bool = True) -> None:
        """A session that a host holds is not shared: no other process compacts it."""
        self.worker, self._store, self.session = worker, store, store.name
        self.lease = Lease(worker, store) if is_shared else None

    async def summarise(self, plan: Plan, summariser: Summariser) -> Draft:
        started = time.monotonic()
        shown, (plan, notes) = plan, await self.worker.read(lambda: self._masked_with_notes(plan))
        async with self._writing(plan, summariser, notes) as tree:
            work = await self.worker.read(lambda: self._work(plan, summariser, tree))
            roots, summary = await tree.grow(work)
            draft = await self.worker.run(lambda: _draft(shown, plan, summary, roots, tree.made, notes, started))
        await self.worker.write(self._store.cache.release)
        is_partial = any(root.awaits_summary for root in roots)
        spent = {**asdict(tree.calls.caller.usage), "reused": tree.calls.reused, "model": summariser.model.name}
        return replace(draft, report=replace(draft.report, **spent, partial=is_partial))

    async def digest(self, plan: Plan) -> Draft:
        def write() -> Draft:
            started = time.monotonic()
            masked, notes = self._masked_with_notes(plan)
            roots, made = grow_digests(masked.view.roots, masked.span)
            earlier = joined(masked.view.roots, summary_room(masked, notes).target)
            draft = _draft(plan, masked, earlier, roots, made, notes, started)
            return replace(draft, report=replace(draft.report, digest=True))

        return await self.worker.read(write)

    async def has_work_ahead(self, plan: Plan, summariser: Summariser) -> bool:
        """Whether `write_ahead` would call the model. On most turns it would not, and they take no lease."""
        if weigh(plan.span) <= summariser.caller(Notes()).leaf_tokens:
            return False
        async with self._ahead(plan, summariser) as (tree, work):
            return tree.has_work_ahead(work)

    async def write_ahead(self, plan: Plan, summariser: Summariser) -> None:
        """Summarise the span's leaves that are already full, into the cache."""
        async with self._ahead(plan, summariser) as (tree, work):
            await tree.write_ahead(work)

    async def back_off(self, error: CompactionError, model: str, *, was_saving: bool = False) -> None:
        def note() -> None:
            backoff = Backoff.after(error, model, self._store.get(BACKOFF))
            self._store.put(BACKOFF, replace(backoff, was_saving=was_saving))

        await self.worker.write(note)

    @asynccontextmanager
    async def _ahead(self, plan: Plan, summariser: Summariser) -> AsyncIterator[tuple[TreeWriter, Work]]:
        plan, notes = await self.worker.read(lambda: self._masked_with_notes(plan))
        async with self._writing(plan, summariser, notes) as tree:
            chunks = await self.worker.run(lambda: tree.cut(tree.units_of(masked_events(plan.span, summariser.mask))))
            yield tree, Work(plan.view.roots, chunks, Digester(()).leaf if summariser.may_digest else None)

    @asynccontextmanager
    async def _writing(self, plan: Plan, summariser: Summariser, notes: Notes) -> AsyncIterator[TreeWriter]:
        """Model work under the job's timeout. A failure begins a back-off, and a success ends one."""
        seconds, cache = summariser.settings.job_timeout, self._store.cache

        # Held until a job succeeds, however many there are: or a long job would pay for them again and again.
        async def save(key: str, text: str) -> None:
            await self.worker.write(lambda: cache.save(key, text, KEEP_SECONDS))

        meter = StoredMeter(self.worker, self._store, self.lease)
        caller = summariser.caller(notes, meter)
        known = await self.worker.write(lambda: cache.hold(KEEP_SECONDS))
        try:
            try:
                async with asyncio.timeout(seconds):
                    yield TreeWriter(
                        SummaryCalls(caller, Cache(known, save), summariser.on_progress),
                        summary_room(plan, notes),
                    )
            except TimeoutError:
                cause = f"the compaction took over job_timeout ({seconds:g} s); its finished leaves are kept"
                raise CompactionError(Failure.TIMEOUT, cause) from None
        except CompactionError as error:
            if error.code is not Failure.STALE:
                await self.back_off(error, summariser.model.name, was_saving=summariser.is_saving)
            raise
        finally:
            await meter.settle()
        if caller.usage.calls:
            await self.worker.write(lambda: self._store.put(BACKOFF, None))

    def _masked_with_notes(self, plan: Plan) -> tuple[Plan, Notes]:
        """The plan with its originals and working state, masked if the session redacts; and the notes after it."""
        notes = notes_of(self._store, plan.view.checkpoint)
        plan = replace(plan, span=self._whole(plan.span))
        if self._store.is_redacted:
            plan = masked_plan(plan)
        notes = notes.after(plan.span)
        return with_state(plan, notes, self._original), notes

    def _whole(self, span: Sequence[Event]) -> tuple[Event, ...]:
        """With the original of each event that the view, or a host, has cleared."""
        rows = self._store.events.among(event.seq for event in span)
        short = [row for row in rows.values() if row.clearing or row.original is not None]
        whole = {event.seq: event for event in self._store.whole_events(short)}
        return tuple(whole.get(event.seq, event) for event in span)

    def _original(self, seq: int) -> Event:
        """The event, or the one of which it is a host's shortened copy."""
        return self._events(self._store.events.originals([self._store.event_row(seq)]))[0]

    def _work(self, plan: Plan, summariser: Summariser, tree: TreeWriter) -> Work:
        """The span and a bounded part of the backlog, cut into chunks."""
        roots, span = self._before_last_compaction() if plan.is_redo else (plan.view.roots, plan.span)
        roots, span = (
            [replace(root, text=summariser.mask(root.text)) for root in roots],
            masked_events(span, summariser.mask),
        )
        backlog = self._backlog(roots, summariser, tree)
        old: list[Node | Chunk] = []
        for stretch in backlog.stretches:
            old += [stretch] if isinstance(stretch, Node) else tree.cut(stretch)
        new = tree.cut(tree.units_of(span))
        if not summariser.may_digest:
            return Work(old, new, is_redo=plan.is_redo)
        timeout = summariser.settings.job_timeout
        backlog_seconds = timeout * _AWAITED_BACKLOG_TIME if summariser.is_awaited else math.inf
        digest = Digester([*backlog.events, *span]).leaf
        return Work(old, new, digest, timeout * _LEAF_TIME, backlog_seconds, plan.is_redo)

    def _before_last_compaction(self) -> tuple[Sequence[Node], Sequence[Event]]:
        """The roots as they were then, and the events that it took from the view. An earlier redo took none."""
        graph = self._store.graph
        ids, rows = [row.id for row in graph.history()], None
        while ids and not rows:
            rows = self._store.events.covered_by([last := ids.pop()]).get(last)
        earlier = graph.checkpoint(ids[-1]) if ids else None
        mask = Mask(self._store).text
        roots = [replace(root, text=mask(root.text)) for root in earlier.roots] if earlier else []
        return roots, self._events(rows or ())

    def _backlog(self, roots: Sequence[Node], summariser: Summariser, tree: TreeWriter) -> Backlog:
        def nodes(names: Sequence[str]) -> list[Node]:
            return [replace(node, text=summariser.mask(node.text)) for node in self._store.nodes(names)]

        def events(seqs: Sequence[int]) -> list[Event]:
            return list(masked_events(self._events(self._store.event_rows(seqs)), summariser.mask))

        return open_backlog(
            roots, nodes, events, tree, _AWAITED_BACKLOG_LEAVES if summariser.is_awaited else _BACKLOG_LEAVES
        )

    def _events(self, rows: Sequence[EventRow]) -> list[Event]:
        events = self._store.whole_events(rows)
        return [masked_events([event])[0] for event in events] if self._store.is_redacted else list(events)


def _draft(
    shown: Plan, plan: Plan, summary: str, roots: Sequence[Node], made: Sequence[Node], notes: Notes, started: float
) -> Draft:
    notes = notes.with_marks(made)
    checkpoint = write_checkpoint(plan, summary, roots, notes)
    report = Report.of(shown.view, shown.span, checkpoint, seconds=time.monotonic() - started)
    return replace(Draft.of(plan.view, plan.span, checkpoint, made, notes, report), is_redo=plan.is_redo)
