"""The DAG, or one node of it, as text for a model or a person."""

from collections.abc import Iterable

from backscroll.history.fold import one_line
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.quoting import inert, tagged
from backscroll.recall.masks import Mask
from backscroll.store.events import State
from backscroll.store.session import SessionStore

_LISTED_NODES = 24
_LISTED_RUNS = 40


def describe(store: SessionStore, node: str | None = None) -> str:
    mask = Mask(store)
    return _session(store, mask) if node is None else _node(store, mask, mask.node(store.node(node)))


def _session(store: SessionStore, mask: Mask) -> str:
    live = [row for row in store.events.in_view() if row.state == State.LIVE]
    tail = f"{len(live)} events, {_runs(row.seq for row in live)}" if live else "empty"
    lines = [f"Seqs end at #{store.row().next_seq - 1}. Live tail: {tail}."]
    if earlier := store.events.earlier():
        lines.append(f"Earlier conversations, which search still finds: {_runs(row.seq for row in earlier)}.")
    if checkpoint := store.graph.current():
        lines += ["Compacted history, oldest first:", *_tree(store, mask, checkpoint.roots)]
        lines.append("Next: describe a node for its summary, or expand one for the exact text.")
    else:
        lines.append("Nothing has been compacted.")
    return "\n".join(lines)


def _node(store: SessionStore, mask: Mask, node: Node) -> str:
    lines = [tagged("node", f"\n{node.text}\n", id=node.id, kind=node.kind, seqs=f"{node.first_seq}-{node.last_seq}")]
    if node.kind is NodeKind.DIGEST:
        lines.append("A digest: excerpts picked by code, as no model could write a summary.")
    if node.children:
        lines += ["Children:", *(_line(mask, child) for child in store.nodes(node.children))]
    if node.sources:
        lines.append(f"Events: {_runs(source.seq for source in node.sources)}")
    lines.append("Next: expand this node, or one seq, for the exact text.")
    return "\n".join(lines)


def _tree(store: SessionStore, mask: Mask, roots: tuple[Node, ...]) -> list[str]:
    """The roots, and their children while the list stays short."""
    lines, spare = [], _LISTED_NODES - len(roots)
    for root in roots:
        lines.append(_line(mask, root))
        if (spare := spare - len(root.children)) >= 0:
            lines += [f"  {_line(mask, child)}" for child in store.nodes(root.children)]
    return lines


def _line(mask: Mask, node: Node) -> str:
    return f"{node.id} {node.kind} #{node.first_seq}-#{node.last_seq}: {inert(one_line(mask.text(node.text), 100))}"


def _runs(seqs: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for seq in seqs:
        if runs and seq - runs[-1][1] in (0, 1):
            runs[-1][1] = seq
        else:
            runs.append([seq, seq])
    names = [f"#{first}" if first == last else f"#{first}-#{last}" for first, last in runs]
    return " ".join(names if len(names) <= _LISTED_RUNS else [*names[: _LISTED_RUNS - 1], "…", names[-1]])
