"""DSH's side of a compaction: the checkpoint is written with no lock held, and then the host commits it."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.plan import Plan
from backscroll.engine.compactor import Compactor, Job
from backscroll.engine.policy import Action, Decision, HostEngine, Reading, is_stale
from backscroll.engine.runner import Write
from backscroll.errors import CompactionError, Failure
from backscroll.history.budget import SMALLEST_CHECKPOINT
from backscroll.history.view import weigh
from backscroll.history.working_state import SOURCES, Topic
from backscroll.hosts.dsh.clearing import Edit, KeptWhole, edits_for
from backscroll.hosts.dsh.diagnostics import reported
from backscroll.hosts.dsh.host import Host, HostModel, provider_and_model
from backscroll.hosts.dsh.jobs import Jobs
from backscroll.hosts.dsh.linked_reader import WRAPPER_TOKENS, LinkedReader, NextRequest
from backscroll.hosts.dsh.rpc import RemoteError
from backscroll.masking import Mask
from backscroll.record import checkpoints
from backscroll.record.pins import pinned_seqs
from backscroll.store.session import SessionStore
from backscroll.view.stubbing import stubbed

log = logging.getLogger("backscroll")

_HOST_CHARS_PER_TOKEN = 4
_NO_MODEL = (
    "No summary model is chosen. Pick one under Settings > Backscroll, or run "
    "`backscroll dsh install --profile NAME --set summary_model=PROVIDER/MODEL`; "
    "`--set mode=direct` uses the session's own."
)


@dataclass
class LinkedSession:
    """What lasts from one of a session's jobs to the next."""

    host: Host
    store: SessionStore
    compactor: Compactor
    reader: LinkedReader
    jobs: Jobs
    stock_failures: int = 0  # in a row
    stock_cannot_run: str | None = None  # the model on whose window it cannot
    bundle_clears: bool = False  # an installed bundle can be older than that call
    was_clearing_refused: bool = False  # then summaries do its work, until the sidecar starts again

    async def note_success(self) -> None:
        self.stock_failures = 0
        await self.jobs.set_fact("failed_rescue", None)


