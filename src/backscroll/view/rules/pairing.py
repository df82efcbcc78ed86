"""Every call has a result, and every result has a call.

OpenAI and Anthropic refuse a request otherwise. A call that the conversation left behind gets a placeholder, and a
result with no call is quoted as text. `history.cuts` finds the pairs, and keeps a compaction from parting them.
"""

from collections.abc import Collection, Sequence

from backscroll.formats.base import WireFormat
from backscroll.formats.own_text import stray_result
from backscroll.formats.wire.blocks import result_blocks
from backscroll.formats.wire.openai_responses import OpenAIResponses
from backscroll.history.cuts import groups, same_reply
from backscroll.history.events import Content, Event, Kind, Message, Origin
from backscroll.history.view import View
from backscroll.view.rules import Request, own_event

NO_RESULT = "[No result was recorded for this call.]"


class PairedCalls:
    def apply(self, events: list[Event], request: Request) -> list[Event]:
        if request.view.pairing.is_whole:
            return events
        live = _repaired(request.view, request.format)
        return events[: request.live_start] + [
            item if isinstance(item, Event) else own_event(item, request.format) for item in live
        ]

    def allows_append(self, added: Sequence[Event], last: Request, request: Request) -> bool:
        return last.view.pairing.is_whole and request.view.pairing.is_whole


def _repaired(view: View, format: WireFormat) -> list[Event | Message]:
    """The live events, with a message of ours for each repair."""
    events, pairing = view.live, view.pairing
    # Only in the Responses API does a reply go on after a message with a call.
    goes_on = {at for at in range(1, len(events)) if same_reply(events[at - 1], events[at])}
    joined = goes_on if isinstance(format, OpenAIResponses) else set()
    last_group = len(events) - len(groups(events)[-1])
    still_open = max([last_group, pairing.closed_at, *pairing.strays, *(goes_on - joined)])
    messages: list[Event | Message] = []
    owed: list[tuple[str, Message]] = []
    quotes: list[Message] = []  # in the user role, so they wait for the valid results around them
    results_end = 0
    for at, event in enumerate(events):
        strays = pairing.strays.get(at)
        if not strays:
            messages.append(event)
        elif len(strays) == len(event.results):
            quotes.append(format.user_message(stray_result(event.content, event.seq)))
        else:
            messages.append(with_strays_quoted(event, strays))
        if at < still_open:
            owed += [(call_id, event.message) for call_id in pairing.unanswered.get(at, [])]
        if owed and at + 1 not in joined:
            messages += format.placeholders(owed, NO_RESULT)
            owed = []
        results_end = max(results_end, pairing.answered_at.get(at, 0))
        if at >= results_end:
            messages += quotes
            quotes = []
    return messages


def with_strays_quoted(event: Event, strays: Collection[int]) -> Message:
    """The message with these of its results, counted from 0, turned into text after its other blocks."""
    message = event.copy_message()
    gone = {id(block) for index, block in enumerate(result_blocks(message)) if index in strays}
    if not gone:  # one text answers several calls
        return message
    results = [part for part in event.parts if part.kind is Kind.RESULT and part.must_pair]
    quote = stray_result(
        Content(Origin.TOOL, tuple(part for index, part in enumerate(results) if index in strays)), event.seq
    )
    kept = [block for block in message["content"] if id(block) not in gone]
    return message | {"content": [*kept, {"type": "text", "text": quote}]}
