"""A session whose host lets us write the request. Its messages are the host's, and its view is kept in our store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.summary_calls import Progress
from backscroll.engine.policy import UNTRIED, Action, Decision, Reading, Trigger, decide, may_act
from backscroll.engine.sizing import LastShape, Sized, sized
from backscroll.errors import CompactionError, Failure
from backscroll.history.quoting import well_formed
from backscroll.history.tokens import estimate
from backscroll.history.view import View
from backscroll.hosts.core.bound_thinking import BoundThinking, is_about_stale_thinking
from backscroll.hosts.core.contract import AfterReply, Edits, ModelInfo, phrase
from backscroll.hosts.core.log import HostedLog
from backscroll.hosts.core.reader import NextRequest, SessionReader
from backscroll.hosts.core.session import HostedSession
from backscroll.record import pins
from backscroll.record.logs.branches import Branch
from backscroll.view.rendering import with_pins

_CHARS_PER_TOKEN = 4
_estimate_once = lru_cache(maxsize=4)(estimate)  # the system prompt comes with every call, and seldom changes


class BranchReader(SessionReader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        follower = self.store.format.follower(Path(self.facts.log), self.facts.id)
        assert follower
        self.branch, self._last_shape = Branch(self.record, follower), LastShape(self.store)
        self.unlisted: str | None = None  # a chosen summary model that the host cannot call
        self._refused_at: dict[str, int] = {}  # by model; it stands in for a window that nobody has told

    @property
    def summary_model(self) -> str | None:
        """The config file serves other hosts too, so the model that it names may be one that this host lacks."""
        chosen = self.settings.summary_model
        return chosen if chosen and chosen != self.unlisted else self.working_model

    def follow_log(self) -> None:
        facts, header = self.facts, self.header
        self.branch.follow(facts.tip, facts.unwritten)
        if (overhead := facts.overhead) is not None:
            tokens = _estimate_once(overhead) if isinstance(overhead, str) else overhead // _CHARS_PER_TOKEN
            header = replace(header, tools=tokens)
        if header != self._logged:
            with self.store.writing():
                self.note_header(header)

    async def model_info(self) -> ModelInfo:
        info, settings = await super().model_info(), self.settings
        unlisted = chosen = settings.summary_model
        with suppress(CompactionError):
            if chosen and ((await self.host.model_info(chosen)).window or settings.summary_window):
                unlisted = None
        self.unlisted = unlisted
        return info

    def next_request(self, info: ModelInfo, window_if_unknown: int | None = None) -> NextRequest:
        request = super().next_request(info, window_if_unknown or self._refused_at.get(self.working_model))
        if not self._last_shape.is_known(request.shape):  # by which the explorer shows what the model sees
            with self.store.writing():
                self._last_shape.save(request.shape)
        return request

    def sized(self, request: NextRequest, view: View) -> Sized:
        return sized(self.store, view, self._calibration, request.shape)

    def note_overflow(self, refused: View, message: str) -> None:
        """Make the next request smaller than this one. Needs a write transaction."""
        self._refused_at[self.working_model] = int(0.9 * (refused.tokens + self.header.tools))
        self._calibration.note_named_window(self.working_model, message, above=self.header.tools)
        if self.sent:
            self._calibration.note_refusal(self.sent.shape, refused, message)


class OwnedLog(HostedLog):
    """Commits go into our own store, and the host hears of them with its next request."""

    reader: BranchReader
    sized: Sized  # of the last reading

    async def commit(self, draft: Draft) -> Report:
        def commit() -> None:
            self.reader.follow_log()
            with self.reader.store.writing():
                self._check_unchanged(draft)
                self.reader.branch.commit(draft)

        await self.reader.worker.run(commit)
        return draft.report

    async def clear(self, batch: Batch) -> Report | None:
        reader, request = self.reader, self.request
        return await reader.worker.write(
            lambda: reader.record.clear(batch, lambda view: reader.sized(request, view).tokens + request.tools)
        )

    @asynccontextmanager
    async def attempt(self, decision: Decision) -> AsyncIterator[None]:
        self._show("compacting")
        outcome = ""
        try:
            async with super().attempt(decision):
                yield
            outcome = "a digest stands in for a summary; see /backscroll" if decision.cause else ""
        except CompactionError as error:
            outcome = "" if error.code is Failure.STALE else "compaction failed; see /backscroll"
            raise
        finally:
            self._show(outcome)

    def note_progress(self, progress: Progress) -> None:
        super().note_progress(progress)
        if self._is_shown:
            self._show(f"compacting {progress.done}/{progress.total}")

    _is_shown = False  # work ahead is silent

    def _show(self, text: str) -> None:
        self._is_shown = text.startswith("compacting")
        self.reader.host.peer.notify("status", session=self.reader.store.name, text=text and f"Backscroll: {text}")

    def _reading(self, now: NextRequest) -> Reading:
        view, budget, fitted, sendable, _ = self.sized = self.reader.sized(now, now.view)
        fits, fits_folded = fitted is not None, sendable is not None
        return replace(super()._reading(now), view=view, budget=budget, fits=fits, fits_folded=fits_folded)

    def _check_unchanged(self, draft: Draft) -> None:
        """Another branch gives the same seqs to other events, so the seqs alone do not tell."""
        then, now = (view.live[: len(draft.span)] for view in (self.request.view, self.reader.record.view()))
        if [event.hash for event in then] != [event.hash for event in now]:
            raise CompactionError(Failure.STALE, "the session changed while it was being summarised")


class OwnedSession(HostedSession):
    reader: BranchReader

    def __init__(self, reader: BranchReader) -> None:
        super().__init__(reader, OwnedLog)
        self._sent: View | None = None
        self._thinking = BoundThinking(self.store)

    async def before_request(self) -> dict[str, Any]:
        """Answer with the view. The request waits only if it cannot fit, and any other work goes on behind it."""
        reader = self.reader
        log, now = await self._made_to_fit()
        view = self._sent = await self._view_to_send(log, now)
        reader.sent = replace(log.request, view=view) if now else None
        if now:
            asyncio.get_running_loop().call_soon(self.look_ahead, now)  # once the answer has left
        return {**await self.worker.run(lambda: self._edits(view, now.budget.scale if now else 1.0))}

    async def after_reply(self, reply: AfterReply) -> dict[str, Any]:
        """Calibrate on a reply's usage. After a refusal for size, say whether a smaller request is ready."""
        reader, tried, refused = self.reader, self._tried, self._sent
        if not (failure := reply.failure):
            await self.worker.write(lambda: reader.note_reply(reply.usage.request_tokens if reply.usage else 0))
            return {"retry": False}
        if is_about_stale_thinking(failure.message):
            return {"retry": await self.worker.write(lambda: self._thinking.note_refusal(reader.working_model))}
        is_overflow = reader.host.error_of(failure).code is Failure.OVERFLOW
        if not (is_overflow and refused and may_act(Trigger.REQUEST, tried, is_automatic=reader.settings.automatic)):
            return {"retry": False}
        await self.worker.write(lambda: reader.note_overflow(refused, failure.message))
        self._tried_since = reader.replies, replace(tried, refusals=tried.refusals + 1)
        return {"retry": (await self._view_to_send(*await self._made_to_fit())).tokens < refused.tokens}

    def look_ahead(self, now: Reading) -> None:
        if not self.jobs.running and (action := decide(now, Trigger.IDLE).action) is not Action.NOTHING:
            if action is not Action.WRITE_AHEAD:
                self.start(Trigger.IDLE)
            elif not self.reader.facts.child:  # which may well end before it would be used
                self.start(Trigger.PREPARE)

    async def extra_status(self) -> dict[str, Any]:
        if not (model := self.reader.unlisted):
            return {}
        message = f"{self.reader.host.name} does not list {model}, so the session's own model writes the summaries."
        return {"lines": [phrase("status.unlisted", message, model=model)]}

    async def _made_to_fit(self) -> tuple[OwnedLog, Reading | None]:
        log = self.log()
        assert isinstance(log, OwnedLog)
        if (now := await self._read(log)) and not now.fits and self.jobs.running:
            await self._await_help()
            now = await self._read(log)
        if self._before_request(now, UNTRIED) is not Action.NOTHING:
            self.start(Trigger.REQUEST)
            await self.finish_job()
            now = await self._read(log)
        return log, now

    async def _view_to_send(self, log: OwnedLog, now: Reading | None) -> View:
        """A view that cannot fit, or has no budget, is still nearer to fitting than the host's whole history."""
        if now:
            return log.sized.sendable or log.sized.view
        view, store = await self.reader.view(), self.store
        return await self.worker.read(lambda: with_pins(view, pins.shown(store, None).text, store.format))

    def _edits(self, view: View, scale: float) -> Edits:
        id_of, checkpoint = self.store.format.entry_id, view.checkpoint
        whole = {event.seq: event.message for event in self.reader.record.view().live}
        changed = [event for event in view.live if event.is_cleared or event.message != whole.get(event.seq)]
        stale = self._thinking.stale(self.reader.working_model, view, changed)
        return {
            "pins": next((well_formed(event.parts[0].text) for event in view.pinned if event.seq < 0), None),
            "checkpoint": checkpoint.text if checkpoint and checkpoint.seq is None else None,  # or the host has it
            "firstKept": id_of(view.live[0].message) if view.live else None,
            "changed": {id_of(event.message): event.copy_message() for event in changed},
            "unsigned": [id_of(event.message) for event in stale],
            "tokens": round(scale * (view.tokens + self.reader.header.tools)),
        }
