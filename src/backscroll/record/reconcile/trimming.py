"""Following an app that drops its oldest messages, or puts a summary of its own in their place."""

from collections.abc import Sequence

from backscroll.history.events import Content, Kind, Message
from backscroll.record.reconcile.alignment import OPENING, Alignment, Start
from backscroll.record.reconcile.saved_views import content_of
from backscroll.record.record import Record
from backscroll.store.events import Standing
from backscroll.store.session import SessionStore

_WINDOW = "window"  # a fact: the last seq that the app's last list left out, and the hashes of that list's lead
_SUMMARY_OPENINGS = (
    "Here is a summary of the conversation to date",  # LangChain
    "You are in the middle of a conversation that has been summarized",  # deepagents
    "This session is being continued from a previous conversation",  # Claude's agent SDK
)


def find_start(
    store: SessionStore, history: Standing, given: Sequence[Message], hashes: Sequence[bytes], after_first: int | None
) -> Start | None:
    """Where the messages take up the history, if they leave out its start. Remembered, for the next list."""
    seqs, window = [seq for seq, _ in history], store.facts.get(_WINDOW)
    last_dropped, last_lead = window if window and window[0] in seqs else (None, [])
    opening = [content_of(store, message) for message in given[:OPENING]]
    start = Alignment(
        history=[hash for _, hash in history],
        given=hashes,
        chars=[len(content.text) for content in opening],
        after_first=after_first,
        shown_from=0 if last_dropped is None else seqs.index(last_dropped) + 1,
        last_lead=[bytes.fromhex(hash) for hash in last_lead],
        marked=[content.text.lstrip().startswith(_SUMMARY_OPENINGS) for content in opening],
    ).start()
    if start and start.is_summary:
        if not all(map(_is_prose, opening[: start.lead])):
            start = None
        elif opening[start.lead - 1].text in store.text(store.event_row(seqs[start.at - 1])):
            start = start._replace(is_summary=False)  # the trim went through a message
    now = [seqs[start.at - 1], [hash.hex() for hash in hashes[: start.lead]]] if start and start.at else None
    if now != window:
        store.facts.set(_WINDOW, now)
    return start


def adopt_lead(record: Record, lead: Sequence[Message], last_seq: int) -> None:
    record.adopt("\n\n".join(content_of(record.store, message).text for message in lead), last_seq)


def _is_prose(content: Content) -> bool:
    return bool(content.text.strip()) and not any(part.kind in (Kind.CALL, Kind.RESULT) for part in content.parts)