@dataclass
class LinkedDoor:
    """A `FrontDoor` for one hook or command."""

    session: LinkedSession
    window: int | None = None  # for a model that the host does not list
    was_held_back: bool = False  # the request was refused by us, and not by the provider
    is_manual: bool = False
    focus: str = ""
    command: str | None = None
    with_own_model: bool = False
    is_redo: bool = False  # write the present checkpoint again, at any length

    def __post_init__(self) -> None:
        self.compactor = self.session.compactor
        self.has_host_compacted: bool = False
        self.has_cleared: bool = False
        self.reading: Reading  # the last one
        self.request: NextRequest  # of that reading

    async def read(self) -> Reading:
        session = self.session
        now = self.request = await session.reader.read(window_if_unknown=self.window)
        model = self._summary_model

        def reading() -> Reading:
            failed = session.store.facts.get("failed_rescue")
            stock = HostEngine(
                session.stock_failures,
                can_run=session.stock_cannot_run != session.reader.header.model,
                has_rescue_failed=failed is not None and failed == _signature(now),
            )
            return Reading(
                view=now.view,
                budget=now.budget,
                settings=now.settings,
                fits=now.budget.fits(now.view),
                summary_model=model,
                backoff=self.compactor.backoff(model) if model else None,
                no_model_advice=_NO_MODEL,
                host=stock if now.settings.mode == "rescue" else None,
                is_redo=self.is_redo,
                can_clear=session.bundle_clears and not session.was_clearing_refused,
                pinned_seqs=KeptWhole(now.view, pinned_seqs(session.store), now.budget.keep_tools),
            )

        self.reading = await self.compactor.worker.read(reading)
        return self.reading

    async def job(self) -> Job:
        """All that a job will use, taken once: later changes of settings do not reach it."""
        now, model, session = self.request, self._summary_model, self.session
        assert model
        session.jobs.note_model(model)
        async with self._as_rescue():
            if session.reader.route_error:
                raise CompactionError(Failure.NO_MODEL, session.reader.route_error).worded_as("failure.route")
            settings, facts = now.settings, await session.host.facts(model)
            window = settings.context_window if model == now.terms.model else facts.window
            if model == settings.summary_model:
                window = settings.summary_window or window
            if window is None:
                cause = f"DSH does not list the model {model}: check summary_model, or set summary_window"
                raise CompactionError(Failure.NO_MODEL, cause).worded_as("failure.unlisted", model=model)
        # Left to itself the host would think hard, and spend the output cap on that.
        effort = settings.reasoning_effort if model == (settings.summary_model or model) else None
        changes: dict[str, Any] = {"reasoning_effort": effort or ("off" if "off" in facts.efforts else None)}
        if settings.leaf_tokens is None and settings.mode == "rescue":
            changes["leaf_tokens"] = "auto"
        summariser = HostModel(session.host, session.store.name, model, facts.usable(window), now.route)
        most_output = facts.max_tokens if now.route or facts.is_pi_ai else None
        if now.route:
            most_output = now.route.max_output_tokens or most_output
        settings = settings.model_copy(update=changes)
        return Job(summariser, settings, now.budget.scale, self.focus, session.jobs.note_progress, most_output)

    async def commit(self, decision: Decision, write: Write) -> Report | None:
        assert decision.plan
        peer = self.session.host.peer
        if decision.action is Action.DIGEST:
            assert decision.cause
            await self.session.jobs.note_error(decision.cause, "overflow", model=self._summary_model)
            with reported(peer, "compaction.digest"):
                return await self._write_and_commit(decision.plan, write)
        async with self._as_rescue():
            with reported(peer, "compaction.summary"):
                report = await self._write_and_commit(decision.plan, write)
        await self.session.note_success()
        return report

    async def clear(self, batch: Batch) -> Report | None:
        """Only while the host holds a step: a session that was cleared while idle can never be resumed."""
        session, store, worker, started = self.session, self.session.store, self.compactor.worker, time.monotonic()
        if not session.jobs.gate.is_step_held:
            return None
        edits = await worker.read(
            lambda: edits_for(batch.view, stubbed(batch, store.format, Mask(store).quoted, is_quoted=True))
        )
        if not (edits and await self._edit_view(edits)):
            return None
        self.has_cleared, session.stock_failures = True, 0  # stock failed on a view that is gone
        view, tools = await session.reader.view(), session.reader.header.tools
        report = Report(
            tokens_before=batch.view.tokens + tools, tokens_after=view.tokens + tools, events=len(edits),
            seconds=time.monotonic() - started, cleared=True,
        )  # fmt: skip
        await worker.write(lambda: store.clearings.add(view.checkpoint_id, store.row().next_seq - 1, asdict(report)))
        return report

    async def ask_host(self) -> bool:
        """With no plugin the request would go out, and stock would compact once the provider had refused it."""
        if self.was_held_back and await self.provider_would_refuse():
            return True
        with suppress(RemoteError):  # an installed bundle can be older than this call
            answer = await self.session.host.peer.call("stockCompact", session=self.session.store.name)
            self.has_host_compacted = bool(answer)
        return self.has_host_compacted

    async def provider_would_refuse(self) -> bool:
        """Through pi-ai it would not: the request's output cap is lowered instead, as far as one token."""
        return not (await self.session.host.facts(self.request.terms.model)).is_pi_ai

    @property
    def _summary_model(self) -> str | None:
        return self.request.terms.model if self.with_own_model else self.request.summary_model

    async def _edit_view(self, edits: list[Edit]) -> bool:
        session = self.session
        try:
            return bool(
                await session.host.peer.call("clear", session=session.store.name, edits=[e._asdict() for e in edits])
            )
        except RemoteError as error:
            log.warning("DSH refused a clearing, so this session is summarised instead: %s", error)
            session.was_clearing_refused = True
            return False

    @asynccontextmanager
    async def _as_rescue(self) -> AsyncIterator[None]:
        """Record the failure of an automatic rescue, so that it does not repeat."""
        try:
            yield
        except CompactionError as error:
            if self.request.settings.mode == "rescue" and not self.is_manual and not is_stale(error):
                await self.session.jobs.set_fact("failed_rescue", _signature(self.request))
            raise

    async def _write_and_commit(self, plan: Plan, write: Write) -> Report | None:
        written = await self._write(plan, write)
        return await self._commit(*written) if written else None

    async def _write(self, plan: Plan, write: Write) -> tuple[Draft, Plan] | None:
        """A draft that the host would take, and the plan as it was followed. None if it would shrink nothing."""
        plan = self._less_what_the_host_holds(plan)
        draft = await write(plan) if self.is_redo else await _smaller_by_the_hosts_count(plan, write)
        if draft is None:
            return None
        tools = self.session.reader.header.tools  # the host's own figures count them
        before, after = draft.report.tokens_before + tools, draft.report.tokens_after + tools
        return replace(draft, report=replace(draft.report, tokens_before=before, tokens_after=after)), plan

    async def _commit(self, draft: Draft, plan: Plan) -> Report:
        reader, jobs = self.session.reader, self.session.jobs
        await self.compactor.worker.write(lambda: checkpoints.offer(self.session.store, draft, plan.span))
        # While idle, the host will not replace its newest message.
        needs_turn = len((await reader.view()).live) == len(plan.span)
        while not await self._try_commit(draft, plan, await jobs.wait_for_gate(needs_turn=needs_turn)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)  # a turn began, and we have yet to hear of it; or the host has work of its own
        return replace(draft.report, tokens_after=(await reader.view()).tokens + reader.header.tools)

    def _less_what_the_host_holds(self, plan: Plan) -> Plan:
        """The bundle appends covered instructions again, so the checkpoint leaves them out, and leaves them room."""
        resent = weigh(event for event in plan.span if SOURCES.get(event.content.source) is Topic.INSTRUCTIONS)
        left = self.request.budget.room - weigh(plan.tail) - resent
        size = min(plan.size, max(left, plan.size // 2, SMALLEST_CHECKPOINT)) if resent else plan.size
        omitted = {Topic.INSTRUCTIONS, Topic.GOAL} if self.session.reader.header.is_goal_over else {Topic.INSTRUCTIONS}
        return replace(plan, size=size, ceiling=max(size, plan.ceiling - resent), omitted=frozenset(omitted))

    async def _try_commit(self, draft: Draft, plan: Plan, in_turn: bool) -> bool:
        """False if the host is busy."""
        if not draft.applies_to(await self.session.reader.view()):
            raise CompactionError(Failure.STALE, "the session changed while it was being summarised")
        old, model, route = plan.view.checkpoint, draft.report.model, self.request.route
        seqs = [*([old.seq] if old and old.seq is not None else []), *draft.span]
        routed = {"route": route and route.snapshot} if model else {}
        try:
            answer = await self.session.host.peer.call(
                "commit", session=self.session.store.name, seqs=seqs, text=draft.checkpoint.text, inTurn=in_turn,
                commandId=self.command, mayGrow=self.is_redo, **routed,
                **provider_and_model(model or "backscroll/digest"),
            )  # fmt: skip
        except RemoteError as error:
            if error.code == "stale":
                raise CompactionError(Failure.STALE, str(error)) from None
            failure = CompactionError(Failure.REJECTED, f"DSH refused the checkpoint: {error}")
            if model:
                await self.compactor.back_off(failure, model)
            raise failure.worded_as("failure.commit") from None
        if answer == "stale":
            raise CompactionError(Failure.STALE, "the session changed while it was being summarised")
        return bool(answer == "committed")


async def _smaller_by_the_hosts_count(plan: Plan, write: Write) -> Draft | None:
    """The host counts four characters a token in every script, and refuses what it does not see shrink."""
    draft = await write(plan)
    replaced = sum(len(event.content.text) for event in plan.span)
    replaced += len(plan.view.checkpoint.text) if plan.view.checkpoint else 0
    most = replaced // _HOST_CHARS_PER_TOKEN - WRAPPER_TOKENS
    if len(draft.checkpoint.text) // _HOST_CHARS_PER_TOKEN <= most:
        return draft
    return await write(replace(plan, size=most, ceiling=most)) if most >= SMALLEST_CHECKPOINT else None


def _signature(now: NextRequest) -> str:
    """A failed rescue is tried again only once the settings have changed."""
    return hashlib.sha256(now.settings.model_dump_json(exclude={"python"}).encode()).hexdigest()
