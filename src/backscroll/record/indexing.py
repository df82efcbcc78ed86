"""What goes into the search index."""

from itertools import islice
from typing import Self

from backscroll.history.events import RECALL_TOOL, Content, Kind
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.quoting import well_formed
from backscroll.recall import terms
from backscroll.recall.search import searchable_text
from backscroll.store.session import SessionStore

_OPEN_CALLS = 256


class Indexer:
    """Reads events in order, because most formats name a result's tool only in its call."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._tools: dict[str, str] = {}

    @classmethod
    def resumed(cls, store: SessionStore) -> Self:
        indexer = cls(store)
        newest = list(islice(store.events.between(newest_first=True), 64))
        for row in reversed(newest):
            if row.tools and row.origin == "assistant":
                indexer._note_calls(store.event(row).content)
        return indexer

    def add(self, seq: int, content: Content, *, is_indexed: bool = True) -> str:
        """Returns the names of the tools that the event calls or answers."""
        self._note_calls(content)
        used = [part for part in content.parts if part.kind in (Kind.CALL, Kind.RESULT)]
        tools = [(part.call_id, part.tool or self._tools.get(part.call_id, "")) for part in used]
        if is_indexed:
            recalls = {call for call, tool in tools if call and tool.endswith(RECALL_TOOL)}
            self._store.index.add(seq, terms.cut(searchable_text(content, recalls)))
        return well_formed(" ".join(dict.fromkeys(tool[:100] for _, tool in tools if tool)))

    def _note_calls(self, content: Content) -> None:
        for part in content.parts:
            if part.kind is Kind.CALL:
                self._tools[part.call_id] = part.tool
        while len(self._tools) > _OPEN_CALLS:
            del self._tools[next(iter(self._tools))]


def index_node(store: SessionStore, number: int, node: Node) -> None:
    if node.kind is not NodeKind.DIGEST:  # its excerpts would only hide their originals
        store.index.add(number, terms.cut(node.text))
