"""Model-free stand-ins for summaries."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from backscroll.compaction.chunks import Chunk, pack, units_of
from backscroll.history.events import Event, Kind, Origin
from backscroll.history.fold import one_line
from backscroll.history.nodes import Node, NodeKind, runs_to_merge
from backscroll.history.quoting import well_formed
from backscroll.settings import DEFAULT_LEAF_TOKENS

_LINES = 24
_CHARS = 160
_CONCLUSION_CHARS = 300
_SKIPPED = " skipped, and may change what came before: use lcm_recall"
_COLONS = (":", "\N{FULLWIDTH COLON}")
_SEQ = re.compile(r"#(\d++)")
_LINK_TARGET = re.compile(r"\]\(/[^\s()\]]++\)")  # a file's whole path, after its name


class Digester:
    """Writes digests over any chunks of these events."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._lines = _lines(events)

    def leaf(self, chunk: Chunk) -> Node:
        said = [self._lines[source.seq] for source in chunk.sources if source.seq in self._lines and not source.start]
        return Node.of(NodeKind.DIGEST, _newest(said), sources=chunk.sources)


def merge_digests(run: Sequence[Node]) -> Node:
    text = _newest([line for node in run for line in node.text.split("\n") if line])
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


def is_gap(line: str) -> bool:
    """Whether a digest's line stands for turns that it skips."""
    return f" {line.partition(' ')[2]}" == _SKIPPED


def _lines(events: Iterable[Event]) -> dict[int, str]:
    """What the user said, and how the agent ended each turn.

    Words that lead to a call only announce it. They stay only as the last news of a turn that has no conclusion.
    """
    lines: dict[int, str] = {}
    remark: int | None = None  # the agent's latest words, unless they ended a turn
    for origin, run in groupby(events, lambda event: event.origin):
        said = []
        leads_to_call = False
        for event in run:
            if text := " ".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip():
                said.append((event.seq, text))
            leads_to_call = bool(event.calls) or text.endswith(_COLONS) or (leads_to_call and not text)
        if origin is Origin.USER:
            lines |= {seq: f"#{seq} {origin}: {one_line(text, _CHARS)}" for seq, text in said}
            remark = None
        elif origin is Origin.ASSISTANT and said:
            if remark is not None:
                del lines[remark]
            seq, text = said[-1]
            chars = _CHARS if leads_to_call else _CONCLUSION_CHARS
            lines[seq] = f"#{seq} {origin}: {one_line(_LINK_TARGET.sub(']', text[: chars * 8]), chars)}"
            remark = seq if leads_to_call else None
    return {seq: well_formed(line) for seq, line in lines.items()}


def _newest(lines: list[str]) -> str:
    """The newest turns with no gap among them, after a line that says which events are skipped.

    Code cannot tell which turn reverses which, so a sample of older turns could show a decision without its reversal.
    """
    gaps = [at + 1 for at, line in enumerate(lines) if is_gap(line)]
    start = max([0, *gaps, len(lines) - _LINES + 1 if len(lines) > _LINES else 0])
    if start and start not in gaps:
        asks = (at for at in range(start, len(lines)) if lines[at].split(" ", 2)[1:2] == [f"{Origin.USER}:"])
        start = next(asks, start)
    return "\n".join(from_line(lines, start))


def from_line(lines: list[str], start: int) -> list[str]:
    """A digest's lines from this one on, after a line that names the events before it."""
    seqs = [seq for line in lines[:start] for seq in _SEQ.findall(line.partition(" ")[0])]
    return [f"#{seqs[0]}-#{seqs[-1]}{_SKIPPED}", *lines[start:]] if seqs else lines[start:]
