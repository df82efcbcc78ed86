"""What goes into the search index, with the text of PDFs."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Self

from backscroll.errors import NotFound, StoreError
from backscroll.history.events import RECALL_TOOL, Content, Kind, Origin, Part, Passage
from backscroll.history.media import pdf_text
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.quoting import well_formed
from backscroll.masking import Mask
from backscroll.recall import terms
from backscroll.recall.escapes import meant
from backscroll.store.events import EventRow, State
from backscroll.store.session import SessionStore
from backscroll.store.state import IS_UNREAD

_OPEN_CALLS = 256
_PDF_SECONDS = 3.0  # of processor time, for all of one message's PDFs


class Indexer:
    """Reads events in order, because most formats name a result's tool only in its call."""

    def __init__(self, store: SessionStore) -> None:
        self._mask = Mask(store)
        self._tools: dict[str, str] = {}

    @classmethod
    def resumed(cls, store: SessionStore) -> Self:
        indexer = cls(store)
        newest = list(islice(store.events.between(newest_first=True), 64))
        for row in reversed(newest):
            if row.tools and row.origin == Origin.ASSISTANT:
                indexer.tools_of(store.event(row).content)
        return indexer

    def tools_of(self, content: Content) -> str:
        """The names of the tools that the next event calls or answers."""
        self._tools.update((part.call_id, part.tool) for part in content.parts if part.kind is Kind.CALL)
        tools = [self._tool(part)[:100] for part in content.parts]
        while len(self._tools) > max(_OPEN_CALLS, len(tools)):
            del self._tools[next(iter(self._tools))]
        return well_formed(" ".join(dict.fromkeys(filter(None, tools))))

    def documents_in(self, content: Content) -> str:
        """Read the text of the next event's PDFs, less those that recall gave back. It follows the event's own text."""
        texts, is_recalled, deadline = [], False, 0.0
        for part in content.parts if content.origin is not Origin.ASSISTANT else ():
            if part.kind is Kind.RESULT:
                is_recalled = self._tool(part).endswith(RECALL_TOOL)
            elif part.kind is Kind.MEDIA and part.media.is_pdf and not is_recalled:
                deadline = deadline or time.thread_time() + _PDF_SECONDS
                texts.append(f"\n[text of {part.text}]\n{pdf_text(part.media.data, deadline)}")
        return well_formed("".join(texts))

    def terms_of(self, content: Content, documents: str = "") -> str:
        """Cut an event into terms, leaving out recall's own traffic, which would otherwise find itself."""
        own = (p.text for p in content.parts if p.kind is not Kind.MEDIA and not self._tool(p).endswith(RECALL_TOOL))
        return self._cut("\n".join(own) + documents)

    def terms_of_node(self, node: Node) -> str:
        return "" if node.kind is NodeKind.DIGEST else self._cut(node.text)  # excerpts would hide their originals

    def _tool(self, part: Part) -> str:
        return part.tool or (self._tools.get(part.call_id, "") if part.kind is Kind.RESULT else "")

    def _cut(self, text: str) -> str:
        return terms.cut(self._mask.decoded(text, meant))


def keep_beside(
    store: SessionStore, seq: int, content: Content, documents: str, *, is_spilt: bool = False
) -> tuple[Passage, ...]:
    """Store the text that an event's message lacks, and return all of the event's passages."""
    if content.origin is Origin.TOOL and documents:
        store.events.add_spill(seq, whole := content.text + documents)
        return (Passage(Origin.TOOL, 0, whole),)
    if documents or (is_spilt and content.origin is Origin.TOOL):
        store.events.add_spill(seq, documents or content.text)
    return content.followed_by(documents)


def is_indexed(row: EventRow) -> bool:
    return not row.is_dropped and row.state != State.CHECKPOINT and row.original is None


def entries_of(store: SessionStore) -> Iterator[tuple[int, str]]:
    """All that the index should hold for a session: seqs or node numbers, with their terms."""
    indexer = Indexer(store)
    for row in store.events.between():
        with suppress(NotFound, StoreError):  # a host's log is gone, or the event is damaged
            content = store.event(row).content
            indexer.tools_of(content)
            if (spill := store.events.spill(row.seq) or "") and row.origin == Origin.TOOL:
                content, spill = content._replace(parts=(content.parts[0]._replace(text=spill),)), ""
            yield row.seq, indexer.terms_of(content, spill) if is_indexed(row) else ""
    with suppress(StoreError):  # a damaged summary must not keep a database from being migrated
        for number, node in store.graph.nodes():
            yield number, indexer.terms_of_node(node)


def index_again(store: SessionStore, seqs: set[int]) -> None:
    """Index events that are no longer retracted, since an index rebuilt meanwhile left them out."""
    if missing := seqs - store.index.numbers():
        for number, cut in entries_of(store):
            if number in missing:
                store.index.add(number, cut)


def index_session(store: SessionStore) -> None:
    if store.is_log_gone:
        store.put(IS_UNREAD, True)
    for number, cut in entries_of(store):
        store.index.add(number, cut)
