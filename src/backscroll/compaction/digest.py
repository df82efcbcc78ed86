"""Model-free stand-ins for summaries."""

from collections.abc import Iterable, Sequence

from backscroll.compaction.chunks import Chunk, pack, units_of
from backscroll.history.events import Event, Kind, Origin
from backscroll.history.fold import one_line
from backscroll.history.nodes import Node, NodeKind, runs_to_merge
from backscroll.history.quoting import well_formed
from backscroll.settings import DEFAULT_LEAF_TOKENS

_LINES = 24


class Digester:
    """Writes digests over any chunks of these events."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._lines = {event.seq: line for event in events if (line := _line(event))}

    def leaf(self, chunk: Chunk) -> Node:
        said = [self._lines[source.seq] for source in chunk.sources if source.seq in self._lines and not source.start]
        return Node.of(NodeKind.DIGEST, _spread(said), sources=chunk.sources)


def merge_digests(run: Sequence[Node]) -> Node:
    text = _spread([line for node in run for line in node.text.split("\n") if line])
    return Node.of(NodeKind.DIGEST, text, children=run)


def grow_digests(roots: Sequence[Node], span: Sequence[Event]) -> tuple[list[Node], list[Node]]:
    """The new roots, and the nodes made for them."""
    made = list(map(Digester(span).leaf, pack(list(units_of(span, DEFAULT_LEAF_TOKENS)), DEFAULT_LEAF_TOKENS)))
    roots = [*roots, *made]

    def merged(run: Sequence[Node]) -> Sequence[Node]:
        if len(run) == 1 or not run[0].awaits_summary:
            return run
        made.append(merge_digests(run))
        return made[-1:]

    while len(fewer := [node for run in runs_to_merge(roots) for node in merged(run)]) < len(roots):
        roots = fewer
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
