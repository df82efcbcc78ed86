"""Writing a view as the messages of a valid request."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from backscroll.formats.base import Format, WireFormat
from backscroll.formats.openai_chat import OpenAIChat
from backscroll.formats.to_chat import as_chat
from backscroll.history.budget import Budget
from backscroll.history.cuts import groups, newest_turn
from backscroll.history.events import Content, Event, Kind, Message, Origin, Part
from backscroll.history.fold import fold, fold_message
from backscroll.history.nodes import NodeKind
from backscroll.history.tokens import estimate_content
from backscroll.history.view import View
from backscroll.sessions.repairs import repaired

_SHORTEST_FOLD = 100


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

    It is weighed as `messages_of` will write it, and the view returned has that weight.
    Only with `squeeze` is the turn folded to less than a third of the room: compacting is better.
    The seqs in `whole` are never folded.
    """
    if view.media_bytes > budget.media_bytes:
        return None
    view, room = _weighed(view, format), budget.room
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
        live = [*earlier, *(event if event.seq in whole else _folded(event, chars, format) for event in turn)]
        folded = _weighed(View.of(view.pinned, view.checkpoint, live), format)
        if folded.history_tokens - taken <= (target if chars > 2 * _SHORTEST_FOLD else left):
            return folded
        chars = chars * 3 // 4
    return None


def messages_of(view: View, format: Format) -> list[Message]:
    """The caller's own copies. An agent's log comes out as OpenAI chat messages."""
    if not isinstance(format, WireFormat):
        return as_chat([*(event.content for event in view.pinned), *_history(view)])
    messages = [event.copy_message() for event in view.pinned]
    if view.checkpoint:
        messages.append(format.user_message(view.checkpoint.text))
    return messages + [item.copy_message() if isinstance(item, Event) else item for item in repaired(view, format)]


def _weighed(view: View, format: Format) -> View:
    """The view, counting what writing it adds: quotes, escapes, placeholders and labels."""
    if not isinstance(format, WireFormat):
        chat = OpenAIChat()
        tokens = sum(estimate_content(chat.read(message)) for message in as_chat(_history(view)))
        return replace(view, live_tokens=tokens - view.checkpoint_tokens)
    if view.pairing.is_whole:
        return view
    items = repaired(view, format)
    tokens = sum(item.tokens if isinstance(item, Event) else estimate_content(format.read(item)) for item in items)
    return replace(view, live_tokens=tokens)


def _history(view: View) -> Iterator[Content]:
    if checkpoint := view.checkpoint:
        is_hosts = checkpoint.roots[-1].kind is NodeKind.EXTERNAL
        yield Content(Origin.HOST, (Part(Kind.TEXT if is_hosts else Kind.CHECKPOINT, checkpoint.text),))
    yield from (event.content for event in view.live)


def _folded(event: Event, chars: int, format: Format) -> Event:
    if isinstance(format, WireFormat):
        message = fold_message(event.message, event.seq, chars)
        event = replace(event, message=message, content=format.read(message))
    else:
        parts = tuple(part._replace(text=fold(part.text, event.seq, chars)) for part in event.parts)
        event = replace(event, content=event.content._replace(parts=parts))
    return replace(event, tokens=estimate_content(event.content))
