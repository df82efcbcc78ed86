"""Growing the forest of summaries: leaves, then merges of a fixed fan-in."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, TypeVar

from backscroll.compaction import prompts
from backscroll.compaction.chunks import Chunk, Piece, pack, units_of, within
from backscroll.compaction.model_calls import ModelCaller
from backscroll.errors import CompactionError, Failure, ModelError
from backscroll.history.events import Event
from backscroll.history.nodes import FAN_IN, Node, NodeKind
from backscroll.history.tokens import estimate

T = TypeVar("T")

_MOST_SPLITS = 4
_SMALL_CHUNK = 1200
_NOT_WORTH_A_CALL = 150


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


def runs_to_merge(roots: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """The roots in order, with every FAN_IN neighbours of one level and sort taken together."""
    for _, alike in groupby(roots, key=lambda root: (root.level, root.kind is NodeKind.DIGEST)):
        run = list(alike)
        whole = len(run) - len(run) % FAN_IN
        yield from (run[at : at + FAN_IN] for at in range(0, whole, FAN_IN))
        yield from ([root] for root in run[whole:])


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
        self.usage = caller.usage
        self._caller, self._cache, self._on_progress = caller, cache, on_progress
        self._done = self._total = 0
        self._phase: Literal["leaves", "merging"] = "leaves"
        settings = caller.settings
        self._recipe = ascii((caller.model.name, settings.reasoning_effort, prompts.VERSION, settings.guidance))

    def cut(self, events: Sequence[Event]) -> list[Chunk]:
        units = list(units_of(events, self._caller.leaf_tokens))
        return pack(units, self._caller.leaf_tokens, lambda fingerprint: self._key(fingerprint) in self._cache.known)

    async def write_ahead(self, chunks: Sequence[Chunk]) -> None:
        await _all(self._leaves(chunk, self._node_tokens) for chunk in chunks)

    async def grow(self, roots: Sequence[Node], chunks: Sequence[Chunk], *, most: int) -> tuple[list[Node], str]:
        """The new roots, and one summary of them all: never over `most` tokens."""
        target = self._target
        alone = not roots and len(chunks) == 1
        needed = sum(alone or self._needs_call(chunk) for chunk in chunks)
        self._expect(needed + _merges_ahead(roots, len(chunks)) + (not alone))
        written = await _all(self._leaves(chunk, target if alone else self._node_tokens, alone) for chunk in chunks)
        roots = [*roots, *(leaf for leaves in written for leaf in leaves)]
        self._phase = "merging"
        if alone and len(roots) == 1 and estimate(roots[0].text) <= most:
            return roots, roots[0].text
        self._expect(_merges_ahead(roots, 0) + 1 - (self._total - self._done))
        while len(runs := list(runs_to_merge(roots))) < len(roots):
            roots = await _all(self._branch(run) for run in runs)
        if len(roots) == 1 and not self._caller.brief.focus and estimate(roots[0].text) <= target:
            self._expect(-1)
            return roots, roots[0].text
        return roots, await self._overview(roots, target, most)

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

    async def _leaves(self, chunk: Chunk, target: int, alone: bool = False, splits: int = 0) -> list[Node]:
        if chunk.tokens <= _NOT_WORTH_A_CALL and not alone and not splits:
            text = chunk.verbatim
        else:
            counted = bool(splits) or alone or self._needs_call(chunk)
            variant = self._caller.brief.focus if alone else ""
            try:
                text = await self._summary(
                    chunk, min(target, max(120, chunk.tokens // (6 if alone else 12))), variant, counted
                )
            except ModelError as error:
                halves = self._split(chunk, error, splits)
                written = await _all(self._leaves(half, target, splits=splits + 1) for half in halves)
                return [leaf for leaves in written for leaf in leaves]
        self.made.append(leaf := Node.of(NodeKind.LEAF, text, sources=chunk.sources))
        return [leaf]

    async def _branch(self, run: Sequence[Node]) -> Node:
        if len(run) == 1:
            return run[0]
        text = await self._merge([Piece.of_node(node) for node in run], self._node_tokens)
        self.made.append(branch := Node.of(NodeKind.BRANCH, text, children=run))
        return branch

    async def _merge(self, pieces: Sequence[Piece], target: int, *, most: int | None = None, splits: int = 0) -> str:
        """One summary of summaries, in stages if the model cannot read them at once. The checkpoint's has a `most`."""
        capacity = self._caller.capacity
        parts = pack([(part,) for piece in pieces for part in within(piece, capacity)], capacity)
        if len(parts) == 1:
            try:
                variant = f"{target}:{self._caller.brief.focus}" if most else ""
                return await self._summary(parts[0], target, variant, most=most)
            except ModelError as error:
                parts = self._split(parts[0], error, splits)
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
    levels = [root.level for root in roots] + [0] * leaves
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
