"""Writing a view as the messages of a valid request."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from backscroll.compaction.clearing import LONG_TEXT
from backscroll.formats.base import Format, WireFormat
from backscroll.formats.own_text import ACKNOWLEDGEMENT, NEW_TURN
from backscroll.formats.wire.alternation import unanswered_turns
from backscroll.formats.wire.citations import has_citations, sources_in, with_valid_citations
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.formats.wire.to_chat import as_chat
from backscroll.history.budget import Budget
from backscroll.history.cuts import answered_calls, groups, newest_turn, pair
from backscroll.history.events import Content, Event, Kind, Message, Origin, Part
from backscroll.history.fold import fold_message
from backscroll.history.nodes import NodeKind
from backscroll.history.stubs import arguments_note
from backscroll.history.tokens import MESSAGE_TOKENS, estimate, estimate_content
from backscroll.history.view import View, weigh
from backscroll.view.repairs import repaired
from backscroll.view.stubbing import leave_out_arguments

_SHORTEST_FOLD = 100
_NEW_TURN_TOKENS = MESSAGE_TOKENS + estimate(NEW_TURN)


def with_pins(view: View, text: str, format: Format) -> View:
    """The view with the message that shows its pins. Like the system prompt before it, that is never compacted."""
    if not text:
        return view
    message = format.user_message(text) if isinstance(format, WireFormat) else {}
    content = Content(Origin.HOST, (Part(Kind.REMINDER, text),))
    return replace(view, pinned=(*view.pinned, Event(-1, message, content, estimate_content(content), b"")))


def fit(
    view: View, budget: Budget, format: Format, *, squeeze: bool = False, whole: Collection[int | None] = ()
) -> View | None:
    """The view within its budget, with its newest turn folded if that is huge; or None.

    It is weighed as it will be written, and the view returned has that weight.
    Only with `squeeze` is the turn folded to less than a third of the room: compacting is better.
    The seqs in `whole` are never folded.
    """
    if view.media_bytes > budget.media_bytes:
        return None
    view, room = _weighed(view, format), budget.room
    if view.live and view.live[-1].results:
        room -= _NEW_TURN_TOKENS  # which may have to follow them
    if view.history_tokens <= room:
        return view
    runs = groups(view.live)
    turn = [event for run in runs[newest_turn(runs) :] for event in run]
    earlier = view.live[: len(view.live) - len(turn)]
    taken = _weighed(View.of(view.pinned, view.checkpoint, earlier), format).history_tokens
    left = room - taken
    if left < room / 3 and not squeeze:
        return None
    target = min(left, room // 2)
    chars = max(target, 0) * 4
    while chars >= _SHORTEST_FOLD:
        live = [*earlier, *_folded(turn, chars, format, whole)]
        folded = _weighed(View.of(view.pinned, view.checkpoint, live), format)
        if folded.history_tokens - taken <= (target if chars > 2 * _SHORTEST_FOLD else left):
            return folded
        chars = chars * 3 // 4
    return None


def written(view: View, format: Format) -> list[Event]:
    """The view's request, an event for each message. An agent's log comes out as OpenAI chat messages."""
    if not isinstance(format, WireFormat):
        return _log_as_chat([*(event.content for event in view.pinned), *_history(view)])
    live = [item if isinstance(item, Event) else own_event(item, format) for item in repaired(view, format)]
    return _alternating(_opening(view, format) + _rightly_cited(live, view, format), format)


def own_event(message: Message, format: Format, seq: int = -1) -> Event:
    """A message that is not in the record as it stands here. It has no hash."""
    content = format.read(message)
    return Event(seq, message, content, estimate_content(content), b"")


def is_original(event: Event) -> bool:
    return bool(event.hash) and not event.is_cleared


def _opening(view: View, format: WireFormat) -> list[Event]:
    if not (checkpoint := view.checkpoint):
        return list(view.pinned)
    content = Content(Origin.HOST, (Part(Kind.CHECKPOINT, checkpoint.text),))
    return [*view.pinned, Event(-1, format.user_message(checkpoint.text), content, checkpoint.tokens, b"")]


def _rightly_cited(live: list[Event], view: View, format: WireFormat) -> list[Event]:
    if not any(has_citations(event.message) for event in live):
        return live
    sources: list[Message] = []
    events, is_complete = [], view.checkpoint is None
    for event in live:
        message = event.message
        if has_citations(message):
            message = with_valid_citations(message, sources, is_complete=is_complete)
        events.append(_shown_as(event, message, format))
        sources += sources_in(message)
        is_complete &= is_original(event)
    return events


def _alternating(events: list[Event], format: WireFormat) -> list[Event]:
    """With an acknowledgement wherever a message of ours gives the user two turns in a row."""
    ours = [at for at, event in enumerate(events) if event.seq < 0]
    messages = (event.message for event in events[: ours[-1] + 2]) if ours else ()
    events = list(events)
    for at in reversed(list(unanswered_turns(messages))):
        if events[at].seq < 0 or (events[at - 1].seq < 0 and not events[at - 1].results):
            events.insert(at, own_event(format.assistant_message(ACKNOWLEDGEMENT), format))
    return events


def _log_as_chat(contents: Iterable[Content]) -> list[Event]:
    chat = OpenAIChat()
    return _alternating([own_event(message, chat) for message in as_chat(contents)], chat)


def _weighed(view: View, format: Format) -> View:
    """The view, counting what writing it adds: quotes, escapes, placeholders, acknowledgements and labels."""
    if isinstance(format, WireFormat) and view.pairing.is_whole:
        opening = _opening(view, format) + list(view.live[:1])  # nothing is added after the first live event
        added = weigh(_alternating(opening, format)) - weigh(opening)
    else:
        added = weigh(written(view, format)) - view.tokens
    return replace(view, live_tokens=view.live_tokens + added) if added else view


def _history(view: View) -> Iterator[Content]:
    if checkpoint := view.checkpoint:
        is_hosts = checkpoint.roots[-1].kind is NodeKind.EXTERNAL
        yield Content(Origin.HOST, (Part(Kind.TEXT if is_hosts else Kind.CHECKPOINT, checkpoint.text),))
    yield from (event.content for event in view.live)


def _folded(turn: Sequence[Event], chars: int, format: Format, whole: Collection[int | None]) -> list[Event]:
    shown = {event.seq: fold_message(event.message, event.seq, chars) for event in turn if event.seq not in whole}
    waiting = [
        (turn[at], part, None)
        for at, ids in pair(turn).unanswered.items()
        for part in turn[at].linked_parts
        if part.call_id in ids
    ]
    for step in (*answered_calls(turn), *waiting):
        if step[0].seq in shown and (step[2] is None or step[2].seq in shown):
            leave_out_arguments(shown, step, max(chars, LONG_TEXT), arguments_note)
    return [_shown_as(event, shown.get(event.seq, event.message), format) for event in turn]


def _shown_as(event: Event, message: Message, format: Format) -> Event:
    if message == event.message:
        return event
    shown = own_event(message, format, event.seq)
    beside = max(event.tokens - estimate_content(event.content), 0)  # the definitions of the tools that it loads
    return replace(shown, tokens=shown.tokens + beside)
