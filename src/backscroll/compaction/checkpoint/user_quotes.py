"""The checkpoint's section of the user's own words: rules with what lifted them, and then the rest."""

from collections.abc import Collection, Sequence
from functools import cache

from backscroll.compaction.checkpoint.answers import question_for
from backscroll.compaction.checkpoint.cues import Role
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.quote_picking import is_request, text_of
from backscroll.compaction.checkpoint.quote_ranks import Quote, bundles
from backscroll.history.events import Event, Origin
from backscroll.history.fold import fold
from backscroll.history.quoting import inert, tagged
from backscroll.history.tokens import estimate


def write(notes: Notes, tail: Sequence[Event], room: int, say: Phrases, in_hand: Collection[int] = ()) -> str:
    """As many quotes as fit in `room`, taken best first. A rule comes with its lifts, or not at all.

    The working state shows the messages `in_hand`, so only their rules and short answers are repeated.
    """
    quotes = notes.quotes
    is_current = not in_hand and not any(event.origin is Origin.USER for event in tail)
    current = max((at for at, quote in enumerate(quotes) if is_current and is_request(quote)), default=None)
    question = _question_before(tail, notes.asked, say)
    ending = [question] if estimate(question) < room / 4 else []

    @cache
    def said(at: int) -> str:
        return _said(quotes[at], at == current, room, say, notes.date_label(quotes[at].seq))

    @cache
    def cost(at: int) -> float:
        return estimate("\n" + said(at)) - 0.5  # each estimate is rounded up; the last loop keeps the sum honest

    def text(taken: Sequence[set[int]]) -> str:
        kept = sorted(set().union(*taken))
        rules = sorted({at for bundle in taken for at in _rules_of(bundle, quotes)})
        whole = {quotes[at].seq: said(at) for at in kept if not quotes[at].is_excerpt}
        others = [
            at
            for at in kept
            if at not in rules and not (quotes[at].is_excerpt and quotes[at].text in whole.get(quotes[at].seq, ""))
        ]
        lines = [say.rules, *map(said, rules)] if rules else []
        lines += [say.words, *map(said, others)] if others else []
        if (more := notes.user_messages - len({quotes[at].seq for at in kept}.union(in_hand))) > 0:
            lines.append(say.more.format(count=more))
        return "\n".join(filter(None, ["<user-words>", *lines, *ending, "</user-words>"]))

    repeats = {at for at, quote in enumerate(quotes) if quote.seq in in_hand and not (quote.role or quote.question)}
    best_first = sorted(
        (bundle for bundle in bundles(quotes) if bundle - repeats), key=lambda bundle: min(bundle) != current
    )
    taken: list[set[int]] = []
    shown: set[int] = set()
    left: float = room - estimate(text([]) + say.words)
    for bundle in best_first:
        if (more := sum(map(cost, bundle - shown))) <= left:
            taken.append(bundle)
            shown |= bundle
            left -= more
    while taken and estimate(text(taken)) >= room:
        taken.pop()
    return text(taken) if taken else ""


def _rules_of(bundle: set[int], quotes: Sequence[Quote]) -> set[int]:
    """A rule or a lift stands under the rules' heading with what reads as ending it."""
    return {at for at in bundle if quotes[at].role} if quotes[min(bundle)].role in (Role.RULE, Role.LIFT) else set()


def _said(quote: Quote, is_current: bool, room: int, say: Phrases, date: dict[str, str]) -> str:
    text = quote.text
    if not (quote.is_excerpt or quote.role) and (over := estimate(text) / (room * (0.35 if is_current else 0.15))) > 1:
        text = fold(text, quote.seq, max(320 if quote.weight else 80, int(len(text) / over)))
    note = say.lifts if quote.role is Role.LIFT else say.current if is_current else ""
    labels = {"agent-asked": quote.question, "note": note, **date}
    return tagged("said", text, seq=quote.seq, **{name: label for name, label in labels.items() if label})


def _question_before(tail: Sequence[Event], asked: str, say: Phrases) -> str:
    """The question, if the cut falls between it and a short answer."""
    first = next((event for event in tail if event.origin in (Origin.USER, Origin.ASSISTANT)), None)
    question = question_for(text_of(first), asked) if first and first.origin is Origin.USER else ""
    return question and f"{say.asked} {inert(question)}"
