"""Choosing the span that a compaction replaces."""

from dataclasses import dataclass, field
from typing import NamedTuple

from backscroll.history.budget import SMALLEST_CHECKPOINT, Budget
from backscroll.history.cuts import groups, newest_turn, pair
from backscroll.history.events import Event, Origin
from backscroll.history.view import View, count_images, weigh
from backscroll.history.working_state import Topic

_MOST_OF_SPAN = 0.7  # a checkpoint that saves less is not worth the provider's prompt cache
_MOST_WITH_STATE = 0.9


class StateSection(NamedTuple):
    text: str = ""
    tokens: int = 0
    requests: frozenset[int] = frozenset()  # the seqs of the user's messages in it


@dataclass(frozen=True)
class Plan:
    """Replace the view's checkpoint and its first live events, the `span`, by at most `size` tokens."""

    view: View
    span: tuple[Event, ...]
    size: int
    ceiling: int = 0  # working state may raise `size` to this
    keep_tools: tuple[str, ...] = ()
    omitted: frozenset[Topic] = frozenset()  # state that a host sends again itself, or knows to be over
    is_redo: bool = False  # the last compaction's events are summarised again
    state: StateSection = field(default_factory=StateSection)  # once it is written, `size` includes it

    @property
    def shared_size(self) -> int:
        """What the working state leaves to the other sections."""
        return self.size - self.state.tokens

    @property
    def tail(self) -> tuple[Event, ...]:
        return self.view.live[len(self.span) :]

    @property
    def replaced_tokens(self) -> int:
        return self.view.checkpoint_tokens + weigh(self.span)


def choose_span(view: View, budget: Budget, *, can_fold: bool = True) -> Plan | None:
    """All but the tail; or None if a checkpoint would save nothing.

    The newest turn stays whatever its size, unless it cannot fit and cannot be folded in the view.
    """
    runs = groups(view.live)
    cut = newest_turn(runs)
    tail = [event for run in runs[cut:] for event in run]
    tokens, media, images = weigh(tail), _media(tail), count_images(tail)
    left = budget.room - tokens
    is_huge = left < min(budget.checkpoint // 2, view.history_tokens - tokens) or media > budget.media_bytes
    if (is_huge or not budget.takes_images(images)) and not can_fold:
        return whole_view(view, budget)
    while cut:
        tokens += weigh(runs[cut - 1])
        media += _media(runs[cut - 1])
        images += count_images(runs[cut - 1])
        if tokens > budget.tail or media > budget.media_bytes // 4 or not budget.takes_images(2 * images):
            break
        cut -= 1
    if _is_answered_request(runs[cut:]):
        cut += 1  # the checkpoint is in the user role, so the assistant should speak next
    span = view.live[: sum(len(run) for run in runs[:cut])]
    return _plan(view, span, budget, budget.checkpoint if is_huge else min(budget.checkpoint, left))


def whole_view(view: View, budget: Budget) -> Plan | None:
    """Everything but a call that still waits for its result."""
    last = groups(view.live)[-1] if view.live else []
    kept = last if pair(last).unanswered else []
    span = view.live[: len(view.live) - len(kept)]
    return _plan(view, span, budget, min(budget.checkpoint, budget.room))


def rewrite(view: View, budget: Budget, *, is_redo: bool = False) -> Plan | None:
    """The checkpoint alone: for a redo, or if it holds a digest that a model could replace."""
    size = max(view.checkpoint_tokens, min(budget.checkpoint, budget.room - view.live_tokens))
    ceiling = max(size, budget.ceiling(view.live_tokens))
    plan = Plan(view, (), min(size, budget.checkpoint), ceiling, budget.keep_tools, is_redo=is_redo)
    return plan if any(is_redo or root.awaits_summary for root in view.roots) else None


def is_worthwhile(plan: Plan, budget: Budget) -> bool:
    """Whether to compact a view that still fits. With a big newest turn, the span can be a sliver."""
    likely_size = max(plan.size, min(plan.ceiling, plan.view.checkpoint_tokens))
    return plan.replaced_tokens - likely_size >= budget.trigger / 10


def _plan(view: View, span: tuple[Event, ...], budget: Budget, size: int) -> Plan | None:
    replaced = view.checkpoint_tokens + weigh(span)
    # An old checkpoint is dense already: only the new events must shrink.
    size = min(size, view.checkpoint_tokens + int(weigh(span) * _MOST_OF_SPAN))
    ceiling = budget.ceiling(view.live_tokens - weigh(span))
    ceiling = max(size, min(ceiling, view.checkpoint_tokens + int(weigh(span) * _MOST_WITH_STATE)))
    if not span and replaced <= ceiling:
        return None
    return Plan(view, span, size, ceiling, budget.keep_tools) if size >= SMALLEST_CHECKPOINT else None


def _is_answered_request(runs: list[list[Event]]) -> bool:
    """Whether the runs begin with the user's message and a reply, and the user has spoken again since."""
    origins = [run[0].origin for run in runs]
    return origins[:2] == [Origin.USER, Origin.ASSISTANT] and Origin.USER in origins[2:]


def _media(events: list[Event]) -> int:
    return sum(event.media_bytes for event in events)
