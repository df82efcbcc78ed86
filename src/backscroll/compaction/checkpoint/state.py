"""The working state that is still in hand, word for word. It gets its room before any other section."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.phrases import Phrases, phrases_for
from backscroll.compaction.plan import Plan, StateSection
from backscroll.history.events import Event, Origin
from backscroll.history.fold import fold, pointer
from backscroll.history.quoting import tagged
from backscroll.history.state_values import Value, WorkingState
from backscroll.history.tokens import estimate
from backscroll.history.working_state import Topic

TAG = "working-state"
_OTHERS_SHARE, _OTHERS_TOKENS = 0.35, 400  # of the plan's size, the least that the other sections keep
_FOLDED_TOKENS = (800, 400, 200, 100)


def with_state(plan: Plan, notes: Notes, original: Callable[[int], Event]) -> Plan:
    """The plan with this section written, and enlarged by as much of it as its ceiling allows.

    `original` gives the event of a seq, or the one of which that is a host's shortened copy.
    """
    in_tail, state = {event.seq for event in plan.tail}, notes.state.after(plan.tail)

    def is_wanted(value: Value) -> bool:
        is_kept = value.name in plan.keep_tools if value.topic == Topic.KEPT else value.topic not in plan.omitted
        return is_kept and value.seq not in in_tail

    ceiling = max(plan.size, plan.ceiling)
    room = ceiling - min(plan.size, max(_OTHERS_TOKENS, int(plan.size * _OTHERS_SHARE)))
    section = write(texts_of(state, is_wanted, original), room, notes, state)
    return replace(plan, size=min(ceiling, plan.size + section.tokens), state=section)


def texts_of(
    state: WorkingState, is_wanted: Callable[[Value], bool], original: Callable[[int], Event]
) -> dict[Value, str]:
    """The text of each wanted value that is still in hand, newest first."""
    texts: dict[Value, str] = {}
    original = cache(original)
    for value in reversed(state.values):
        if not is_wanted(value) or (value.is_finished and value.topic != Topic.PLAN):
            continue
        event = original(value.seq)
        # To-dos may cover only a part of their plan, so the way back to a finished plan stays.
        text = f"[{pointer(event.seq)}" if value.is_finished else state.text_of(value, original)
        if text and not any(_repeats(value, text, *other) for other in texts.items()):
            texts[value._replace(seq=event.seq)] = text
    return texts


def _repeats(value: Value, text: str, newer: Value, newer_text: str) -> bool:
    """Whether a newer value already shows the text. Two tasks are two, even with the same words."""
    return text == newer_text and not value.topic == newer.topic == Topic.TODOS


def write(texts: dict[Value, str], room: int, notes: Notes, state: WorkingState) -> StateSection:
    """`texts` is newest first. Every value is named; then as many as fit are whole, and the rest are folded."""
    say = phrases_for(notes.language)
    ranked = sorted(texts, key=lambda value: list(Topic).index(Topic(value.topic)))
    latest = max((value.seq for value in state.values if value.topic == Topic.REQUEST), default=None)
    lines: dict[Value, str] = {}
    left = room - estimate(_framed([say.more.format(count=len(texts))], say)) - 2

    def take(value: Value, text: str, most: int) -> bool:
        nonlocal left
        if value.topic == Topic.REQUEST and value.origin == Origin.ASSISTANT:
            agreed = f"{say.current}: {say.agreed}" if value.seq == latest else say.agreed
            line = tagged("state", text, topic=value.topic, seq=value.seq, origin=value.origin, note=agreed)
        elif value.topic == Topic.REQUEST and value.origin == Origin.USER:
            note = {"note": say.current} if value.seq == latest else {}
            line = tagged("said", text, seq=value.seq, **note, **notes.date_label(value.seq))
        else:
            line = _quoted(value, text, state.turn - value.turn)
        growth = estimate(line) + 1 - (estimate(lines[value]) + 1 if value in lines else 0)
        if fits := growth <= min(left, most):
            lines[value], left = line, left - growth
        return fits

    # A text shorter than the words that would stand for it is whole at once.
    unshown = {value: f"[{say.left_out}; {pointer(value.seq)}" for value in ranked}
    named = [value for value in ranked if take(value, min(texts[value], unshown[value], key=len), room)]
    whole: set[Value] = set()
    for most in (room // 2, room):  # so that one large value does not crowd out all that follow it
        whole.update(value for value in named if value not in whole and take(value, texts[value], most))
    for value in (value for value in named if value not in whole):
        for tokens in _FOLDED_TOKENS:
            if take(value, fold(texts[value], value.seq, tokens * len(texts[value]) // estimate(texts[value])), room):
                break
    if not lines:
        return StateSection()
    more = [say.more.format(count=len(texts) - len(lines))] if len(lines) < len(texts) else []
    text = _framed([*(lines[value] for value in sorted(lines, key=lambda value: (value.seq, value.part))), *more], say)
    requests = frozenset(value.seq for value in lines if value.topic == Topic.REQUEST)
    return StateSection(text, estimate(text) + 1, requests)


def _quoted(value: Value, text: str, age: int) -> str:
    """No event says that a plan or a to-do was abandoned, so these show how many requests have come since."""
    label: dict[str, object] = {"requests-since": age} if age and value.topic in (Topic.PLAN, Topic.TODOS) else {}
    label = {"its-todos": "all finished"} if value.is_finished else label
    name = {"name": value.name} if value.name and not value.name.startswith("#") else {}
    return tagged("state", text, topic=value.topic, **name, seq=value.seq, origin=value.origin, **label)


def _framed(lines: Sequence[str], say: Phrases) -> str:
    return "\n".join([f"<{TAG}>", say.state, *lines, f"</{TAG}>"])
