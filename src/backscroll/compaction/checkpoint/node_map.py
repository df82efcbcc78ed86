"""The roots of the DAG, to expand from."""

from collections.abc import Sequence

from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.history.nodes import Node


def write(roots: Sequence[Node], room: int, say: Phrases) -> str:
    items = [Item(at, f"{root.id} {root.kind} #{root.first_seq}-#{root.last_seq}") for at, root in enumerate(roots)]
    return section("map", say.map, items, room, say)
