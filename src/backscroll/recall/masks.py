"""Derived text and previews as they may be shown: with credentials masked, if the session redacts."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from backscroll.errors import NotFound
from backscroll.history.fold import one_line
from backscroll.history.nodes import Node
from backscroll.history.view import Checkpoint
from backscroll.redaction import KnownSecrets, Span, redact, secret_spans
from backscroll.store.events import EventRow
from backscroll.store.session import SessionStore

_PLACES = "secret places"
_CONTEXT_CHARS = 4000  # on each side of an excerpt: enough to recognise a private key
_QUOTE_END = "</said>"


class Mask:
    """For text derived from a session. Use it within one transaction.

    Text from before redaction was on may hold part of a secret, or one without the words that gave it away. No pattern
    finds those, so the secrets of the events of that time are looked for too.
    """

    def __init__(self, store: SessionStore) -> None:
        self._store, self._is_on = store, store.is_redacted

    def text(self, text: str) -> str:
        return self._known.mask(redact(text)) if self._is_on else self._store.masking()(text)

    def node(self, node: Node) -> Node:
        return replace(node, text=self.text(node.text))

    def checkpoint(self, checkpoint: Checkpoint) -> Checkpoint:
        # A password at the end of a quote would run on into the closing tag.
        text = _QUOTE_END.join(map(self.text, checkpoint.text.split(_QUOTE_END)))
        roots = tuple(map(self.node, checkpoint.roots))
        return replace(checkpoint, text=text, summary=self.text(checkpoint.summary), roots=roots)

    @cached_property
    def _known(self) -> KnownSecrets:
        secrets: list[str] = []
        places = self._store.facts.get(_PLACES)  # none, if its text could not be read during the migration
        for seq, spans in _secret_places(self._store) if places is None else places:
            with suppress(NotFound):  # a host's log is gone
                text = self._store.text(self._store.event_row(seq))
                secrets += (text[start:end] for start, end in spans)
        return KnownSecrets(secrets)


def note_secret_places(store: SessionStore) -> None:
    """Record where each secret first stands. The secrets themselves are not copied."""
    store.facts.set(_PLACES, _secret_places(store))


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
    """The checkpoint that has this text, as stored or as masked."""
    if (found := store.graph.with_text(text)) or not store.is_redacted:
        return found
    mask = Mask(store)
    for id in store.graph.checkpoint_ids():
        stored = store.graph.checkpoint(id)
        if stored and len(stored.text) == len(text) and mask.checkpoint(stored).text == text:
            return stored
    return None


def preview(store: SessionStore, row: EventRow, chars: int, start: int = 0) -> str:
    """One line of an event from `start`, masked before it is cut."""
    left = max(0, start - _CONTEXT_CHARS)
    around = store.text(row)[left : start + 4 * chars + _CONTEXT_CHARS]
    return one_line(store.masking()(around)[start - left :], chars)
