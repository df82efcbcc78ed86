"""One session's record, with its view kept in memory."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from backscroll.compaction.clearing import Batch
from backscroll.compaction.draft import Draft, Report
from backscroll.errors import CompactionError, Failure, InvalidInput, NotFound
from backscroll.formats.base import FileEntry, LogEntry, hash_of
from backscroll.formats.encoding import encode_message, message_hash
from backscroll.history.events import Entry, Event, Message, Origin
from backscroll.history.times import plausible
from backscroll.history.tokens import estimate_content
from backscroll.history.view import View
from backscroll.limits import SEQ_LIMIT
from backscroll.masking import Mask
from backscroll.record import checkpoints
from backscroll.record.indexing import Indexer, index_again, is_indexed, keep_beside
from backscroll.record.labels import Labeller
from backscroll.store.clearings import ClearingRow
from backscroll.store.events import EventRow, State, origins_in
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow
from backscroll.store.state import StateKey
from backscroll.view.stubbing import stubbed

# The histories that `sync` has left, each as runs of seqs. Any other retraction forgets them.
LEFT_BRANCHES: StateKey[list[list[list[int]]]] = StateKey("left branches", list[list[list[int]]], [])
_UNDONE = StateKey("undone", bool, False)
_KEPT_IN_MEMORY = 2000  # a longer batch is an import, whose view may never be asked for


class Record:
    def __init__(self, store: SessionStore) -> None:
        self.store = store
        self._view: View | None = None
        self._read_before: Sequence[Event] = ()  # of a view that another writer has since changed
        self._revision = -1
        self.next_seq = 0
        self._has_title = False
        self._indexer: Indexer | None = None

    def view(self) -> View:
        with self.store.reading():
            self._refresh()
            if self._view is None:
                self._view, self._read_before = self._masked(self.store.view(self._read_before)), ()
            return self._view

    def add(self, entries: Iterable[Entry], *, first_index: int = 0) -> list[int]:
        seqs: list[int] = []
        appended: list[Event] = []
        with self._changing():
            labeller = Labeller(self.store, has_title=self._has_title)
            is_opening = not (self._view and self._view.live)
            for entry in entries:
                try:
                    event, encoded = self._event(entry)
                except InvalidInput as error:
                    raise InvalidInput(f"message {first_index + len(seqs)}: {error}") from None
                is_opening = is_opening and event.origin is Origin.SYSTEM
                if is_opening and not seqs:  # asked only now, since on a server it is a round trip
                    is_opening = not self.store.events.has_history()
                is_edit = entry.replaces or (isinstance(entry, LogEntry) and entry.edits)
                if is_edit or entry.summary is not None or is_opening or len(seqs) > _KEPT_IN_MEMORY:
                    self._view = None
                self._put(entry, event, encoded, State.PINNED if is_opening else State.LIVE)
                seqs.append(event.seq)
                labeller.note(event)
                if self._view:
                    appended.append(event)
            labeller.save()
            if self._view:
                self._view = self._view.extended(appended)
        return seqs

    def retract(self, from_seq: int) -> None:
        with self._changing():
            self.store.put(LEFT_BRANCHES, [])
            later, pinned = self.store.later_prompt(), self.store.events.pinned()
            self.store.clearings.drop_from(from_seq)
            self.store.events.retract(from_seq, self.store.graph.drop_from(from_seq))
            self._view = self._indexer = None
        if later is not None and not self.store.events.has_history():  # the prompt can be events again
            self.set_later_prompt(None)
            self.retract(0)
            if from_seq > (pinned[-1].seq if pinned else 0):
                self.add(Entry(event.message) for event in later)

    def drop(self, from_seq: int) -> None:
        """Retract at the owner's word, which holds for the earlier conversations too."""
        with self._changing():
            self.retract(from_seq)
            self.store.events.drop_earlier(from_seq)

    def set_later_prompt(self, messages: Sequence[Message] | None) -> None:
        """Show these messages in place of the first system prompt, or with None show that again."""
        stored = None if messages is None else [self._prompt_row(*numbered) for numbered in enumerate(messages)]
        if stored != self.store.later_prompt_rows:
            with self._changing():
                self.store.later_prompt_rows = stored
                self._view = self._view and replace(self._view, pinned=tuple(self.store.system_prompt()))

    def adopt(self, summary: str, last_seq: int) -> None:
        """Make another compactor's summary the checkpoint, unless the present one reaches as far."""
        with self._changing():
            checkpoints.adopt_summary(self.store, summary, last_seq)
            self._view = None

    def reinstate(self, pinned: Sequence[int], live: Sequence[int]) -> None:
        """Return retracted events to the view. They must all be newer than the events that stand."""
        with self._changing():
            self.store.events.leave_view(pinned, State.PINNED)
            self.store.events.leave_view(live, State.LIVE)
            index_again(self.store, {*pinned, *live})
            self._view = self._indexer = None

    def reinstate_checkpoint(self, seq: int, entry: Entry) -> None:
        """Like `reinstate`, for the event that holds a host's checkpoint."""
        with self._changing():
            if checkpoints.adopt(self.store, entry, self.store.event(self.store.event_row(seq))):
                self.store.events.leave_view([seq], State.CHECKPOINT)
                self._view = None
            else:
                self.reinstate([], [seq])

    def commit(self, draft: Draft) -> None:
        """Compare and swap: only if the span is still what was summarised."""
        with self._changing():
            view = self.view()
            if not draft.applies_to(view):
                raise CompactionError(Failure.STALE, "the session changed while it was being summarised")
            self._view = View.of(view.pinned, checkpoints.save(self.store, draft), view.live[len(draft.span) :])
            self.store.put(_UNDONE, False)

    def reuse(self, key: bytes, fields: dict[str, Any], span: Sequence[int]) -> bool:
        """Commit a checkpoint that was written for the same history, in this session or another."""
        with self._changing():
            self._view = None
            return checkpoints.reuse(self.store, key, fields, span)

    def clear(self, batch: Batch, size: Callable[[View], int]) -> Report | None:
        """Compare and swap: only if the view still begins as it did when the batch was chosen.

        `size` weighs a view as it is written.
        """
        with self._changing():
            view = self.view()
            if not batch.applies_to(view):
                return None
            events = stubbed(batch, self.store.format, Mask(self.store).quoted)
            by_seq = {event.seq: event for event in events}
            self._view = View.of(view.pinned, view.checkpoint, [by_seq.get(event.seq, event) for event in view.live])
            after, saved = size(self._view), view.tokens - self._view.tokens
            report = Report(tokens_before=after + saved, tokens_after=after, events=len(events), cleared=True)
            self.store.clearings.add(view.checkpoint_id, batch.answered_at, asdict(report), events)
            self.store.put(_UNDONE, False)
            return report

    def undo(self) -> ClearingRow | None:
        """Drop the newest checkpoint or batch of stubs, and return to the view what it took. Returns such a batch."""
        with self._changing():
            store = self.store
            if store.row().log is not None:
                host = store.format.host
                raise InvalidInput(f"{host} owns this session's view and has no undo; fork from before the compaction")
            newest, clearings = store.graph.current(), reversed(store.clearings.history())
            if batch := next((row for row in clearings if row.checkpoint >= (newest.id if newest else 0)), None):
                store.clearings.drop(batch.id)
            elif newest:
                store.graph.reject(newest.id)
                store.events.uncover(newest.id)
            else:
                raise NotFound(f"session {store.name!r} has no compaction to undo")
            self._view = None
            store.put(_UNDONE, True)
            return batch

    @property
    def was_undone(self) -> bool:
        """Whether an undo came after the last compaction."""
        return self.store.get(_UNDONE)

    def reopen(self, row: SessionRow) -> None:
        """Go on with the session that has the name of this one, which was forgotten."""
        self.store.point_at(row)
        self._invalidate_view()

    def _prompt_row(self, at: int, message: Message) -> list[Any]:
        try:
            encode_message(message)
            return [message, estimate_content(self.store.format.read(message)), message_hash(message).hex()]
        except InvalidInput as error:
            raise InvalidInput(f"message {at}: {error}") from None

    def _masked(self, view: View) -> View:
        """The checkpoint may be older than the session's redaction."""
        return replace(view, checkpoint=view.checkpoint and Mask(self.store).checkpoint(view.checkpoint))

    def _event(self, entry: Entry) -> tuple[Event, bytes]:
        message, format = entry.message, self.store.format
        if isinstance(entry, FileEntry):  # it was checked as it was read, and may have any role
            encoded, content = entry.encoded, entry.content if entry.format is format else format.read(message)
        else:
            encoded = encode_message(message)
            message = json.loads(encoded) if self._view else message  # the caller may change theirs later
            format.check_role(message)
            content = format.read(message)
        seq = self.next_seq if entry.seq is None else entry.seq
        if not self.next_seq <= seq < SEQ_LIMIT:
            raise InvalidInput(f"seq {seq} is out of order, or belongs to another log; choose another session")
        self.next_seq = seq + 1
        event = Event(seq, message, content, estimate_content(content), hash_of(entry), time=plausible(entry.time))
        return event, encoded

    def _put(self, entry: Entry, event: Event, encoded: bytes, state: State) -> None:
        position, original = event.seq, entry.original
        if entry.summary is not None and checkpoints.adopt(self.store, entry, event):
            state = State.CHECKPOINT
        elif entry.replaces and (replaced := self._stretch(*entry.replaces)):
            self.store.events.leave_view([row.seq for row in replaced], State.REPLACED)
            position, state = replaced[0].position, State(replaced[0].state)
        elif isinstance(entry, LogEntry) and entry.edits:
            state = State.REPLACED  # unless it takes a place in the view
            if edited := next((row for row in self.store.events.in_view() if row.hash == entry.edits), None):
                self.store.events.leave_view([edited.seq], State.REPLACED)
                position, original, state = edited.position, edited.seq, state if entry.omits else State(edited.state)
        content = event.content
        if whole := entry.whole or (entry.original is None and self.store.format.unspilled(content)):
            content = whole
        self._indexer = self._indexer or Indexer.resumed(self.store)
        tools = self._indexer.tools_of(content)
        documents = self._indexer.documents_in(content)
        passages = keep_beside(self.store, event.seq, content, documents, is_spilt=bool(whole))
        chars = sum(len(passage.text) for passage in passages)
        row = EventRow(
            event.seq, position, state, event.origin, tools, event.tokens, chars, event.hash,
            original, entry.frame, origins=origins_in(passages), time=event.time,
        )  # fmt: skip
        if is_indexed(row):
            self.store.index.add(event.seq, self._indexer.terms_of(content, documents))
        self.store.events.add(row, encoded if entry.frame is None else None)

    def _stretch(self, first: int, last: int) -> Sequence[EventRow]:
        rows = self.store.events.in_view()
        seqs = [row.seq for row in rows]
        return rows[seqs.index(first) : seqs.index(last) + 1] if first in seqs and last in seqs else []

    def _refresh(self) -> None:
        """Forget what is in memory if another handle or process has written."""
        row = self.store.row()
        self._has_title = row.title is not None
        if row.revision != self._revision:
            self._read_before = self._view.live if self._view else self._read_before
            self._view = self._indexer = None
            self._revision, self.next_seq = row.revision, row.next_seq

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self.store.writing():
            self._refresh()
            self.store.on_rollback(self._invalidate_view)
            yield
            self.store.advance(self.next_seq)
            self._revision += 1

    def _invalidate_view(self) -> None:
        self._revision = -1
