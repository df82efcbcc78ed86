"""How DSH takes a compaction: the checkpoint is written with no lock held, offered, and then committed by the host."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager, nullcontext
from dataclasses import asdict, replace

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.engine.drafter import Summariser
from backscroll.engine.policy import Action, Decision
from backscroll.errors import CompactionError, Failure
from backscroll.history.view import View
from backscroll.hosts.core.host import HostModel, provider_and_model
from backscroll.hosts.core.log import HostedLog
from backscroll.hosts.core.peer import RemoteError
from backscroll.hosts.core.reader import NextRequest
from backscroll.hosts.dsh.clearing import Edit, KeptWhole, edits_for
from backscroll.hosts.dsh.neighbours import Route, reported
from backscroll.hosts.dsh.reader import DshReader
from backscroll.masking import Mask
from backscroll.record import checkpoints
from backscroll.record.pins import pinned_seqs
from backscroll.view.stubbing import stubbed

logger = logging.getLogger("backscroll")

_REPORTED = {Action.SUMMARISE: "compaction.summary", Action.DIGEST: "compaction.digest"}


class DshLog(HostedLog):
    NO_MODEL_ADVICE = (
        "No summary model is chosen. Click the context ring to choose one, or see Settings > Backscroll. "
        "Without the page, set mode=direct for the session's own model, or summary_model=PROVIDER/MODEL."
    )

    reader: DshReader
    _route: Route | None = None  # the one that the job began with; the bundle refuses a call once it has changed

    async def summariser(self) -> Summariser:
        self._route = route = self.reader.route
        summariser = await super().summariser()
        model = summariser.model
        assert isinstance(model, HostModel)
        if route:
            most = route.max_output_tokens or (await self.reader.host.model_info(model.name)).max_tokens
            summariser = replace(summariser, most_output=most)
        return replace(summariser, model=replace(model, extra={"route": route and route.snapshot}))

    @asynccontextmanager
    async def attempt(self, decision: Decision) -> AsyncIterator[None]:
        event = _REPORTED.get(decision.action)
        async with super().attempt(decision):
            with reported(self.reader.host.peer, event) if event else nullcontext():
                yield

    async def commit(self, draft: Draft) -> Report:
        assert self.job
        reader, view = self.reader, await self._view_under(draft)
        await reader.worker.write(lambda: checkpoints.offer(reader.store, draft, view.live[: len(draft.span)]))
        needs_turn = len(view.live) == len(draft.span)  # while idle, the host will not replace its newest message
        while not await self._try_commit(draft, await reader.gate.opened(self.job, needs_turn=needs_turn)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)  # a turn began, and we have yet to hear of it; or the host has work of its own
        return replace(draft.report, tokens_after=(await reader.view()).tokens + reader.header.tools)

    async def clear(self, batch: Batch) -> Report | None:
        """Only while the host holds a step: a session that was cleared while idle can never be resumed."""
        reader, store, started = self.reader, self.reader.store, time.monotonic()
        if not reader.gate.is_step_held:
            return None
        edits = await reader.worker.read(
            lambda: edits_for(batch.view, stubbed(batch, store.format, Mask(store).quoted, is_quoted=True))
        )
        if not (edits and await self._edit(edits)):
            return None
        self.has_cleared, self.state.engine_failures = True, 0  # it failed on a view that is gone
        view, tools = await reader.view(), reader.header.tools
        report = Report(
            tokens_before=batch.view.tokens + tools, tokens_after=view.tokens + tools, events=len(edits),
            seconds=time.monotonic() - started, cleared=True,
        )  # fmt: skip
        await reader.worker.write(
            lambda: store.clearings.add(view.checkpoint_id, store.row().next_seq - 1, asdict(report))
        )
        return report

    def kept_whole(self, now: NextRequest) -> Container[int]:
        return KeptWhole(now.view, pinned_seqs(self.reader.store), now.budget.keep_tools)

    async def _edit(self, edits: list[Edit]) -> bool:
        peer, session = self.reader.host.peer, self.reader.store.name
        try:
            return bool(await peer.call("edit", session=session, edits=[edit._asdict() for edit in edits]))
        except RemoteError as error:
            logger.warning("DSH refused a clearing, so this session is summarised instead: %s", error)
            self.state.refuses_edits = True
            return False

    async def _view_under(self, draft: Draft) -> View:
        if not draft.applies_to(view := await self.reader.view()):
            raise _stale()
        return view

    async def _try_commit(self, draft: Draft, in_turn: bool) -> bool:
        """Returns False if the host is busy."""
        old, model = (await self._view_under(draft)).checkpoint, draft.report.model
        seqs = [*([old.seq] if old and old.seq is not None else []), *draft.span]
        routed = {"route": self._route and self._route.snapshot} if model else {}
        try:
            answer = await self.reader.host.peer.call(
                "commit", session=self.reader.store.name, seqs=seqs, text=draft.checkpoint.text, inTurn=in_turn,
                commandId=self.command, mayGrow=draft.is_redo, **routed,
                **provider_and_model(model or "backscroll/digest"),
            )  # fmt: skip
        except RemoteError as error:
            if error.code == "stale":
                raise CompactionError(Failure.STALE, str(error)) from None
            failure = CompactionError(Failure.REJECTED, f"DSH refused the checkpoint: {error}")
            if model:
                await self.drafter.back_off(failure, model)
            raise failure.worded_as("failure.commit") from None
        if answer == "stale":
            raise _stale()
        return bool(answer == "committed")


def _stale() -> CompactionError:
    return CompactionError(Failure.STALE, "the session changed while it was being summarised")
