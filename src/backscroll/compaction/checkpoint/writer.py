"""Sharing a checkpoint's budget among its sections."""

from collections.abc import Sequence

from backscroll.compaction.checkpoint import ledger, names, node_map, summary, user_quotes
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.phrases import phrases_for
from backscroll.compaction.plan import Plan
from backscroll.history.nodes import Node
from backscroll.history.tokens import MESSAGE_TOKENS, estimate

TAG = "backscroll-checkpoint"
_FRAME_TOKENS = 90
_LEAST_DATED = 200  # a smaller checkpoint has no room for a date beside its summary


def summary_room(size: int) -> tuple[int, int]:
    """The length to ask of the summary, and the most that it may take."""
    return int(size * 0.28), int((size - _FRAME_TOKENS) * 0.75)


def write(plan: Plan, summary_text: str, roots: Sequence[Node], notes: Notes) -> str:
    """The working state has its room already. Each other section takes a share of what those before it left."""
    say, size, tail, state = phrases_for(notes.language), plan.shared_size, plan.tail, plan.state
    date = say.up_to.format(day=notes.last_day) if notes.last_day and size >= _LEAST_DATED else ""
    opening = say.opening.format(first=min(r.first_seq for r in roots), last=max(r.last_seq for r in roots), date=date)
    start, end = f"<{TAG}>\n{opening}\n{summary.write(summary_text, roots, *summary_room(size), say)}", f"</{TAG}>"
    left = size - MESSAGE_TOKENS - estimate(start) - estimate(end) - 4

    def share(part: float, least: int = 0) -> int:
        return min(left, max(int(left * part), least))

    def spend(text: str) -> str:
        nonlocal left
        left -= estimate(text) + 1
        return text

    nodes = spend(node_map.write(roots, share(0.07, 70 if left > 400 else 0), say))
    words_room = share(0.4 if notes.deeds or len(notes.names) > 50 else 0.8, 250)
    words = spend(user_quotes.write(notes, tail, words_room, say, state.requests))
    deeds = spend(ledger.write(notes.deeds, share(0.33), say))
    seen = names.write(notes.names, tail, start + state.text + words + deeds, min(left, int(size * 0.3)), say)
    return "\n".join(filter(None, [start, state.text, words, deeds, seen, nodes, end]))
