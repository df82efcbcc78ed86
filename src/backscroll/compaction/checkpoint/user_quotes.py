"""The checkpoint's two sections of the user's own words: standing rules with what may lift them, and history."""

from collections.abc import Collection, Sequence
from functools import cache

from backscroll.compaction.checkpoint.answers import question_for
from backscroll.compaction.checkpoint.cues import Role, is_small_talk
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.quote_picking import is_request, text_of
from backscroll.compaction.checkpoint.quote_ranks import Quote, bundles, rules_in
from backscroll.history.events import Event, Origin
from backscroll.history.fold import fold
from backscroll.history.quoting import inert, tagged
from backscroll.history.tokens import estimate

# History that holds no rule is worth this many tokens, or a third of the room in a large window. Recall has the rest.
_HISTORY_TOKENS = 1800


def write(
    notes: Notes,
    tail: Sequence[Event],
    room: int,
    say: Phrases,
    in_hand: Collection[int] = (),
    *,
    is_unmarked: bool = False,
) -> str:
    """As many quotes as fit in `room`, taken best first. A rule comes with its lifts, or not at all.

    The working state shows the messages `in_hand`, so only their rules and short answers are repeated. With
    `is_unmarked`, no summariser has picked out the rules, so whatever may be one is taken before any other history.
    """
    quotes = notes.quotes
    worth = min(room, max(_HISTORY_TOKENS, room // 3))
    is_current = not in_hand and not any(event.origin is Origin.USER for event in tail)
    current = max((at for at, quote in enumerate(quotes) if is_current and is_request(quote)), default=None)
    question = _question_before(tail, notes.asked, say)
    ending = [question] if question and estimate(question) < room / 4 else []

    @cache
    def said(at: int, *, is_beside_rule: bool = False) -> str:
        quote, is_current = quotes[at], at == current
        is_rule = quote.is_certain and quote.role is Role.RULE
        note = say.lifts if is_beside_rule and not is_rule else say.current if is_current else ""
        return _said(quote, int(worth * (0.35 if is_current else 0.15)), note, notes.date_label(quote.seq))

    @cache
    def cost(at: int) -> float:
        return estimate("\n" + said(at)) - 0.5  # each estimate is rounded up; the last loop keeps the sum honest

    def text(taken: Sequence[set[int]]) -> str:
        kept = sorted(set().union(*taken))
        rules = sorted({at for bundle in taken for at in rules_in(bundle, quotes)})
        whole = {quotes[at].seq: said(at) for at in kept if not quotes[at].is_excerpt}
        history = [
            said(at)
            for at in kept
            if at not in rules and not (quotes[at].is_excerpt and quotes[at].text in whole.get(quotes[at].seq, ""))
        ]
        lines = [say.words, *history] if history else []
        if (more := notes.user_messages - len({quotes[at].seq for at in kept}.union(in_hand))) > 0:
            lines.append(say.more.format(count=more))
        standing = [say.rules, *(said(at, is_beside_rule=True) for at in rules)] if rules else []
        return "\n".join([*_element("user-rules", standing), *_element("user-words", lines + ending)])

    idle = {
        at
        for at, quote in enumerate(quotes)
        if not (quote.role or quote.question or at == current) and (quote.seq in in_hand or is_small_talk(quote.text))
    }
    best_first = sorted(
        (bundle for bundle in bundles(quotes) if bundle - idle),
        key=lambda bundle: (min(bundle) != current, is_unmarked and quotes[min(bundle)].role is not Role.RULE),
    )
    taken: list[set[int]] = []
    shown: set[int] = set()
    left: float = room - estimate(text([]) + say.words)
    for bundle in best_first:
        first = quotes[min(bundle)]
        spare = 0 if first.role in (Role.RULE, Role.LIFT) else room - worth
        if (more := sum(map(cost, bundle - shown))) <= left - spare:
            taken.append(bundle)
            shown |= bundle
            left -= more
    while taken and estimate(text(taken)) >= room:
        taken.pop()
    return text(taken) if taken else ""


def _element(tag: str, lines: Sequence[str]) -> list[str]:
    return [f"<{tag}>", *lines, f"</{tag}>"] if lines else []


def _said(quote: Quote, most_tokens: int, note: str, date: dict[str, str]) -> str:
    text = quote.text
    if not (quote.is_excerpt or quote.role) and (over := estimate(text) / max(most_tokens, 1)) > 1:
        text = fold(text, quote.seq, max(320 if quote.weight > 0 else 80, int(len(text) / over)))
    labels = {"agent-asked": quote.question.replace('"', "'"), "note": note, **date}
    return tagged("said", text, seq=quote.seq, **{name: label for name, label in labels.items() if label})


def _question_before(tail: Sequence[Event], asked: str, say: Phrases) -> str:
    """The question, if the cut falls between it and a short answer."""
    first = next((event for event in tail if event.origin in (Origin.USER, Origin.ASSISTANT)), None)
    question = question_for(text_of(first), asked) if first and first.origin is Origin.USER else ""
    return question and f"{say.asked} {inert(question)}"
