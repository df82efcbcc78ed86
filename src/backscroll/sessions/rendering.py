"""Writing a view as the messages of a valid request."""

from dataclasses import replace

from backscroll.formats.base import Format, WireFormat
from backscroll.formats.openai_responses import OpenAIResponses
from backscroll.formats.to_chat import as_chat
from backscroll.history.budget import Budget
from backscroll.history.cuts import groups, newest_turn, same_reply
from backscroll.history.events import Content, Event, Kind, Message, Origin, Part
from backscroll.history.fold import fold, fold_message, pointer
from backscroll.history.quoting import tagged
from backscroll.history.tokens import estimate_content
from backscroll.history.view import View, weigh

NO_RESULT = "[No result was recorded for this call.]"
_REPAIR_TOKENS = 60
_SHORTEST_FOLD = 100


def fit(view: View, budget: Budget, format: Format, *, squeeze: bool = False) -> View | None:
    """The view within its budget, with its newest turn folded if that is huge; or None.

    Only with `squeeze` is the turn folded to less than a third of the room: compacting is better.
    """
    pairing = view.pairing
    repairs = len(pairing.orphans) + sum(map(len, pairing.unanswered.values()))
    room = budget.room - repairs * _REPAIR_TOKENS
    if view.media_bytes > budget.media_bytes:
        return None
    if view.history_tokens <= room:
        return view
    runs = groups(view.live)
    turn = [event for run in runs[newest_turn(runs) :] for event in run]
    left = room - (view.history_tokens - weigh(turn))
    if left < room / 3 and not squeeze:
        return None
    target = min(left, room // 2)
    chars = max(target, 0) * 4
    while chars >= _SHORTEST_FOLD:
        folded = [_folded(event, chars, format) for event in turn]
        if weigh(folded) <= (target if chars > 2 * _SHORTEST_FOLD else left):
            return View.of(view.pinned, view.checkpoint, [*view.live[: len(view.live) - len(turn)], *folded])
        chars = chars * 3 // 4
    return None


def messages_of(view: View, format: Format) -> list[Message]:
    """The caller's own copies. An agent's log comes out as OpenAI chat messages."""
    if not isinstance(format, WireFormat):
        checkpoint = [Content(Origin.HOST, (Part(Kind.TEXT, view.checkpoint.text),))] if view.checkpoint else []
        return as_chat([*(e.content for e in view.pinned), *checkpoint, *(e.content for e in view.live)])
    messages = [event.copy_message() for event in view.pinned]
    if view.checkpoint:
        messages.append(format.user_message(view.checkpoint.text))
    return messages + _paired(view, format)


def _paired(view: View, format: WireFormat) -> list[Message]:
    """Providers refuse a result with no call, and a call that the conversation left without a result."""
    events, pairing = view.live, view.pairing
    if pairing.is_whole:
        return [event.copy_message() for event in events]
    # Only in the Responses API does a reply go on after a message with a call.
    goes_on = {at for at in range(1, len(events)) if same_reply(events[at - 1], events[at])}
    joined = goes_on if isinstance(format, OpenAIResponses) else set()
    still_open = max([len(events) - len(groups(events)[-1]), *pairing.orphans, *(goes_on - joined)])
    messages, owed = [], []
    for at, event in enumerate(events):
        if at in pairing.orphans:
            quoted = tagged("event", event.content.text, seq=event.seq, origin=event.origin)
            messages.append(format.user_message(f"[A tool result with no call; {pointer(event.seq)}\n{quoted}"))
        else:
            messages.append(event.copy_message())
        if at < still_open:
            owed += pairing.unanswered.get(at, [])
        if owed and at + 1 not in joined:
            messages += format.tool_results(owed, NO_RESULT)
            owed = []
    return messages


def _folded(event: Event, chars: int, format: Format) -> Event:
    if isinstance(format, WireFormat):
        message = fold_message(event.message, event.seq, chars)
        event = replace(event, message=message, content=format.read(message))
    else:
        parts = tuple(part._replace(text=fold(part.text, event.seq, chars)) for part in event.parts)
        event = replace(event, content=event.content._replace(parts=parts))
    return replace(event, tokens=estimate_content(event.content))
