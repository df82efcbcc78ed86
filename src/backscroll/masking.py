"""Decides what is masked of a session, and for whom. `backscroll.redaction` knows what a credential looks like.

Code that shows a session is handed a `Reading`. Code that writes text into a view, a title or the index uses a `Mask`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.plan import Plan
from backscroll.errors import NotFound
from backscroll.history.events import Event, Passage
from backscroll.history.fold import one_line
from backscroll.history.nodes import Node
from backscroll.history.view import Checkpoint
from backscroll.redaction import KnownSecrets, Span, mask_shapes, redact, secret_spans
from backscroll.store.events import EventRow
from backscroll.store.session import SessionStore
from backscroll.store.state import REDACT, StateKey

# The seq and the spans at which each secret first occurs.
_PLACES: StateKey[list[tuple[int, list[Span]]] | None] = StateKey("secret places", list[tuple[int, list[Span]]], None)
_CONTEXT_CHARS = 4000  # on each side of an excerpt: enough to recognise a private key
_QUOTE_END = "</said>"


class Reader(NamedTuple):
    """Who reads a session, and how. The default is the session's own agent or user, searching by words."""

    semantic_model: str | None = None  # with one, searches go by meaning too
    is_foreign: bool = False  # it reads on behalf of another session
    redact: bool | None = None  # its own setting, which counts only where the session has none


OWN_READER = Reader()
NEW_PARTY = Reader(is_foreign=True)


class Mask:
    """Hides what a reader must not see of a session. `quoted` is for events' text, and `text` for what is made of it.

    Text from before redaction was on may hold part of a secret, or one without the words that gave it away. No pattern
    finds those, so `text` also looks for the secrets of the events of that time, and needs a transaction.
    """

    def __init__(self, store: SessionStore, reader: Reader = OWN_READER) -> None:
        setting = store.get(REDACT)
        hides_shapes = setting is None and reader.is_foreign and reader.redact is not False
        self._store, self._is_on = store, bool(setting)
        self.quoted: Callable[[str], str] = redact if setting else mask_shapes if hides_shapes else str

    def text(self, text: str) -> str:
        return self._known.mask(redact(text)) if self._is_on else self.quoted(text)

    def decoded(self, text: str, decode: Callable[[str], str]) -> str:
        """Mask a text both before and after it is decoded, since an escape may hide a secret."""
        masked = self.quoted(text)
        return masked if (plain := decode(masked)) == masked else self.quoted(plain)

    def events(self, events: Iterable[Event]) -> Iterable[Event]:
        return (masked_events([event])[0] for event in events) if self._is_on else events

    def notes(self, notes: Notes) -> Notes:
        return _masked_notes(notes, self.text) if self._is_on else notes

    def marks(self, node: Node) -> Node:
        """Mask the sentences that a node marks as rules. It may have been written before redaction was on."""
        return replace(node, marks=tuple(mark._replace(sentence=self.quoted(mark.sentence)) for mark in node.marks))

    def node(self, node: Node) -> Node:
        return node if self.quoted is str else replace(self.marks(node), text=self.text(node.text))

    def checkpoint(self, checkpoint: Checkpoint) -> Checkpoint:
        # A password at the end of a quote would run on into the closing tag.
        text = _QUOTE_END.join(map(self.text, checkpoint.text.split(_QUOTE_END)))
        roots = tuple(map(self.node, checkpoint.roots))
        return replace(checkpoint, text=text, summary=self.text(checkpoint.summary), roots=roots)

    @cached_property
    def _known(self) -> KnownSecrets:
        secrets: list[str] = []
        places = self._store.get(_PLACES)  # none, if its text could not be read during the migration
        for seq, spans in _secret_places(self._store) if places is None else places:
            with suppress(NotFound):  # a host's log is gone
                text = self._store.text(self._store.event_row(seq))
                secrets += (text[start:end] for start, end in spans)
        return KnownSecrets(secrets)


