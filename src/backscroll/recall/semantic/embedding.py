"""Giving events their vectors, a batch at a time. No transaction is open while the model runs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from backscroll.errors import NotFound, StoreError
from backscroll.history.events import RECALL_TOOL, Passage
from backscroll.history.tokens import estimate
from backscroll.masking import Mask
from backscroll.store.events import EventRow, State
from backscroll.store.session import SessionStore
from backscroll.store.vectors import Piece

if TYPE_CHECKING:
    from backscroll.recall.semantic.encoders import Encoder

_BATCH_EVENTS, _BATCH_CHARS = 500, 200_000
_PIECE_TOKENS = 120
_MOST_PIECES = 64  # of one passage; a longer one gets longer pieces
_BREAKS = ("\n", "。", ". ", " ")


def events_left(store: SessionStore, encoder: "Encoder") -> int:
    """How many seqs are not embedded yet."""
    with store.reading():
        done = store.vectors.set_of(encoder.id)
        return max(0, store.row().next_seq - (done.next_seq if done else 0))


def embed(store: SessionStore, encoder: "Encoder", should_stop: Callable[[], bool] = lambda: False) -> Iterator[int]:
    """Embed until the session has no event left, or `should_stop`. Yields how many seqs each batch covered."""
    while not should_stop() and events_left(store, encoder):
        yield _embed_batch(store, encoder, should_stop)


def _embed_batch(store: SessionStore, encoder: "Encoder", should_stop: Callable[[], bool]) -> int:
    with store.writing():
        store.vectors.begin(encoder.id)
    with store.reading():  # together: redaction erases the set, which then takes nothing that was read before
        if (vector_set := store.vectors.set_of(encoder.id)) is None:
            return 0
        store.check_log()
        store.forget_frame()
        batch, next_seq = _read_batch(store, vector_set.next_seq)
        shown = Mask(store).quoted
    pieces: list[Piece] = []
    for seq, passages in batch.items():
        if should_stop():
            next_seq = seq
            break
        for passage in passages:
            for start, text in pieces_of(shown(passage.text)):
                if vector := encoder.encode(text):
                    pieces.append(Piece(seq, passage.origin.value, passage.offset + start, vector))
    with store.writing():
        store.vectors.add(vector_set, pieces, next_seq)
    return next_seq - vector_set.next_seq


def _read_batch(store: SessionStore, first_seq: int) -> tuple[dict[int, tuple[Passage, ...]], int]:
    """A batch, and the seq at which the next one starts. Retracted events are in it, since they may come back."""
    batch: dict[int, tuple[Passage, ...]] = {}
    chars = 0
    for row in store.events.between(first_seq):
        if len(batch) == _BATCH_EVENTS or chars > _BATCH_CHARS:
            return batch, row.seq
        if _is_embedded(row):
            chars += row.chars
            with suppress(NotFound, StoreError):  # one damaged event must not hold up the rest
                batch[row.seq] = store.passages_of(row)
    return batch, store.row().next_seq


def _is_embedded(row: EventRow) -> bool:
    is_recall = bool(row.tools) and all(tool.endswith(RECALL_TOOL) for tool in row.tools.split())
    return row.state != State.CHECKPOINT and row.original is None and not is_recall


def pieces_of(text: str) -> Iterator[tuple[int, str]]:
    """Stretches of about a paragraph, each with its offset. One vector for a long text would blur its subjects."""
    start = 0
    size = len(text) // min(max(1, round(estimate(text) / _PIECE_TOKENS)), _MOST_PIECES) + 1
    while start < len(text):
        end = len(text)
        if end - start > size * 3 // 2:
            cuts = (text.rfind(mark, start + size * 3 // 4, start + size * 5 // 4) for mark in _BREAKS)
            end = next((at + 1 for at in cuts if at >= 0), start + size)
        if text[start:end].strip():
            yield start, text[start:end]
        start = end
