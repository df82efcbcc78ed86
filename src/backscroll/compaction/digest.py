"""Model-free stand-ins for summaries."""

from collections.abc import Sequence

from backscroll.compaction.chunks import pack, units_of
from backscroll.compaction.summary_tree import runs_to_merge
from backscroll.history.events import Event, Kind, Origin
from backscroll.history.fold import one_line
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.quoting import well_formed
from backscroll.settings import DEFAULT_LEAF_TOKENS

_LINES = 24


def grow_digests(roots: Sequence[Node], span: Sequence[Event]) -> tuple[list[Node], list[Node]]:
    """The new roots, and the nodes made for them."""
    lines = {event.seq: line for event in span if (line := _line(event))}
    made = []
    for chunk in pack(list(units_of(span, DEFAULT_LEAF_TOKENS)), DEFAULT_LEAF_TOKENS):
        said = [lines[source.seq] for source in chunk.sources if source.seq in lines and not source.start]
        made.append(Node.of(NodeKind.DIGEST, _spread(said), sources=chunk.sources))
    roots = [*roots, *made]

    def merged(run: Sequence[Node]) -> Node:
        text = _spread([line for node in run for line in node.text.split("\n") if line])
        made.append(Node.of(NodeKind.DIGEST, text, children=run))
        return made[-1]

    while len(runs := list(runs_to_merge(roots))) < len(roots):
        roots = [run[0] if len(run) == 1 else merged(run) for run in runs]
    return roots, made


def _line(event: Event) -> str:
    text = " ".join(part.text for part in event.parts if part.kind is Kind.TEXT)
    if event.origin not in (Origin.USER, Origin.ASSISTANT) or not text.strip():
        return ""
    return well_formed(f"#{event.seq} {event.origin}: {one_line(text, 160)}")


def _spread(lines: list[str]) -> str:
    """The newest lines, and an even sample of the older ones."""
    older, newest = lines[: -_LINES // 2], lines[-_LINES // 2 :]
    return "\n".join(older[:: len(older) // (_LINES // 2) + 1] + newest)
