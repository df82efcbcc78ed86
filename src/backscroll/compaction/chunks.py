"""Cutting a span into the chunks that the summariser reads."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from backscroll.compaction.abridging import abridged
from backscroll.history.cuts import groups
from backscroll.history.events import Content, Event, new_days
from backscroll.history.nodes import Node, Source
from backscroll.history.quoting import well_formed
from backscroll.history.tokens import estimate, head

_MOST_READ = 0.5  # of a chunk's whole text: folded events are read whole only up to this share
_ALWAYS_SPARE = 800  # tokens for that, however much the chunk holds already
_FRAME_TOKENS, _DATE_TOKENS = 24, 16


@dataclass(frozen=True)
class Piece:
    """An event or a summary as the summariser reads it, or a stretch of one."""

    label: str  # the origin at its start, or "summary"
    seqs: str
    text: str
    source: Source | None = None
    changes: tuple[tuple[int, str], ...] = ()  # each later offset at which the origin changes, and to what
    whole: Content | None = None  # what it was folded from
    day: str = ""
    opens_day: bool = False  # in its span, so that a chunk spends a line on the date

    @classmethod
    def of_event(cls, event: Event) -> Self:
        return cls.of_content(event.seq, event.content)

    @classmethod
    def of_content(cls, seq: int, content: Content, whole: Content | None = None) -> Self:
        first, *others = content.passages
        changes = tuple((passage.offset, passage.origin) for passage in others)
        return cls(first.origin, str(seq), content.text, Source(seq), changes, None if whole == content else whole)

    @classmethod
    def of_node(cls, node: Node) -> Self:
        return cls("summary", f"{node.first_seq}-{node.last_seq}", node.text)

    @cached_property
    def passages(self) -> list[tuple[str, str]]:
        """The text by origin, as pairs of a label and a text."""
        starts = [(0, self.label), *(change for change in self.changes if change[0] < len(self.text))]
        ends = [*(start for start, _ in starts[1:]), len(self.text)]
        return [(label, self.text[start:end]) for (start, label), end in zip(starts, ends, strict=True)]

    @cached_property
    def markup(self) -> str:
        return "\n".join(
            f'<event seq="{self.seqs}" origin="{label}">{well_formed(text).replace("<", "&lt;")}</event>'
            for label, text in self.passages
            if text
        )

    @cached_property
    def tokens(self) -> int:
        return estimate(self.markup) + 1 + _DATE_TOKENS * self.opens_day

    def cut(self, at: int) -> tuple[Self, Self]:
        first = second = self.source
        if self.source:
            first = self.source._replace(end=self.source.start + at)
            second = self.source._replace(start=self.source.start + at)
        label = next((label for start, label in reversed(self.changes) if start <= at), self.label)
        before = tuple(change for change in self.changes if change[0] < at)
        after = tuple((start - at, label) for start, label in self.changes if start > at)
        return (
            replace(self, text=self.text[:at], source=first, changes=before, whole=None),
            replace(self, label=label, text=self.text[at:], source=second, changes=after, whole=None, opens_day=False),
        )


Unit = tuple[Piece, ...]  # pieces that are best read together, such as a call and its result


@dataclass(frozen=True)
class Chunk:
    units: tuple[Unit, ...]

    @classmethod
    def of(cls, pieces: Sequence[Piece]) -> Self:
        return cls(tuple((piece,) for piece in pieces))

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for unit in self.units for piece in unit]

    @cached_property
    def tokens(self) -> int:
        return sum(piece.tokens for piece in self.pieces)

    @cached_property
    def markup(self) -> str:
        lines, last_day = [], ""
        for piece in (piece for piece in self.pieces if piece.text):
            if piece.day not in ("", last_day):
                lines.append(f"<date>{(last_day := piece.day)}</date>")
            lines.append(piece.markup)
        return "\n".join(lines)

    @property
    def sources(self) -> list[Source]:
        return [piece.source for piece in self.pieces if piece.source]

    @property
    def verbatim(self) -> str:
        """Later lines are indented, so that none can pass as another event's."""
        texts = (f"#{piece.seqs} {label}: {text}" for piece in self.pieces for label, text in piece.passages if text)
        return well_formed("\n".join("\n  ".join(text.splitlines()) for text in texts))

    @property
    def fingerprint(self) -> bytes:
        return hashlib.sha256("".join(piece.markup for piece in self.pieces).encode()).digest()

    def unfolded(self, limit: int) -> "Chunk":
        """With its smallest folded events whole again, while it stays under `limit` and its share of the whole."""
        pieces = list(self.pieces)
        folded = [(at, piece, piece.whole) for at, piece in enumerate(pieces) if piece.whole]
        # By length first, so that a huge text is never weighed.
        extra = {at: max(0, len(whole.text) - len(piece.text)) // 3 for at, piece, whole in folded}
        spare = max(_MOST_READ * (self.tokens + sum(extra.values())) - self.tokens, _ALWAYS_SPARE)
        spare = min(spare, limit - self.tokens)
        for at, piece, whole in sorted(folded, key=lambda one: extra[one[0]]):
            if extra[at] > 2 * spare:
                break
            longer = replace(Piece.of_content(int(piece.seqs), whole), day=piece.day, opens_day=piece.opens_day)
            if longer.tokens - piece.tokens <= spare:
                pieces[at], spare = longer, spare - (longer.tokens - piece.tokens)
        return Chunk.of(pieces)

    def halves(self) -> list["Chunk"]:
        """Split at the safest boundary near the middle."""
        if len(self.units) == 1:
            if len(self.pieces) > 1:
                return Chunk.of(self.pieces).halves()
            piece = self.pieces[0]
            return [Chunk.of([half]) for half in piece.cut(len(piece.text) // 2)]
        at, tokens = 0, 0
        while at < len(self.units) - 1 and tokens < self.tokens / 2:
            tokens += _weigh(self.units[at])
            at += 1
        return [Chunk(self.units[:at]), Chunk(self.units[at:])]


def units_of(events: Sequence[Event], limit: int, keep_tools: Collection[str] = ()) -> Iterator[Unit]:
    """Tool-safe groups. Only one that is larger than a leaf is broken up."""
    openings = {seq for seq, _ in new_days(events)}
    for group in groups(events):
        unit = tuple(
            replace(Piece.of_content(event.seq, least, most), day=event.day, opens_day=event.seq in openings)
            for event, (least, most) in zip(group, abridged(group, keep_tools), strict=True)
        )
        if _weigh(unit) <= limit:
            yield unit
        else:
            yield from ((part,) for piece in unit for part in within(piece, limit))


def within(piece: Piece, limit: int) -> Iterator[Piece]:
    # The length is tested first, so that a huge text is not weighed again after each cut.
    while len(piece.text) > limit * 4 or piece.tokens > limit:
        room = limit - _FRAME_TOKENS - _DATE_TOKENS * piece.opens_day
        start = head(piece.text, room)
        while (over := replace(piece, text=start).tokens - limit) > 0 and len(start) > 1:
            start = start[: max(1, len(start) * limit // (limit + over) - 1)]  # escaping made it longer
        line_end = start.rfind("\n", len(start) * 9 // 10) + 1
        first, piece = piece.cut(line_end or max(1, len(start)))
        yield first
    yield piece


def pack(units: Sequence[Unit], limit: int, is_written: Callable[[bytes], bool] = lambda _: False) -> list[Chunk]:
    """Fill chunks greedily, but end one wherever a leaf written earlier ended.

    That keeps finished leaves useful after a split, a failed job or a change of calibration.
    """
    chunks: list[Chunk] = []
    start = 0
    while start < len(units):
        end, tokens, digest = start + 1, 0, hashlib.sha256()
        for at in range(start, len(units)):
            tokens += _weigh(units[at])
            if tokens > 2 * limit:
                break
            for piece in units[at]:
                digest.update(piece.markup.encode())
            if is_written(digest.digest()):
                end = at + 1
                break
            if tokens <= limit:
                end = at + 1
        chunks.append(Chunk(tuple(units[start:end])))
        start = end
    return chunks


def _weigh(unit: Unit) -> int:
    return sum(piece.tokens for piece in unit)
