"""Rendering a view as a request, and folding it so that the request fits. Nothing here reads the store."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from backscroll.compaction.clearing import LONG_TEXT
from backscroll.formats.base import Format, WireFormat
from backscroll.formats.own_text import NEW_TURN
from backscroll.formats.wire.blocks import for_user_role
from backscroll.formats.wire.openai_chat import OpenAIChat, as_chat
from backscroll.formats.wire.slots import text_block
from backscroll.history.budget import Budget
from backscroll.history.cuts import answered_calls, groups, newest_turn, pair
from backscroll.history.events import Content, Event, Kind, Origin, Part
from backscroll.history.fold import arguments_note, fold_message
from backscroll.history.nodes import NodeKind
from backscroll.history.tokens import MESSAGE_TOKENS, estimate, estimate_content
from backscroll.history.view import View, weigh
from backscroll.view.rules import Request, Rule, own_event, shown_as
from backscroll.view.rules.alternation import AlternatingTurns
from backscroll.view.rules.citations import ValidCitations
from backscroll.view.rules.images import within_image_limit, without_document
from backscroll.view.rules.pairing import PairedCalls
from backscroll.view.stubbing import leave_out_arguments

RULES: tuple[Rule, ...] = (PairedCalls(), ValidCitations(), AlternatingTurns())  # in the order that they apply

_SHORTEST_FOLD = 100
_NEW_TURN_TOKENS = MESSAGE_TOKENS + estimate(NEW_TURN)


class Fit(NamedTuple):
    """A view within its budget, weighed as it will be written."""

    fitted: View | None  # None if it should be compacted
    sendable: View | None  # the same, or else folded as far as it takes; None if even that is too large


def with_pins(view: View, text: str, format: Format, attachments: Sequence[Part] = ()) -> View:
    """The view with the message that shows its pins. Like the system prompt before it, that is never compacted."""
    if not text:
        return view
    message = format.user_message(text) if isinstance(format, WireFormat) else {}
    content = Content(Origin.HOST, (Part(Kind.REMINDER, text),))
    if message and (blocks := [for_user_role(part.media.block) for part in attachments if part.media.block]):
        message["content"] = [text_block(text, like=blocks[0]["type"]), *blocks]
        content = content._replace(parts=(*content.parts, *attachments))
    return replace(view, pinned=(*view.pinned, Event(-1, message, content, estimate_content(content), b"")))


def fit(view: View, budget: Budget, format: Format, whole: Collection[int | None] = (), *, as_is: bool = False) -> Fit:
    """Bring the view within its budget, by leaving out surplus images and folding a huge newest turn.

    The seqs in `whole` are never folded. If folding is not enough, stubs replace that turn's documents, dearest first.
    With `as_is`, a host sends the messages in its own way, so nothing that `render` would add is counted.
    """
    weighed = (lambda view: view) if as_is else partial(_weighed, format=format)
    if (found := _fit_by_folding(view, budget, format, whole, weighed)).sendable:
        return found
    runs = groups(view.live)
    turn = [event for run in runs[newest_turn(runs) :] for event in run]
    documents = [(event.seq, p) for event in turn for p in event.parts if p.media.block and not p.media.is_image]
    could_fit = False
    for seq, part in sorted(documents, key=lambda document: -document[1].media.tokens):
        could_fit |= part.media.tokens <= budget.room and part.size <= budget.media_bytes
        live = [without_document(event, part, format) if event.seq == seq else event for event in view.live]
        view = View.of(view.pinned, view.checkpoint, live)
        if (found := _fit_by_folding(view, budget, format, whole, weighed)).sendable:
            break
    return Fit(None, found.sendable) if could_fit else found  # compacting may yet make room for it


def _fit_by_folding(
    view: View, budget: Budget, format: Format, whole: Collection[int | None], weighed: Callable[[View], View]
) -> Fit:
    thinned = within_image_limit(view, budget, format)
    if thinned is None or thinned.media_bytes > budget.media_bytes:
        return Fit(None, None)
    view, room = weighed(thinned), budget.room
    if view.live and view.live[-1].results:
        room -= _NEW_TURN_TOKENS  # which may have to follow them
    if view.history_tokens <= room:
        return Fit(view, view)
    runs = groups(view.live)
    turn = [event for run in runs[newest_turn(runs) :] for event in run]
    earlier = view.live[: len(view.live) - len(turn)]
    taken = weighed(View.of(view.pinned, view.checkpoint, earlier)).history_tokens
    left = room - taken
    target = min(left, room // 2)
    chars = max(target, 0) * 4
    while chars >= _SHORTEST_FOLD:
        live = [*earlier, *_folded(turn, chars, format, whole)]
        folded = weighed(View.of(view.pinned, view.checkpoint, live))
        if folded.history_tokens - taken <= (target if chars > 2 * _SHORTEST_FOLD else left):
            # Compacting is better than leaving the turn less than a third of the room.
            return Fit(folded if left >= room / 3 else None, folded)
        chars = chars * 3 // 4
    return Fit(None, None)


def render(view: View, format: Format) -> list[Event]:
    """The view's request, an event for each message. An agent's log comes out as OpenAI chat messages."""
    if not isinstance(format, WireFormat):
        chat, contents = OpenAIChat(), [*(event.content for event in view.pinned), *_history(view)]
        return AlternatingTurns().apply([own_event(one, chat) for one in as_chat(contents)], Request(view, chat))
    events = [*opening(view, format), *view.live]
    for rule in RULES:
        events = rule.apply(events, Request(view, format))
    return events


def opening(view: View, format: WireFormat) -> list[Event]:
    """The events that come before the live ones."""
    if not (checkpoint := view.checkpoint):
        return list(view.pinned)
    content = Content(Origin.HOST, (Part(Kind.CHECKPOINT, checkpoint.text),))
    return [*view.pinned, Event(-1, format.user_message(checkpoint.text), content, checkpoint.tokens, b"")]


def _weighed(view: View, format: Format) -> View:
    """The view, counting what rendering adds: quotes, escapes, placeholders, acknowledgements and labels."""
    if isinstance(format, WireFormat) and view.pairing.is_whole:
        if not (view.pinned or view.checkpoint):
            return view
        start = [*opening(view, format), *view.live[:1]]  # nothing is added after the first live event
        added = weigh(AlternatingTurns().apply(start, Request(view, format))) - weigh(start)
    else:
        added = weigh(render(view, format)) - view.tokens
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
    return [shown_as(event, shown.get(event.seq, event.message), format) for event in turn]
