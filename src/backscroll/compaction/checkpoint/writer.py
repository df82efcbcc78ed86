"""Sharing a checkpoint's budget among its sections.

Working state has its room already. The user's rules come next, and then the summary. Each other section takes a share
of what is left, up to what it is worth: the agent pays for every token of a checkpoint at every step.
"""

from collections.abc import Sequence
from typing import NamedTuple

from backscroll.compaction.checkpoint import attachments, ledger, names, pins, state, summary, user_quotes
from backscroll.compaction.checkpoint.cues import Role
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.phrases import Phrases, phrases_for
from backscroll.compaction.checkpoint.pins import PinText
from backscroll.compaction.checkpoint.quote_ranks import Quote
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.compaction.plan import Plan
from backscroll.history.nodes import Node
from backscroll.history.state_values import Value
from backscroll.history.tokens import MESSAGE_TOKENS, estimate

TAG = "backscroll-checkpoint"
_FRAME_TOKENS = 90
_LEAST_DATED = 200  # a smaller checkpoint has no room for a date beside its summary
_AMPLE_SUMMARY = 700  # a small checkpoint gives the summary a larger share, up to this length
_ROOTS_TO_TARGET = 1.65  # three or four roots then fit, and more if they are brief
_RULES_FRAME_TOKENS, _QUOTE_FRAME_TOKENS = 70, 14
_LEAST_QUOTES = 250
_QUOTES_WORTH = 1400
_SORTS_IN_BRIEF = ("changed", "failed", "committed", "checked", "called")


class SummaryRoom(NamedTuple):
    target: int  # the length to ask of a first summary
    roots: int  # past this, the roots are merged
    most: int  # all that the checkpoint can give them
    longest: int  # a summary of up to this length is cut to `most`, and a longer one is refused


def summary_room(plan: Plan, notes: Notes) -> SummaryRoom:
    """The lengths for the summary. However many rules there are, it keeps about a quarter of the room."""
    size = plan.shared_size
    free, least = size - _FRAME_TOKENS, int(size * 0.28)
    longest = int(free * 0.75)
    most = min(longest, max(free - _weigh_rules(notes), least))
    target = max(least, min(int(most / _ROOTS_TO_TARGET), _AMPLE_SUMMARY))
    return SummaryRoom(target, min(int(target * _ROOTS_TO_TARGET), most), most, longest)


def write(plan: Plan, summary_text: str, roots: Sequence[Node], notes: Notes) -> str:
    say, size, tail, working = phrases_for(notes.language), plan.shared_size, plan.tail, plan.state
    room, rules = summary_room(plan, notes), _weigh_rules(notes)
    date = say.up_to.format(day=notes.last_day) if notes.last_day and size >= _LEAST_DATED else ""
    opening = say.opening.format(first=min(r.first_seq for r in roots), last=max(r.last_seq for r in roots), date=date)
    start, end = f"<{TAG}>\n{opening}\n{summary.write(summary_text, roots, room.target, room.most, say)}", f"</{TAG}>"
    left = size - MESSAGE_TOKENS - estimate(start) - estimate(end) - 4

    def share(part: float, least: int = 0) -> int:
        return min(left, max(int(left * part), least))

    def spend(text: str) -> str:
        nonlocal left
        left -= estimate(text) + 1
        return text

    attached = spend(attachments.write(notes.attached, min(share(0.1, 90), left - rules), say))
    nodes = spend(_map_of(roots, min(share(0.07, 70 if left > 400 else 0), left - rules), say))
    quotes_part = 0.4 if notes.deeds or len(notes.names) > 50 else 0.8
    quotes_worth = _weigh(_possible_rules(notes)) + min(room.target, _QUOTES_WORTH)
    words_room = min(share(quotes_part, max(rules, _LEAST_QUOTES)), max(quotes_worth, _LEAST_QUOTES))
    words = spend(user_quotes.write(notes, tail, words_room, say, working.requests))
    deeds = spend(ledger.write(notes.deeds, share(0.33), say))
    seen = names.write(notes.names, tail, start + working.text + words + deeds, min(left, int(size * 0.3)), say)
    return "\n".join(filter(None, [start, working.text, words, deeds, attached, seen, nodes, end]))


def write_brief(opening: str, notes: Notes, in_hand: dict[Value, str], pinned: Sequence[PinText], size: int) -> str:
    """The sections that need no model, in about `size` tokens, for an agent whose host wrote the summary."""
    say, left = phrases_for(notes.language), size - estimate(opening)
    rules = max(min(_weigh_rules(notes), int(left * 0.6)), min(_weigh(_possible_rules(notes)), left // 3))
    pins_text = pins.write_as_text(pinned, min(left // 3, (left - rules) // 2))
    left -= estimate(pins_text)
    working = state.write(in_hand, min(left // 2, int((left - rules) * 0.7)), notes, notes.state)
    left -= working.tokens
    deeds = [deed for deed in notes.deeds if deed.sort in _SORTS_IN_BRIEF or deed.job]
    for_deeds = estimate(ledger.write(deeds, min(int(left * 0.4), left - rules), say))
    words = user_quotes.write(notes, (), left - for_deeds, say, working.requests, is_unmarked=True)
    done = ledger.write(deeds, left - estimate(words), say)
    return "\n".join(filter(None, [opening, words, pins_text, working.text, done]))


def _weigh_rules(notes: Notes) -> int:
    """About how much room the user's rules need, with what lifted them."""
    return _weigh([quote for quote in _possible_rules(notes) if quote.is_certain])


def _possible_rules(notes: Notes) -> list[Quote]:
    return [quote for quote in notes.quotes if quote.role in (Role.RULE, Role.LIFT)]


def _weigh(quotes: Sequence[Quote]) -> int:
    texts = {quote.text for quote in quotes}
    return sum((estimate(text) + _QUOTE_FRAME_TOKENS for text in texts), _RULES_FRAME_TOKENS) if texts else 0


def _map_of(roots: Sequence[Node], room: int, say: Phrases) -> str:
    """The section that lists the roots of the DAG, to expand from."""
    items = [Item(at, f"{root.id} {root.kind} #{root.first_seq}-#{root.last_seq}") for at, root in enumerate(roots)]
    return section("map", say.map, items, room, say)