class Reading:
    """A session's text as one reader may see it. Use it within one transaction, and take only rows from `store`."""

    def __init__(self, store: SessionStore, reader: Reader = OWN_READER) -> None:
        self.store, self.reader = store, reader

    @property
    def title(self) -> str | None:
        title = self.store.row().title
        return title and self._mask.quoted(title)

    def passages(self, rows: Sequence[EventRow], *, chars: int | None = None) -> Iterator[list[Passage]]:
        """Read each event's passages, or the first `chars` of each. They are masked before they are cut."""
        end = chars and chars + 2 * _CONTEXT_CHARS
        for passages in self.store.passages(rows):
            yield [passage._replace(text=self._mask.quoted(passage.text[:end])[:chars]) for passage in passages]

    def passages_of(self, row: EventRow) -> list[Passage]:
        return [passage._replace(text=self._mask.quoted(passage.text)) for passage in self.store.passages_of(row)]

    def passages_that(self, test: Callable[[str], bool], rows: Sequence[EventRow]) -> Iterator[list[Passage]]:
        """Read each event's passages whose text passes a test. Masking is slow, so the exact text is tried first."""
        for passages in self.store.passages(rows):
            masked = (one._replace(text=self._mask.quoted(one.text)) for one in passages if test(one.text))
            yield [passage for passage in masked if test(passage.text)]

    def whole_text(self, passages: Iterable[Passage]) -> str:
        """Join an event's exact passages for `expand`, where only another session's reader gets them masked."""
        text = "".join(passage.text for passage in passages)
        return self._mask.quoted(text) if self.reader.is_foreign else text

    def preview(self, row: EventRow, chars: int, start: int = 0) -> str:
        """Make one line of an event's text from `start`. It is masked before it is cut."""
        left = max(0, start - _CONTEXT_CHARS)
        around = self.store.text(row)[left : start + 4 * chars + _CONTEXT_CHARS]
        return one_line(self._mask.quoted(around)[start - left :], chars)

    def events(self, rows: Sequence[EventRow]) -> Iterable[Event]:
        return self._mask.events(map(self.store.event, rows))

    def derived(self, text: str) -> str:
        """Show text that a view holds in the place of events, such as a stub or a pin."""
        return self._mask.text(text)

    def node(self, name: str) -> Node:
        return self._mask.node(self.store.node(name))

    def nodes(self, names: Sequence[str]) -> list[Node]:
        return [self._mask.node(node) for node in self.store.nodes(names)]

    def numbered_nodes(self, numbers: Iterable[int]) -> dict[int, Node]:
        return {number: self._mask.node(node) for number, node in self.store.graph.numbered(numbers).items()}

    def checkpoint(self, id: int) -> Checkpoint | None:
        checkpoint = self.store.graph.checkpoint(id)
        return checkpoint and self._mask.checkpoint(checkpoint)

    @cached_property
    def current(self) -> Checkpoint | None:
        checkpoint = self.store.graph.current()
        return checkpoint and self._mask.checkpoint(checkpoint)

    @cached_property
    def _mask(self) -> Mask:
        return Mask(self.store, self.reader)


def note_secret_places(store: SessionStore) -> None:
    """Record where each secret first occurs. The secrets themselves are not copied."""
    store.put(_PLACES, _secret_places(store))


def _secret_places(store: SessionStore) -> list[tuple[int, list[Span]]]:
    places = []
    seen: set[str] = set()
    for row in store.events.between():
        with suppress(NotFound):
            text = store.text(row)
            found = {text[start:end]: (start, end) for start, end in secret_spans(text)}
            if spans := [span for secret, span in found.items() if secret not in seen]:
                places.append((row.seq, spans))
            seen.update(found)
    return places


def checkpoint_shown_as(store: SessionStore, text: str) -> Checkpoint | None:
    """Find the checkpoint that has this text, as stored or as masked."""
    if (found := store.graph.with_text(text)) or not store.is_redacted:
        return found
    mask = Mask(store)
    for id in store.graph.checkpoint_ids():
        stored = store.graph.checkpoint(id)
        if stored and len(stored.text) == len(text) and mask.checkpoint(stored).text == text:
            return stored
    return None


def masked_events(events: Sequence[Event], mask: Callable[[str], str] = redact) -> tuple[Event, ...]:
    """Mask whole events. This must come before any folding or splitting, since half a key is no longer recognised."""
    return tuple(
        replace(
            event,
            content=event.content._replace(parts=tuple(part._replace(text=mask(part.text)) for part in event.parts)),
        )
        for event in events
    )


def masked_plan(plan: Plan) -> Plan:
    """Mask a plan's span, and its old checkpoint, which may be a host's or older than the redaction."""
    view = plan.view
    if old := view.checkpoint:
        roots = tuple(replace(root, text=redact(root.text)) for root in old.roots)
        view = replace(view, checkpoint=replace(old, roots=roots, summary=redact(old.summary)))
    return replace(plan, view=view, span=masked_events(plan.span))


def _masked_notes(notes: Notes, mask: Callable[[str], str]) -> Notes:
    return replace(
        notes,
        quotes=[quote._replace(text=mask(quote.text), question=mask(quote.question)) for quote in notes.quotes],
        asked=mask(notes.asked),
        attached=notes.attached.masked(mask),
        deeds=[deed._replace(subject=mask(deed.subject), outcome=mask(deed.outcome)) for deed in notes.deeds],
        names={name: score for name, score in notes.names.items() if mask(name) == name},
        state=notes.state._replace(values=tuple(value._replace(name=mask(value.name)) for value in notes.state.values)),
    )
