"""Writing the tree of summaries: leaves, then merges of a fixed fan-in."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Literal, NamedTuple, TypeVar

from backscroll.compaction import prompts
from backscroll.compaction.chunks import Chunk, Piece, Unit, pack, within
from backscroll.compaction.digest import merge_digests
from backscroll.compaction.model_calls import ModelCaller
from backscroll.errors import CompactionError, Failure, ModelError
from backscroll.history.nodes import FAN_IN, Node, NodeKind, runs_to_merge
from backscroll.history.tokens import estimate

T = TypeVar("T")

_MOST_SPLITS = 4
_SMALL_CHUNK = 1200
_NOT_WORTH_A_CALL = 150
_MOST_REFUSALS = 64  # in one job; each refused message takes about eight to find
_MOST_REFUSALS_UNANSWERED = 8  # a model that answers nothing is not refusing one message
_UNREAD = "(The summary model would not read these events.)"


@dataclass(frozen=True)
class Progress:
    """Model calls finished, of those that the job needs. A split raises `total`."""

    done: int
    total: int
    phase: Literal["leaves", "merging"]


@dataclass(frozen=True)
class Cache:
    """Summaries that are already paid for, and how to keep one more."""

    known: dict[str, str]
    save: Callable[[str, str], Awaitable[None]]


class Work(NamedTuple):
    """What one job summarises. Chunks that it has no time for, or that the model refuses, become digests."""

    old: Sequence[Node | Chunk]  # the roots, with a part of the backlog opened into chunks
    new: Sequence[Chunk]
    digest: Callable[[Chunk], Node] | None = None  # None if no digest is allowed
    seconds: float = math.inf  # after which no new leaf is begun
    backlog_seconds: float = math.inf


class TreeWriter:
    """One job's model work. `made` collects its new nodes, children first."""

    def __init__(
        self, caller: ModelCaller, cache: Cache, target: int, on_progress: Callable[[Progress], object] | None
    ) -> None:
        self._target = target  # tokens for the checkpoint's summary
        # Soft. Every compaction reads the roots again, so together they should be about one summary long.
        self._node_tokens = min(max(target // FAN_IN, 200), 1200)
        self.made: list[Node] = []
        self.reused = 0
        self.usage, self.leaf_tokens = caller.usage, caller.leaf_tokens
        self._caller, self._cache, self._on_progress = caller, cache, on_progress
        self._done = self._total = 0
        self._turns = asyncio.Semaphore(caller.settings.concurrency)
        self._digest: Callable[[Chunk], Node] | None = None
        self._refusals: list[ModelError] = []
        self._phase: Literal["leaves", "merging"] = "leaves"
        settings = caller.settings
        self._recipe = ascii((caller.model.name, settings.reasoning_effort, prompts.VERSION, settings.guidance))

    def cut(self, units: Sequence[Unit]) -> list[Chunk]:
        return pack(units, self.leaf_tokens, lambda fingerprint: self._key(fingerprint) in self._cache.known)

    async def write_ahead(self, chunks: Sequence[Chunk], digest: Callable[[Chunk], Node] | None) -> None:
        self._digest = digest
        await _all(self._leaves(chunk, self._node_tokens) for chunk in chunks)

    async def grow(self, work: Work, *, most: int) -> tuple[list[Node], str]:
        """The new roots, and one summary of them all: never over `most` tokens."""
        self._digest = work.digest
        alone = not work.old and len(work.new) == 1  # its leaf can be the checkpoint's summary
        self._caller.has_worked = any(isinstance(one, Node) and one.kind is not NodeKind.DIGEST for one in work.old)
        roots = await self._write_leaves(work, alone)
        if self._refusals and not (self._done or self.reused):
            raise self._refusals[0]  # it may be refusing everything
        self._phase = "merging"
        if alone and len(roots) == 1 and not roots[0].refused and estimate(roots[0].text) <= most:
            return roots, roots[0].text
        self._expect(_merges_ahead(roots, 0) + 1 - (self._total - self._done))
        while len(runs := list(runs_to_merge(roots))) < len(roots):
            roots = await _all(self._branch(run) for run in runs)
        read = [root for root in roots if root.kind is not NodeKind.DIGEST]
        if len(read) == 1 and not self._caller.brief.focus and estimate(read[0].text) <= self._target:
            self._expect(-1)
            return roots, read[0].text
        return roots, await self._overview(read, self._target, most)

    async def _write_leaves(self, work: Work, alone: bool) -> list[Node]:
        """The newest work first, then the backlog. Returns all the roots, in the order of the history."""
        kept = [one for one in work.old if isinstance(one, Node)]
        backlog = [one for one in work.old if isinstance(one, Chunk)]
        chunks = [*backlog, *work.new]
        needed = sum(alone or self._needs_call(chunk) for chunk in chunks)
        self._expect(needed + _merges_ahead(kept, len(chunks)) + (not alone))
        deadline = monotonic() + work.seconds
        new = await _all(self._in_time(chunk, deadline, alone) for chunk in reversed(work.new))
        deadline = min(deadline, monotonic() + work.backlog_seconds)
        caught_up = iter(await _all(self._in_time(chunk, deadline) for chunk in backlog))
        old = [[one] if isinstance(one, Node) else next(caught_up) for one in work.old]
        return [node for nodes in (*old, *reversed(new)) for node in nodes]

    async def _in_time(self, chunk: Chunk, deadline: float, alone: bool = False) -> list[Node]:
        async with self._turns:
            if self._digest and self._done and self._needs_call(chunk) and monotonic() > deadline:
                self._expect(-1)
                return [self._keep(self._digest(chunk))]
            return await self._leaves(chunk, self._target if alone else self._node_tokens, alone)

    async def _overview(self, roots: Sequence[Node], target: int, most: int) -> str:
        pieces = [Piece.of_node(root) for root in roots]
        summary = await self._merge(pieces, target, most=most)
        if estimate(summary) > most:
            self._expect(1)
            summary = await self._merge(pieces, target // 2, most=most)
        if (tokens := estimate(summary)) > most:
            cause = f"the summary has about {tokens:,} tokens, and the checkpoint has room for {most:,}"
            raise CompactionError(Failure.OVERSIZED, cause)
        return summary

    async def _leaves(
        self, chunk: Chunk, target: int, alone: bool = False, *, is_half: bool = False, splits: int = 0
    ) -> list[Node]:
        """One leaf; or several, if the chunk is too large for the model or holds something that it refuses."""
        if chunk.tokens <= _NOT_WORTH_A_CALL and not alone and not is_half:
            return [self._keep(Node.of(NodeKind.LEAF, chunk.verbatim, sources=chunk.sources))]
        counted = is_half or alone or self._needs_call(chunk)
        variant = self._caller.brief.focus if alone else ""
        try:
            length = min(target, max(120, chunk.tokens // (6 if alone else 12)))
            text = await self._summary(chunk, length, variant, counted)
        except ModelError as error:
            if not (self._digest and self._is_about_its_text(error)):
                halves, splits = self._split(chunk, error, splits), splits + 1
            elif not (halves := self._narrow(chunk)):
                return [self._keep(replace(self._digest(chunk), refused=True))]
            written = await _all(self._leaves(half, target, is_half=True, splits=splits) for half in halves)
            return [leaf for leaves in written for leaf in leaves]
        return [self._keep(Node.of(NodeKind.LEAF, text, sources=chunk.sources))]

    async def _branch(self, run: Sequence[Node]) -> Node:
        if len(run) == 1:
            return run[0]
        if run[0].awaits_summary:
            return self._keep(merge_digests(run))
        pieces = [Piece.of_node(replace(node, text=_UNREAD) if node.refused else node) for node in run]
        return self._keep(Node.of(NodeKind.BRANCH, await self._merge(pieces, self._node_tokens), children=run))

    async def _merge(self, pieces: Sequence[Piece], target: int, *, most: int | None = None, splits: int = 0) -> str:
        """One summary of summaries, in stages if the model cannot read them at once. The checkpoint's has a `most`."""
        capacity = self._caller.capacity
        parts = pack([(part,) for piece in pieces for part in within(piece, capacity)], capacity)
        if len(parts) == 1:
            try:
                variant = f"{target}:{self._caller.brief.focus}" if most else ""
                return await self._summary(parts[0], target, variant, most=most)
            except ModelError as error:
                if not (self._digest and self._is_about_its_text(error)):
                    parts = self._split(parts[0], error, splits)
                elif not (parts := self._narrow(parts[0])):
                    if most and not splits:
                        raise  # nothing is left for the checkpoint
                    return _UNREAD
                self._expect(1)  # the halves must be joined again
        elif splits >= _MOST_SPLITS:
            raise CompactionError(Failure.OVERSIZED, "the summaries do not get short enough to be merged")
        else:
            self._expect(len(parts))
        share = max(60, min(target, min(part.tokens for part in parts) // 3))
        texts = await _all(self._merge(part.pieces, share, splits=splits + 1) for part in parts)
        shorter = [Piece("summary", _seqs(part), text) for part, text in zip(parts, texts, strict=True)]
        return await self._merge(shorter, target, most=most, splits=splits + 1)

    async def _summary(
        self, chunk: Chunk, target: int, variant: str, counted: bool = True, *, most: int | None = None
    ) -> str:
        key = self._key(chunk.fingerprint, variant)
        if key in self._cache.known:
            self.reused += 1
            self._expect(-counted)
            return self._cache.known[key]
        text = await self._caller.summarise(chunk, target)
        if chunk.sources and estimate(text) >= chunk.tokens:
            if chunk.tokens > _SMALL_CHUNK:
                raise ModelError(Failure.OVERSIZED, "the summary is no shorter than what it summarises")
            text = chunk.verbatim
        if most is None or estimate(text) <= most:  # or else every retry would fail on the same text
            # Shielded: a sibling's failure must not lose what is already paid for.
            await asyncio.shield(self._cache.save(key, text))
        self._done += 1
        self._report()
        return text

    def _split(self, chunk: Chunk, error: ModelError, splits: int) -> list[Chunk]:
        if error.code is not Failure.OVERFLOW or splits >= _MOST_SPLITS:
            raise error
        self._expect(1)
        return chunk.halves()

    def _is_about_its_text(self, error: ModelError) -> bool:
        if not self._caller.refuses_text(error):
            return False
        self._refusals.append(error)
        return bool(self._done) or len(self._refusals) < _MOST_REFUSALS_UNANSWERED

    def _narrow(self, chunk: Chunk) -> list[Chunk]:
        """The halves in which to look for what was refused; none once it is found, or the search costs too much."""
        is_done = len(chunk.pieces) == 1 or len(self._refusals) > _MOST_REFUSALS
        self._expect(-1 if is_done else 1)
        return [] if is_done else chunk.halves()

    def _keep(self, node: Node) -> Node:
        self.made.append(node)
        return node

    def _needs_call(self, chunk: Chunk) -> bool:
        return chunk.tokens > _NOT_WORTH_A_CALL and self._key(chunk.fingerprint) not in self._cache.known

    def _key(self, fingerprint: bytes, variant: str = "") -> str:
        return hashlib.sha256(fingerprint + (self._recipe + ascii(variant)).encode()).hexdigest()

    def _expect(self, calls: int) -> None:
        if calls:
            self._total += calls
            self._report()

    def _report(self) -> None:
        if self._on_progress:
            self._on_progress(Progress(self._done, max(self._total, self._done), self._phase))


def _merges_ahead(roots: Sequence[Node], leaves: int) -> int:
    levels = [root.level for root in roots if not root.awaits_summary] + [0] * leaves
    merges = carried = 0
    for level in range(max(levels, default=0) + len(levels).bit_length()):
        carried = (levels.count(level) + carried) // FAN_IN
        merges += carried
    return merges


def _seqs(chunk: Chunk) -> str:
    return f"{chunk.pieces[0].seqs.partition('-')[0]}-{chunk.pieces[-1].seqs.rpartition('-')[2]}"


async def _all(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Results in order. The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
