"""Choosing the old results, arguments and images that one batch of stubs replaces."""

from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backscroll.compaction.calls.endings import DECLINED
from backscroll.history.budget import Budget
from backscroll.history.cuts import answered_calls
from backscroll.history.events import Event, Kind, Origin, Part
from backscroll.history.fold import arguments_in, is_stub, long_arguments
from backscroll.history.view import View
from backscroll.history.working_state import Topic, carrier_of

LONG_TEXT = 300  # characters; a shorter result or argument is hardly longer than its stub

_STUB_TOKENS = 60
_EARLY_KEPT, _EARLY_BATCH = 8000, 8000
_PAYBACK_STEPS = 20  # within which a batch should have paid for the cache that it breaks
_LASTING_SHARE = 0.5  # of the threshold; a view left any fuller costs more to reread than a summary would


class Target(NamedTuple):
    event: Event
    part: Part
    call: Part | None  # the one that it is, or answers; None for an image in the user role
    saving: int
    answer: Event | None = None  # of a call: its result will say what was left out


@dataclass(frozen=True)
class Batch:
    view: View
    targets: tuple[Target, ...]

    @property
    def saving(self) -> int:
        """The tokens that the batch frees. It is an estimate, as the stubs are not written yet."""
        return sum(target.saving for target in self.targets)

    @property
    def answered_at(self) -> int:
        """The seq of the reply that followed the last target. Without it, a stub would be the newest thing."""
        changed = {(target.answer or target.event).seq for target in self.targets}
        last = max(at for at, event in enumerate(self.view.live) if event.seq in changed)
        return next(event.seq for event in self.view.live[last + 1 :] if event.origin is Origin.ASSISTANT)

    def applies_to(self, view: View) -> bool:
        before, now = self.view.live, view.live[: len(self.view.live)]
        return [(event.seq, event.hash) for event in before] == [(event.seq, event.hash) for event in now]

    def leaves(self, tokens: float, media_bytes: float) -> bool:
        """Whether the history is within these sizes afterwards."""
        media = sum(event.media_bytes for event in {t.event.seq: t.event for t in self.targets}.values())
        return self.view.history_tokens - self.saving <= tokens and self.view.media_bytes - media <= media_bytes

    def gives_lasting_room(self, budget: Budget) -> bool:
        after_a_summary = budget.tail + budget.checkpoint  # which is the larger on a small window
        return self.leaves(max(budget.trigger * _LASTING_SHARE, after_a_summary), budget.media_bytes * _LASTING_SHARE)


class Reach(NamedTuple):
    """What may be cleared in a session, besides tool results."""

    pinned: Container[int] = ()  # the seqs that it may not
    arguments: bool = True
    attachments: bool = False  # images in the user role


def everything(view: View, budget: Budget, reach: Reach, *, is_early: bool) -> Batch | None:
    """The batch of all that may be cleared, for a view that would otherwise be summarised."""
    kept = min(budget.tail, _EARLY_KEPT) if is_early else budget.tail
    targets = tuple(_targets(view.live, _old_end(view.live, kept), budget.keep_tools, reach))
    return Batch(view, targets) if targets else None


