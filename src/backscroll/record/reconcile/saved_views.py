"""Knowing the messages of a view of ours for what they stand for."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from backscroll.errors import InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.own_text import ACKNOWLEDGEMENT, STILL_LOADED, bare_checkpoint, is_pins, stray_heading
from backscroll.formats.wire.blocks import result_blocks
from backscroll.history.events import RECALL_TOOL, Content, Entry, Event, Kind, Message, Origin
from backscroll.history.nodes import NodeKind
from backscroll.history.quoting import well_formed
from backscroll.history.view import Checkpoint
from backscroll.masking import checkpoint_shown_as
from backscroll.record.reconcile.recognition import FOLD_MARK, is_filler, is_rendering_of, noted_calls
from backscroll.store.events import State
from backscroll.store.session import SessionStore
from backscroll.view.rules.pairing import NO_RESULT, with_strays_quoted

_POINTER = re.compile(rf"{RECALL_TOOL} expand seq=(\d{{1,10}})\]")
_HEADING_CHARS = 100
_MOST_PARALLEL_RESULTS = 128
_MOST_OF_STEP = 2 * _MOST_PARALLEL_RESULTS  # messages, where each call is one too
_EVENT_TAG = re.compile(r"</?event(?: [^<>]*)?>")


def checkpoint_in(store: SessionStore, message: Message) -> Checkpoint | None:
    """Return the session's checkpoint, current or dropped, if the message is that and nothing else."""
    content = content_of(store, message)
    parts = [part for part in content.parts if not part.text.isspace()]
    if [part.kind for part in parts] != [Kind.CHECKPOINT]:
        found = checkpoint_shown_as(store, content.text) if parts and content.origin is not Origin.TOOL else None
        return found if found and found.seq is None and found.roots[-1].kind is NodeKind.EXTERNAL else None
    return checkpoint_shown_as(store, bare_checkpoint(parts[0].text)) or checkpoint_shown_as(store, content.text)


def shows_pins(store: SessionStore, message: Message) -> bool:
    content = content_of(store, message)
    text = "\n".join(part.labelled() for part in content.parts if part.kind is not Kind.MEDIA)
    return content.origin in (Origin.HOST, Origin.USER) and is_pins(text)


def is_placeholder(store: SessionStore, message: Message) -> bool:
    content = content_of(store, message)
    if not content.parts or not isinstance(store.format, WireFormat):
        return False
    return is_filler(content) or store.format.is_placeholder(message, NO_RESULT)


def original_of(store: SessionStore, message: Message) -> Message:
    """Return the event that a view folded or quoted as this message, or the message itself if there is none."""
    if not isinstance(store.format, WireFormat):
        return message
    for seq in dict.fromkeys(map(int, _POINTER.findall(json.dumps(message)))):
        if row := store.events.get(seq):
            event = store.event(row)
            if is_rendering_of(message, event.message) or _is_quote_of(content_of(store, message), event.content, seq):
                return event.message
            if _quotes_strays_of(message, event):
                return event.message
    for seq in noted_calls(message):  # a result that is otherwise whole points only at its call
        later = map(store.message, store.events.between(seq + 1, seq + _MOST_OF_STEP))
        if result := next((result for result in later if is_rendering_of(message, result)), None):
            return result
    return message


def as_recorded(store: SessionStore, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Leave out the searches that a view repeats, and put back the arguments that it left out."""
    held: deque[Entry] = deque()
    for entry in _without_repeated_searches(store, iter(entries)):
        for seq in noted_calls(entry.message) if isinstance(entry.message, dict) else ():
            if row := store.events.get(seq):
                whole = store.message(row)
                at = next((at for at in reversed(range(len(held))) if is_rendering_of(held[at].message, whole)), None)
                if at is not None:
                    held[at] = replace(held[at], message=whole)
        held.append(entry)
        if len(held) > _MOST_OF_STEP:
            yield held.popleft()
    yield from held


def _without_repeated_searches(store: SessionStore, entries: Iterator[Entry]) -> Iterator[Entry]:
    """Before another session's checkpoint, such searches are messages like any other."""
    for entry in entries:
        turn = [entry]
        if (content := content_of(store, entry.message)).text == STILL_LOADED:
            for later in entries:
                turn.append(later)
                if (content := content_of(store, later.message)).text.endswith(ACKNOWLEDGEMENT):
                    break
            after = list(islice(entries, 3))  # pins and their acknowledgement may come first
            turn = after if any(checkpoint_in(store, one.message) for one in after) else turn + after
        yield from turn
        if content.origin is not Origin.SYSTEM:
            break
    yield from entries


def in_recorded_order(store: SessionStore, entries: Iterable[Entry]) -> list[Entry]:
    """Put each quoted stray result back in its place: a view shows it after the valid results around it."""
    ordered: list[Entry] = []
    for entry in as_recorded(store, entries):
        place = len(ordered)
        if before := _message_before_quote(store, entry.message):
            nearby = range(place, 0, -1)[:_MOST_PARALLEL_RESULTS]
            place = next((at for at in nearby if original_of(store, ordered[at - 1].message) == before), place)
            if place < len(ordered) and shows_pins(store, ordered[place].message):
                place = len(ordered)  # it followed the system prompt, and the pins come between
        ordered.insert(place, entry)
    return ordered


def _message_before_quote(store: SessionStore, message: Message) -> Message | None:
    text = message.get("content") if isinstance(message, dict) else None
    if not isinstance(text, str) or not (pointer := _POINTER.search(text, 0, _HEADING_CHARS)):
        return None
    if not text.startswith(stray_heading(seq := int(pointer[1]))):
        return None
    rows = store.events.between(last=seq, newest_first=True)
    is_retracted = (stray := next(rows, None)) is not None and stray.state == State.RETRACTED
    return next((store.message(row) for row in rows if is_retracted or row.state != State.RETRACTED), None)


def content_of(store: SessionStore, message: Message) -> Content:
    try:
        return store.format.read(message) if isinstance(message, dict) else Content(Origin.HOST, ())
    except (InvalidInput, TypeError, ValueError, RecursionError):  # adding it will say which message is wrong
        return Content(Origin.HOST, ())


def _quotes_strays_of(message: Message, event: Event) -> bool:
    """Whether it is the event with some of its results kept, and the others quoted."""
    kept, strays = result_blocks(message), []
    for index, block in enumerate(result_blocks(event.message)):
        if kept and is_rendering_of(kept[0], block):
            del kept[0]
        else:
            strays.append(index)
    return bool(strays) and is_rendering_of(message, with_strays_quoted(event, strays))


def _is_quote_of(quote: Content, whole: Content, seq: int) -> bool:
    heading, text = stray_heading(seq), quote.text
    if quote.origin is not Origin.HOST or not text.startswith(heading):
        return False
    shown = _EVENT_TAG.sub("", text.removeprefix(heading)).replace("&lt;", "<")
    exact = well_formed(whole.text).replace("&lt;", "<")
    mark = FOLD_MARK.search(shown)
    return shown == exact or (mark is not None and exact.startswith(shown[: mark.start()]))
