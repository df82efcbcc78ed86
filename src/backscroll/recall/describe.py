"""Describes a session: its summaries, or while it has none, its newest requests."""

from collections.abc import Iterable

from backscroll.history.fold import one_line
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.quoting import inert, tagged
from backscroll.history.tokens import estimate
from backscroll.masking import OWN_READER, Reader, Reading
from backscroll.recall.outline import PAGE_TOKENS, newest_requests
from backscroll.store.events import State
from backscroll.store.session import SessionStore

_LISTED_NODES = 24
_LISTED_RUNS = 40


def describe(
    store: SessionStore, node: str | None = None, *, reader: Reader = OWN_READER, tokens: int = PAGE_TOKENS
) -> str:
    """Write out the DAG, or one node of it. With no DAG, the newest requests fill what is left of `tokens`."""
    reading = Reading(store, reader)
    return _describe_session(reading, tokens) if node is None else _describe_node(reading, reading.node(node))


def _describe_session(reading: Reading, tokens: int) -> str:
    store = reading.store
    live = [row for row in store.events.in_view() if row.state == State.LIVE]
    tail = f"{len(live)} events, {_runs(row.seq for row in live)}" if live else "empty"
    lines = [f"Seqs end at #{store.row().next_seq - 1}. Live tail: {tail}."]
    if earlier := store.events.earlier():
        lines.append(f"Earlier conversations, which search still finds: {_runs(row.seq for row in earlier)}.")
    if checkpoint := reading.current:
        lines += ["Compacted history, oldest first:", *_tree(reading, checkpoint.roots)]
        lines.append("Next: describe a node for its summary, or expand one for the exact text.")
    else:
        lines.append("Nothing has been compacted.")
        lines.append(newest_requests(store, tokens - estimate("\n".join(lines)), reading.reader))
    return "\n".join(filter(None, lines))


def _describe_node(reading: Reading, node: Node) -> str:
    lines = [tagged("node", f"\n{node.text}\n", id=node.id, kind=node.kind, seqs=f"{node.first_seq}-{node.last_seq}")]
    if node.kind is NodeKind.DIGEST:
        lines.append("A digest: excerpts picked by code, as no model could write a summary.")
    if node.children:
        lines += ["Children:", *(_line(child) for child in reading.nodes(node.children))]
    if node.sources:
        lines.append(f"Events: {_runs(source.seq for source in node.sources)}")
    lines.append("Next: expand this node, or one seq, for the exact text.")
    return "\n".join(lines)


def _tree(reading: Reading, roots: tuple[Node, ...]) -> list[str]:
    """List the roots, and their children while the list stays short."""
    lines, spare = [], _LISTED_NODES - len(roots)
    for root in roots:
        lines.append(_line(root))
        if (spare := spare - len(root.children)) >= 0:
            lines += [f"  {_line(child)}" for child in reading.nodes(root.children)]
    return lines


def _line(node: Node) -> str:
    return f"{node.id} {node.kind} #{node.first_seq}-#{node.last_seq}: {inert(one_line(node.text, 100))}"


def _runs(seqs: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for seq in seqs:
        if runs and seq - runs[-1][1] in (0, 1):
            runs[-1][1] = seq
        else:
            runs.append([seq, seq])
    names = [f"#{first}" if first == last else f"#{first}-#{last}" for first, last in runs]
    return " ".join(names if len(names) <= _LISTED_RUNS else [*names[: _LISTED_RUNS - 1], "…", names[-1]])