def paying(view: View, budget: Budget, reach: Reach, cached_price: float) -> Batch | None:
    """The batch that saves most, after the cost of sending all that follows its first stub uncached."""
    least, live = min(_EARLY_BATCH, budget.trigger // 2), view.live
    end = _old_end(live, min(budget.tail, _EARLY_KEPT))
    bulky = (event for event in live[:end] if not event.is_cleared and event.tokens > 2 * _STUB_TOKENS)
    if sum(event.tokens - _STUB_TOKENS for event in bulky if event.linked_parts) < least:
        return None  # as on nearly every turn
    targets = list(_targets(live, end, budget.keep_tools, reach._replace(attachments=False)))
    at, saving, after = len(targets), 0, 0
    best, start = 0.0, None
    for event in reversed(live):
        after += event.tokens
        while at and targets[at - 1].event is event:
            at -= 1
            saving += targets[at].saving
        gain = saving * cached_price * _PAYBACK_STEPS - (after - saving) * (1 - cached_price)
        if saving >= least and gain > best:
            best, start = gain, at
    return None if start is None else Batch(view, tuple(targets[start:]))


def _old_end(live: Sequence[Event], kept_tokens: int) -> int:
    """Where the events that stay whole begin: the newest tokens, the newest results, and all that awaits a reply."""
    end = len(live)
    while end and kept_tokens > 0:
        end -= 1
        kept_tokens -= live[end].tokens
    reply = next((at for at in reversed(range(len(live))) if live[at].results), len(live) - 1)
    while reply > 0 and (live[reply].origin is not Origin.ASSISTANT or live[reply - 1].origin is Origin.ASSISTANT):
        reply -= 1
    return max(min(end, reply), 0)


def _targets(live: Sequence[Event], end: int, keep_tools: Collection[str], reach: Reach) -> Iterator[Target]:
    calls: dict[str, Part] = {}
    latest = _latest_calls(live)
    answers = {
        (event.seq, call.call_id): answer
        for event, call, answer in answered_calls(live[:end])
        if reach.arguments and not answer.is_cleared and answer.seq not in reach.pinned
    }
    for event in live[:end]:
        calls.update((part.call_id, part) for part in event.linked_parts if part.kind is Kind.CALL)
        if event.is_cleared or event.seq in reach.pinned or event.tokens <= _STUB_TOKENS:
            continue
        for part, image_tokens in _with_their_images(event):
            call = calls.get(part.call_id) if part.must_pair else None
            answer = answers.get((event.seq, part.call_id))
            if part.kind is Kind.MEDIA:
                may_go = reach.attachments and event.origin in (Origin.USER, Origin.HOST)
            else:
                may_go = call is not None and not _carries_state(call, keep_tools, latest)
                may_go = may_go and (answer is not None if part.kind is Kind.CALL else not _must_stay(call, part))
            if may_go and (saving := _saving(event, part, image_tokens)) > 0:
                yield Target(event, part, call, saving, answer)


def _with_their_images(event: Event) -> Iterator[tuple[Part, int]]:
    """Each part, with the tokens of the images that go when it does. Those of a result are not listed by themselves."""
    parts: list[tuple[Part, int]] = []
    for part in event.parts:
        if part.kind is Kind.MEDIA and parts and parts[-1][0].kind is Kind.RESULT:
            parts[-1] = parts[-1][0], parts[-1][1] + part.media.tokens
        else:
            is_image = part.kind is Kind.MEDIA and part.text.startswith(("image", "input_image"))
            parts.append((part, part.media.tokens if is_image else 0))
    return iter(parts)


def _latest_calls(live: Sequence[Event]) -> set[str]:
    """For each tool, the ids of its last call that succeeded and of all later ones."""
    by_tool: dict[str, list[str]] = {}
    tools: dict[str, str] = {}
    for part in (part for event in live for part in event.linked_parts):
        if part.kind is Kind.CALL:
            tools[part.call_id] = part.tool
            by_tool.setdefault(part.tool, []).append(part.call_id)
        elif not part.failed and part.call_id in (ids := by_tool.get(tools.get(part.call_id, ""), [])):
            del ids[: ids.index(part.call_id)]
    return {id for ids in by_tool.values() for id in ids}


def _carries_state(call: Part, keep_tools: Collection[str], latest: Collection[str]) -> bool:
    if (carrier := carrier_of(call, keep_tools)) is None:
        return False
    has_one_value = carrier.topic in (Topic.KEPT, Topic.TODOS) and not carrier.name
    return call.call_id in latest or not has_one_value


def _must_stay(call: Part | None, result: Part) -> bool:
    loads_tools = (call is not None and call.tool == "tool_search") or '{"type": "tool_reference"' in result.text
    return loads_tools or result.relays_user or result.text.startswith(DECLINED) or is_stub(result.text)


def _saving(event: Event, part: Part, image_tokens: int) -> int:
    """The tokens that a stub would free, judged by the part's share of the text, since this may run every turn."""
    chars = 0 if part.kind is Kind.MEDIA else len(part.text)
    if part.kind is Kind.CALL and chars >= LONG_TEXT:
        chars = sum(map(len, long_arguments(arguments_in(part.text), LONG_TEXT).values()))
    if chars < LONG_TEXT and not image_tokens:
        return 0
    text_tokens = event.tokens - sum(other.media.tokens for other in event.parts if other.kind is Kind.MEDIA)
    share = chars / max(sum(len(other.text) + other.size * (other.kind is Kind.REASONING) for other in event.parts), 1)
    return int(max(text_tokens, 0) * share) + image_tokens - _STUB_TOKENS
