"""The user and the assistant take turns. Calls and results do not count as turns.

The chat templates of Mistral, Gemma and Cohere refuse a request otherwise. Only where a message of ours gives the
user two turns in a row is an acknowledgement put between them.
"""

from collections.abc import Sequence

from backscroll.formats.fields import objects, string
from backscroll.formats.own_text import ACKNOWLEDGEMENT
from backscroll.history.events import Event, Message
from backscroll.view.rules import Request, own_event


class AlternatingTurns:
    def apply(self, events: list[Event], request: Request) -> list[Event]:
        ours = [at for at, event in enumerate(events) if event.seq < 0]
        end = ours[-1] + 2 if ours else 0
        shown: list[Event] = []
        last = ""
        for event in events[:end]:
            speaker = speaker_of(event.message)
            if speaker == last == "user" and (event.seq < 0 or (shown[-1].seq < 0 and not shown[-1].results)):
                shown.append(acknowledgement(request))
            shown.append(event)
            last = speaker or last
        return shown + events[end:]

    def allows_append(self, added: Sequence[Event], last: Request, request: Request) -> bool:
        return bool(last.view.live)  # or else the first added event follows a message of ours


def acknowledgement(request: Request) -> Event:
    return own_event(request.format.assistant_message(ACKNOWLEDGEMENT), request.format)


def speaker_of(message: Message) -> str:
    """The role whose turn the message is, or "" if it is no turn."""
    role, kinds = string(message, "role"), {string(block, "type") for block in objects(message, "content")}
    if role not in ("user", "assistant") or message.get("tool_calls") or "tool_use" in kinds:
        return ""
    return "" if "tool_result" in kinds else role
