"""One job's summaries: each is paid for once, and counted for the progress shown."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from backscroll.compaction import prompts
from backscroll.compaction.chunks import Chunk
from backscroll.compaction.model_calls import ModelCaller, NoRoomToReply, TextRefused
from backscroll.compaction.rule_marks import without_marks
from backscroll.errors import Failure, ModelError
from backscroll.history.tokens import estimate

T = TypeVar("T")
Phase = Literal["leaves", "merging"]

_SMALL_CHUNK = 1200
_MOST_SPLITS = 4
_MOST_REFUSALS = 64  # in one job; each refused message takes about eight to find


@dataclass(frozen=True)
class Progress:
    """Model calls finished, of those that the job is known to need. A split or a merge raises `total`."""

    done: int
    total: int
    phase: Phase


@dataclass(frozen=True)
class Cache:
    """Summaries that are already paid for, and how to keep one more."""

    known: dict[str, str]
    save: Callable[[str, str], Awaitable[None]]


class SummaryCalls:
    def __init__(self, caller: ModelCaller, cache: Cache, on_progress: Callable[[Progress], object] | None) -> None:
        self.caller, self._cache, self._on_progress = caller, cache, on_progress
        self.done = self.reused = self._total = 0
        self.phase: Phase = "leaves"
        self.refusals: list[ModelError] = []
        settings = caller.settings
        self._recipe = ascii((caller.model.name, settings.reasoning_effort, prompts.VERSION, settings.guidance))

    def is_paid_for(self, fingerprint: bytes, variant: str = "") -> bool:
        return self._key(fingerprint, variant) in self._cache.known

    async def summary(self, chunk: Chunk, length: int, variant: str = "", *, most: int | None = None) -> str:
        """About `length` tokens, and never over `most`. A summary serves only calls of its own `variant`."""
        key = self._key(chunk.fingerprint, variant)
        if key in self._cache.known:
            self.reused += 1
            return self._cache.known[key]
        self._total = max(self._total, self.done + 1)
        read = chunk.unfolded(self.caller.leaf_tokens)
        text = await self.caller.summarise(read, min(length, read.tokens))
        if not chunk.sources:  # a merge reads no event, so it can mark none
            text = without_marks(text)
        elif estimate(without_marks(text)) >= read.tokens:
            if read.tokens > _SMALL_CHUNK:
                raise ModelError(Failure.OVERSIZED, "the summary is no shorter than what it summarises")
            text = chunk.verbatim
        if (
            most is not None and (tokens := estimate(without_marks(text))) > most
        ):  # not kept, or every retry would find it again
            cause = f"the summary has about {tokens:,} tokens, and there is room for {most:,}"
            raise ModelError(Failure.OVERSIZED, cause)
        self._cache.known[key] = text
        await asyncio.shield(self._cache.save(key, text))  # a sibling's failure must not lose what is paid for
        self.done += 1
        self._report()
        return text

    def halves_after(self, error: ModelError, chunk: Chunk, splits: int, *, may_narrow: bool) -> list[Chunk]:
        """What to try once a call has failed: halves of a chunk that was too large, or that holds refused text.

        None are left once that text is found, or the search costs too much. Any other error is raised again.
        """
        if may_narrow and isinstance(error, TextRefused):
            self.refusals.append(error)
            if len(chunk.pieces) == 1 or len(self.refusals) > _MOST_REFUSALS:
                self.expect(-1)
                return []
        elif isinstance(error, NoRoomToReply):
            if splits:  # half the window was not enough, so the model is not summarising
                raise error
        elif error.code is not Failure.OVERFLOW or splits >= _MOST_SPLITS:
            raise error
        self.expect(1)
        return chunk.halves()

    def expect(self, calls: int) -> None:
        if calls:
            self._total += calls
            self._report()

    def expect_only(self, calls: int) -> None:
        """Start the count of what remains afresh."""
        self.expect(self.done + calls - self._total)

    def _key(self, fingerprint: bytes, variant: str) -> str:
        return hashlib.sha256(fingerprint + (self._recipe + ascii(variant)).encode()).hexdigest()

    def _report(self) -> None:
        if self._on_progress:
            self._on_progress(Progress(self.done, max(self._total, self.done), self.phase))


async def all_of(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Results in order. The first failure cancels the rest, and is raised as itself."""

    async def run(job: Coroutine[Any, Any, T]) -> T:
        try:
            return await job
        except Exception:
            # The group would cancel them a moment later, when one has taken the freed slot and begun a call.
            for sibling in set(tasks) - {asyncio.current_task()}:
                sibling.cancel()
            raise

    jobs = list(jobs)
    try:
        async with asyncio.TaskGroup() as group:
            tasks: list[asyncio.Task[T]] = [group.create_task(run(job)) for job in jobs]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        for job in jobs:
            job.close()  # one that was cancelled before it began was never awaited
    return [task.result() for task in tasks]
