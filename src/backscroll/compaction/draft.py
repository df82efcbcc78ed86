"""A finished compaction that is not committed yet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from backscroll.compaction.checkpoint import writer
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.plan import Plan
from backscroll.errors import CompactionError, Failure
from backscroll.history.events import Event
from backscroll.history.nodes import Node
from backscroll.history.tokens import MESSAGE_TOKENS, estimate
from backscroll.history.view import Checkpoint, View, weigh


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a compaction did. The view's sizes are estimates; input and output are what the model reported."""

    tokens_before: int
    tokens_after: int
    events: int = 0
    calls: int = 0
    reused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    model: str | None = None
    digest: bool = False
    partial: bool = False  # a model wrote it, but older events still wait under a digest
    refused: int = 0  # events that the model would not read, whose digests stay
    external: bool = False  # a host's own compaction
    cleared: bool = False  # stubs took the place of old tool output, and no checkpoint was written
    session: str | None = None  # its id, in the report of a commit

    @classmethod
    def of(cls, view: View, span: Sequence[Event], checkpoint: Checkpoint, **details: Any) -> Self:
        after = view.tokens - view.checkpoint_tokens - weigh(span) + checkpoint.tokens
        return cls(tokens_before=view.tokens, tokens_after=after, events=len(span), **details)


@dataclass(frozen=True, kw_only=True)
class Preview:
    """The checkpoint that a compaction would write. With nothing to compact, `text` is empty."""

    text: str
    report: Report


@dataclass(frozen=True)
class Draft:
    checkpoint: Checkpoint
    base: int  # the id of the checkpoint that it follows, or 0
    span: tuple[int, ...]
    nodes: tuple[Node, ...]
    notes: Notes
    report: Report
    is_redo: bool = False  # it is the present checkpoint written again, at any length

    @classmethod
    def of(
        cls,
        view: View,
        span: Sequence[Event],
        checkpoint: Checkpoint,
        nodes: Iterable[Node],
        notes: Notes,
        report: Report,
    ) -> Self:
        made = tuple(nodes)
        report = replace(report, refused=len({source.seq for node in made if node.refused for source in node.sources}))
        return cls(checkpoint, view.checkpoint_id, tuple(event.seq for event in span), made, notes, report)

    def applies_to(self, view: View) -> bool:
        """Whether the view still begins with what was summarised."""
        return self.base == view.checkpoint_id and self.span == tuple(e.seq for e in view.live[: len(self.span)])


def write_checkpoint(plan: Plan, summary: str, roots: Sequence[Node], notes: Notes) -> Checkpoint:
    text = writer.write(plan, summary, roots, notes)
    tokens = MESSAGE_TOKENS + estimate(text)
    if tokens > plan.size:
        cause = f"the checkpoint has about {tokens:,} tokens, and there is room for {plan.size:,}"
        raise CompactionError(Failure.OVERSIZED, cause)
    return Checkpoint(text, tokens, tuple(roots), summary)
