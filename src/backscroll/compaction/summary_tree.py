"""Writing the tree of summaries. The checkpoint shows the roots, so they are merged only when they no longer fit."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

from backscroll.compaction.checkpoint.summary import joined, weigh_summaries
from backscroll.compaction.checkpoint.writer import SummaryRoom
from backscroll.compaction.chunks import Chunk, Piece, Unit, pack, units_of, within
from backscroll.compaction.digest import merge_digests
from backscroll.compaction.model_calls import NoRoomToReply, TextRefused
from backscroll.compaction.prompts import leaves_out_a_part
from backscroll.compaction.rule_marks import node_from, without_marks
from backscroll.compaction.summary_calls import SummaryCalls, all_of
from backscroll.errors import CompactionError, Failure, ModelError
from backscroll.history.events import Event
from backscroll.history.nodes import Node, NodeKind, runs_to_merge
from backscroll.history.tokens import estimate

# Lengths, as shares of the one asked of a first summary.
_LATER_WORK, _MERGE, _MERGE_OF_ALL = 0.4, 0.45, 0.7
_SHORTEST, _SHORTEST_OF_FULL_LEAF = 120, 400
_SHORTEST_PART = 60  # of a merge that is written in parts
_STUB = 0.1  # of the length that a merge could have had
_NOT_WORTH_A_CALL = 150
_MOST_STAGES = 4
_MOST_SHORTENINGS = 2  # of one summary that is too long by itself
_UNREAD = "(The summary model would not read these events.)"
_FAULTS_OF_THE_TASK = (Failure.OVERFLOW, Failure.EMPTY, Failure.DEGENERATE, Failure.OVERSIZED)

Digest = Callable[[Chunk], Node]


class Work(NamedTuple):
    """What one job summarises. Chunks that it has no time for, or that the model refuses, become digests."""

    old: Sequence[Node | Chunk]  # the roots, with a part of the backlog opened into chunks
    new: Sequence[Chunk]
    digest: Digest | None = None  # None if no digest is allowed
    seconds: float = math.inf  # after which no new leaf is begun
    backlog_seconds: float = math.inf
    is_redo: bool = False  # leaves that were written without the focus will not do


class TreeWriter:
    """One job's model work. `made` collects its new nodes, children first."""

    def __init__(self, calls: SummaryCalls, room: SummaryRoom) -> None:
        self.calls, self.leaf_tokens = calls, calls.caller.leaf_tokens
        self.made: list[Node] = []
        self._target, self._room, self._most, self._longest = room
        self._share_of_all = _MERGE_OF_ALL
        self._focus = calls.caller.brief.focus
        self._turns = asyncio.Semaphore(calls.caller.settings.concurrency)
        self._digest: Digest | None = None
        self._merge_failure: ModelError | None = None

    def units_of(self, events: Sequence[Event]) -> list[Unit]:
        return list(units_of(events, self.leaf_tokens, self.calls.caller.settings.keep_tools))

    def cut(self, units: Sequence[Unit]) -> list[Chunk]:
        return pack(units, self.leaf_tokens, self.calls.is_paid_for)

    def has_work_ahead(self, work: Work) -> bool:
        return any(map(self._needs_call, work.new[:-1]))

    async def write_ahead(self, work: Work) -> None:
        """All the new leaves but the last, which is still filling."""
        self._digest = work.digest
        await all_of(self._leaves(chunk, self._length(chunk, work)) for chunk in work.new[:-1])

    async def grow(self, work: Work) -> tuple[list[Node], str]:
        """The new roots, and the text that the checkpoint shows for them."""
        self._digest = work.digest
        if self._focus or not work.old:  # a first summary has its whole length, however many leaves it takes
            self._share_of_all = 1
        roots = await self._in_one_call(work)
        has_focus = roots is not None or (not work.old and len(work.new) == 1)
        roots = roots or await self._write_leaves(work)
        if self.calls.refusals and not (self.calls.done or self.calls.reused):
            raise self.calls.refusals[0]  # it may be refusing all but the most harmless text
        roots = await self._merged_to_fit(roots, for_focus=bool(self._focus) and not has_focus)
        newest = [root for root in roots if root.kind is not NodeKind.DIGEST][-1:]
        if weigh_summaries(newest) > self._longest or (self._merge_failure and not self.made):
            raise self._merge_failure or CompactionError(Failure.OVERSIZED, "the summary does not fit the checkpoint")
        return roots, joined(roots, self._most)

    async def _in_one_call(self, work: Work) -> list[Node] | None:
        """New work that is one chunk, and whose leaf would not fit, is read with the roots that must give way."""
        roots = [one for one in work.old if isinstance(one, Node)]
        if len(work.new) != 1 or len(roots) < len(work.old) or not self._needs_call(chunk := work.new[0]):
            return None
        if not self._focus and weigh_summaries(roots) + self._length(chunk, work) <= self._room:
            return None
        start = self._first_to_merge(roots, for_focus=bool(self._focus))
        both = Chunk((*Chunk.of(_pieces(roots[start:])).units, *chunk.units))
        if start == len(roots) or both.tokens > self.calls.caller.capacity:
            return None
        self.calls.expect(1)
        try:
            length = min(self._merge_length(roots[:start]), max(_SHORTEST, both.tokens // 2))
            text = await self.calls.summary(both, length, self._variant(length), most=self._longest)
        except ModelError as error:
            if error.code not in _FAULTS_OF_THE_TASK and not isinstance(error, TextRefused | NoRoomToReply):
                raise
            return None
        parts = [*(root.text for root in roots[start:]), chunk.verbatim]
        if self._falls_short(text, parts, min(length, weigh_summaries(roots[start:]))):
            return None
        return [*roots[:start], self._keep(node_from(NodeKind.BRANCH, text, both, roots[start:]))]

    async def _write_leaves(self, work: Work) -> list[Node]:
        """The newest work first, then the backlog. Returns all the roots, in the order of the history."""
        backlog = [one for one in work.old if isinstance(one, Chunk)]
        self.calls.expect_only(sum(map(self._needs_call, [*backlog, *work.new])))
        deadline = monotonic() + work.seconds
        new = await all_of(self._in_time(chunk, work, deadline) for chunk in reversed(work.new))
        deadline = min(deadline, monotonic() + work.backlog_seconds)
        caught_up = iter(await all_of(self._in_time(chunk, work, deadline) for chunk in backlog))
        old = [[one] if isinstance(one, Node) else next(caught_up) for one in work.old]
        return [node for nodes in (*old, *reversed(new)) for node in nodes]

    async def _in_time(self, chunk: Chunk, work: Work, deadline: float) -> list[Node]:
        async with self._turns:
            if self._digest and self.calls.done and self._needs_call(chunk) and monotonic() > deadline:
                self.calls.expect(-1)
                return [self._keep(self._digest(chunk))]
            if work.is_redo or (not work.old and len(work.new) == 1):
                return await self._leaves(chunk, self._length(chunk, work), self._focus, must_call=True)
            return await self._leaves(chunk, self._length(chunk, work))

    async def _leaves(
        self, chunk: Chunk, length: int, variant: str = "", *, must_call: bool = False, splits: int = 0
    ) -> list[Node]:
        """One leaf; or several, if the chunk is too large for the model or holds something that it refuses."""
        if chunk.tokens <= _NOT_WORTH_A_CALL and not must_call:
            return [self._keep(Node.of(NodeKind.LEAF, chunk.verbatim, sources=chunk.sources))]
        try:
            text = await self.calls.summary(chunk, length, variant)
        except ModelError as error:
            halves = self.calls.halves_after(error, chunk, splits, may_narrow=bool(self._digest))
            if self._digest and not halves:  # where the search was cut short, a later job goes on with it
                return [self._keep(replace(self._digest(chunk), refused=len(chunk.pieces) == 1))]
            length, splits = max(length // 2, _SHORTEST), splits + (not isinstance(error, TextRefused))
            parts = (self._leaves(half, length, must_call=True, splits=splits) for half in halves)
            # One half at a time, so that each job gets to the end of some of its searches.
            written = [await part for part in parts] if isinstance(error, TextRefused) else await all_of(parts)
            return [leaf for leaves in written for leaf in leaves]
        return [self._keep(node_from(NodeKind.LEAF, text, chunk))]

    async def _merged_to_fit(self, roots: list[Node], *, for_focus: bool) -> list[Node]:
        """Alike neighbours first, then the newest roots. Once a merge fails, the rest stand as they are."""
        self.calls.phase, shortenings = "merging", 0
        for_focus = for_focus and not roots[-1].awaits_summary
        while (for_focus or weigh_summaries(roots) > self._room) and not self._merge_failure:
            runs = list(runs_to_merge(roots))
            if len(runs) < len(roots):
                self.calls.expect_only(sum(len(run) > 1 and not run[0].awaits_summary for run in runs))
                merged = await all_of(self._branch(run, self._run_length(run, roots)) for run in runs if len(run) > 1)
                roots = [node for run in runs for node in (run if len(run) == 1 else merged.pop(0))]
                continue
            start = self._first_to_merge(roots, for_focus=for_focus)
            if start >= len(roots) - 1 and not for_focus:
                if start == len(roots) or shortenings == _MOST_SHORTENINGS or self._is_short_enough(roots[-1]):
                    break
                shortenings += 1
            self.calls.expect_only(1)
            length = self._merge_length(roots[:start])
            roots[start:] = await self._branch(roots[start:], length, self._variant(length))
            for_focus = False
        self.calls.expect_only(0)
        return roots

    async def _branch(self, run: Sequence[Node], length: int, variant: str = "") -> Sequence[Node]:
        """One node over the run; or the run as it is, if the model cannot merge it."""
        if run[0].awaits_summary:
            return [self._keep(merge_digests(run))]
        try:
            async with self._turns:
                if self._merge_failure:
                    return run
                text = await self._merge(_pieces(run), length, variant)
        except ModelError as error:
            if error.code is Failure.STALE:
                raise
            self._merge_failure = error
            return run
        return [self._keep(Node.of(NodeKind.BRANCH, text, children=run))]

    async def _merge(self, pieces: Sequence[Piece], length: int, variant: str = "", stage: int = 0) -> str:
        """One summary of summaries, in stages if the model cannot read them at once."""
        capacity = self.calls.caller.capacity
        parts = pack([(part,) for piece in pieces for part in within(piece, capacity)], capacity)
        if len(parts) == 1:
            try:
                tokens = parts[0].tokens
                text = await self.calls.summary(parts[0], min(length, tokens * 2 // 3), variant, most=tokens * 9 // 10)
            except ModelError as error:
                is_found = len(parts[0].pieces) == 1
                if not (parts := self.calls.halves_after(error, parts[0], stage, may_narrow=bool(self._digest))):
                    if not (stage and is_found):
                        raise
                    return _UNREAD
            else:
                return await self._covering(text, pieces, length, stage)
        elif stage >= _MOST_STAGES:
            raise ModelError(Failure.OVERSIZED, "the summaries do not get short enough to be merged")
        self.calls.expect(1)  # the parts must be joined again
        shares = [max(_SHORTEST_PART, min(length, part.tokens // 3)) for part in parts]
        texts = await all_of(
            self._merge(part.pieces, share, stage=stage + 1) for part, share in zip(parts, shares, strict=True)
        )
        shorter = [Piece("summary", _seqs(part), text) for part, text in zip(parts, texts, strict=True)]
        return await self._merge(shorter, length, variant, stage + 1)

    async def _covering(self, text: str, pieces: Sequence[Piece], length: int, stage: int) -> str:
        """The merge, if it covers all its pieces. Otherwise each half is merged alone, and they stand side by side."""
        if len(pieces) > 1:
            parts, halves = pieces, [pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]]
        else:  # a long summary is being shortened
            middle = pieces[0].text.find("\n", len(pieces[0].text) // 2)
            parts = pieces[0].cut(middle) if middle > 0 and not stage else pieces
            halves = [[part] for part in parts]
        texts = [part.text for part in parts]
        if not self._falls_short(text, texts, min(length, sum(map(estimate, texts)))):
            return text

        async def shortened(half: Sequence[Piece]) -> str:
            share = length * len(half) // len(parts)
            if estimate(whole := "\n".join(piece.text for piece in half)) <= share:
                return whole
            self.calls.expect(1)
            thinned = _thinned(whole, share)
            try:
                merged = await self._merge(half, share, self._variant(share), stage + 1)
            except ModelError as error:  # mending a merge must not be what fails it
                if error.code not in (*_FAULTS_OF_THE_TASK, Failure.TRUNCATED) or not thinned:
                    raise
                self.calls.expect(-1)
                return thinned
            return max(merged, thinned, key=len) if estimate(merged) < share / 4 else merged

        return "\n".join(await all_of(map(shortened, halves)))

    def _falls_short(self, reply: str, parts: Sequence[str], length: int) -> bool:
        """Whether a merge neglects one of its parts, or is too short to cover any, when no focus asked it to."""
        if self._focus or len(parts) < 2:
            return False
        notes = without_marks(reply)
        return estimate(notes) < length * _STUB or leaves_out_a_part(notes, parts)

    def _first_to_merge(self, roots: Sequence[Node], *, for_focus: bool) -> int:
        """Where the run of newest roots begins that must become one: whole levels, so that few are merged often."""
        start = len(roots)
        while start and not roots[start - 1].awaits_summary:
            is_same_level = start == len(roots) or roots[start - 1].level <= roots[start].level
            would_fit = weigh_summaries(roots[:start]) + self._length_of(_MERGE) <= self._room
            if would_fit and not (for_focus or is_same_level):
                break
            start -= 1
        return start

    def _is_short_enough(self, root: Node) -> bool:
        """Whether a root by itself is not worth a call to shorten."""
        return weigh_summaries([root]) <= (self._most if root in self.made else self._room)

    def _length(self, chunk: Chunk, work: Work) -> int:
        """A leaf's share of the length for the job's new work, by its size."""
        whole = self._length_of(_LATER_WORK if work.old else 1)
        share = whole * chunk.tokens // max(chunk.tokens, sum(one.tokens for one in work.new))
        # Among many leaves a share is too short to say much. They are merged anyway.
        least = min(chunk.tokens // 12, _SHORTEST_OF_FULL_LEAF, whole)
        return max(min(share, chunk.tokens // 4), least, min(_SHORTEST, whole))

    def _merge_length(self, others: Sequence[Node]) -> int:
        return self._length_of(_MERGE if others else self._share_of_all)

    def _run_length(self, run: Sequence[Node], roots: Sequence[Node]) -> int:
        """The length for a merge of alike neighbours. The more of the roots they are, the more of the room they get."""
        return self._length_of(max(_MERGE, self._share_of_all * weigh_summaries(run) / weigh_summaries(roots)))

    def _length_of(self, share: float) -> int:
        return max(int(self._target * share), min(_SHORTEST, self._target))

    def _variant(self, length: int) -> str:
        return f"{length}:{self._focus}"

    def _needs_call(self, chunk: Chunk) -> bool:
        return chunk.tokens > _NOT_WORTH_A_CALL and not self.calls.is_paid_for(chunk.fingerprint)

    def _keep(self, node: Node) -> Node:
        self.made.append(node)
        return node


def _pieces(run: Sequence[Node]) -> list[Piece]:
    return [Piece.of_node(replace(node, text=_UNREAD) if node.refused else node) for node in run]


def _thinned(notes: str, length: int) -> str:
    """Whole lines, taken evenly from the notes, in about `length` tokens."""
    lines = [line for line in notes.split("\n") if estimate(line) <= length // 2]
    return "\n".join(lines[:: math.ceil(estimate(notes) / length)])


def _seqs(chunk: Chunk) -> str:
    return f"{chunk.pieces[0].seqs.partition('-')[0]}-{chunk.pieces[-1].seqs.rpartition('-')[2]}"
