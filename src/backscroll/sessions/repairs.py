"""Mending calls and results that do not pair up, in the view only."""

from backscroll.formats.base import WireFormat
from backscroll.formats.openai_responses import OpenAIResponses
from backscroll.formats.own_text import stray_result
from backscroll.history.cuts import groups, same_reply
from backscroll.history.events import Event, Message
from backscroll.history.view import View

NO_RESULT = "[No result was recorded for this call.]"


def repaired(view: View, format: WireFormat) -> list[Event | Message]:
    """The live events, with a message of ours for each repair.

    Providers refuse a result with no call, and a call that the conversation left without a result.
    """
    events, pairing = view.live, view.pairing
    if pairing.is_whole:
        return list(events)
    # Only in the Responses API does a reply go on after a message with a call.
    goes_on = {at for at in range(1, len(events)) if same_reply(events[at - 1], events[at])}
    joined = goes_on if isinstance(format, OpenAIResponses) else set()
    still_open = max([len(events) - len(groups(events)[-1]), *pairing.orphans, *(goes_on - joined)])
    messages: list[Event | Message] = []
    owed: list[str] = []
    for at, event in enumerate(events):
        if at in pairing.orphans:
            messages.append(format.user_message(stray_result(event.content, event.seq)))
        else:
            messages.append(event)
        if at < still_open:
            owed += pairing.unanswered.get(at, [])
        if owed and at + 1 not in joined:
            messages += format.tool_results(owed, NO_RESULT)
            owed = []
    return messages
