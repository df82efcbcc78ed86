"""The driver's `Log` for a session that a host owns. An adapter adds how that host takes a commit."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.compaction.summary_calls import Progress
from backscroll.engine.backoff import backoff_of
from backscroll.engine.drafter import Drafter, Summariser
from backscroll.engine.policy import Action, Decision, HostCount, HostEngine, Reading, Trigger, is_stale
from backscroll.errors import CompactionError, Failure
from backscroll.history.view import weigh
from backscroll.history.working_state import Topic
from backscroll.hosts.core.host import HostModel
from backscroll.hosts.core.jobs import Compaction, Jobs
from backscroll.hosts.core.reader import NextRequest, SessionReader
from backscroll.record.pins import pinned_seqs
from backscroll.store.state import StateKey

FAILED_RESCUE = StateKey("failed_rescue", str, "")  # a hash of the settings; it is tried again once they change


@dataclass
class HostState:
    """What has been learnt of the host, for as long as the sidecar runs."""

    engine_failures: int = 0  # of its own engine, in a row
    engine_cannot_run: str | None = None  # the model on whose window it cannot
    refuses_edits: bool = False  # then summaries do the work of clearing


@dataclass
class HostedLog(ABC):
    """One is made for each hook, command or job."""

    NO_MODEL_ADVICE: ClassVar[str] = "No summary model is chosen: set summary_model."

    reader: SessionReader
    drafter: Drafter
    jobs: Jobs
    state: HostState
    job: Compaction | None = None  # the one that runs it, unless it is only read or previewed
    window: int | None = None  # for a model that the host does not list
    was_held_back: bool = False  # the request was refused by us, and not by the provider
    with_own_model: bool = False
    command: str | None = None  # the host's id for the command that asked for it

    def __post_init__(self) -> None:
        self.has_host_compacted = self.has_cleared = False
        self.request: NextRequest  # of the last reading

    @abstractmethod
    async def commit(self, draft: Draft) -> Report: ...

    @abstractmethod
    async def clear(self, batch: Batch) -> Report | None: ...

    async def read(self) -> Reading:
        info = await self.reader.model_info()

        def read() -> Reading:
            self.request = self.reader.next_request(info, self.window)
            with self.reader.store.reading():
                return self._reading(self.request)

        return await self.reader.worker.run(read)

    async def summariser(self) -> Summariser:
        """All that a job will use, taken once: later changes of settings do not reach it."""
        now, model, host = self.request, self._summary_model, self.reader.host
        assert model
        if self.job:
            self.job.model = model
        async with self._as_rescue():
            self.reader.check_models()
            settings, info = now.settings, await host.model_info(model)
            window = settings.context_window if model == now.shape.model else info.window
            if model == settings.summary_model:
                window = settings.summary_window or window
            if window is None:
                cause = f"{host.name} does not list the model {model}: check summary_model, or set summary_window"
                raise CompactionError(Failure.NO_MODEL, cause).worded_as("failure.unlisted", model=model)
        # Left to itself the host would think hard, and spend the output cap on that.
        effort = settings.reasoning_effort if model == (settings.summary_model or model) else None
        changes: dict[str, Any] = {"reasoning_effort": effort or ("off" if "off" in info.efforts else None)}
        if settings.leaf_tokens is None and settings.mode == "rescue":
            changes["leaf_tokens"] = "auto"
        return Summariser(
            HostModel(host, self.reader.store.name, model, info.usable(window)),
            settings.model_copy(update=changes),
            now.budget.scale,
            most_output=info.max_tokens if info.usable_window else None,
        )

    @asynccontextmanager
    async def attempt(self, decision: Decision) -> AsyncIterator[None]:
        if decision.action is Action.SUMMARISE:
            async with self._as_rescue():
                yield
            await self.note_success()
            return
        if decision.cause:  # for which a digest stands in
            await self.jobs.note_error(decision.cause, model=self._summary_model)
        yield

    async def measured(self, draft: Draft) -> Draft:
        """A host's own figures count the tools, and all that has been said since the draft was begun."""
        view = await self.reader.view()
        before = view.tokens + self.reader.header.tools
        after = before - view.checkpoint_tokens - weigh(view.live[: len(draft.span)]) + draft.checkpoint.tokens
        return replace(draft, report=replace(draft.report, tokens_before=before, tokens_after=after))

    async def own_compact(self) -> bool:
        """With no plugin the request would go out, and the host would compact once the provider had refused it."""
        if self.was_held_back and await self.provider_would_refuse():
            return True
        self.has_host_compacted = bool(await self.reader.host.peer.call("ownCompact", session=self.reader.store.name))
        return self.has_host_compacted

    async def provider_would_refuse(self) -> bool:
        return (await self.reader.model_info()).usable_window is None

    def note_progress(self, progress: Progress) -> None:
        if self.job:
            self.job.note_progress(progress)

    async def note_success(self) -> None:
        self.state.engine_failures = 0
        await self.jobs.put(FAILED_RESCUE, "")

    def kept_whole(self, now: NextRequest) -> Container[int]:
        """The seqs that are not to be cleared."""
        return pinned_seqs(self.reader.store)

    def _reading(self, now: NextRequest) -> Reading:
        reader, state, model = self.reader, self.state, self._summary_model
        can, failed = reader.facts.capabilities, reader.store.get(FAILED_RESCUE)
        own_engine = HostEngine(
            state.engine_failures,
            can_run=state.engine_cannot_run != reader.header.model,
            has_rescue_failed=bool(failed) and failed == _signature(now),
        )
        return Reading(
            view=now.view,
            budget=now.budget,
            settings=now.settings,
            fits=now.budget.fits(now.view),
            model=now.shape.model,
            summary_model=model,
            backoff=backoff_of(reader.store, model) if model else None,
            no_model_advice=self.NO_MODEL_ADVICE,
            host=own_engine if can.own_engine and now.settings.mode == "rescue" else None,
            can_fold=can.writes_request,
            can_clear=can.writes_request or (can.edits and not state.refuses_edits),
            pinned_seqs=self.kept_whole(now),
            is_automatic=now.settings.automatic,
            ends_when_idle=reader.facts.child and reader.facts.idle,
            resent=frozenset([Topic.INSTRUCTIONS] if can.resends_instructions else []),
            ended=frozenset([Topic.GOAL] if reader.header.is_goal_over else []),
            host_count=HostCount(can.chars_per_token, can.wrapper_tokens) if can.chars_per_token else None,
        )

    @property
    def _summary_model(self) -> str | None:
        return self.request.shape.model if self.with_own_model else self.reader.summary_model

    @asynccontextmanager
    async def _as_rescue(self) -> AsyncIterator[None]:
        """Record the failure of an automatic rescue, so that it does not repeat."""
        try:
            yield
        except CompactionError as error:
            is_automatic = self.job is not None and self.job.trigger is not Trigger.MANUAL
            if self.request.settings.mode == "rescue" and is_automatic and not is_stale(error):
                await self.jobs.put(FAILED_RESCUE, _signature(self.request))
            raise


def _signature(now: NextRequest) -> str:
    return hashlib.sha256(now.settings.model_dump_json(exclude={"python"}).encode()).hexdigest()
