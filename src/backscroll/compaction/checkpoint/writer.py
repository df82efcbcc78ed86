"""Writing the one message that replaces a span, within its budget."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from backscroll.compaction.checkpoint.ledger import Deed
from backscroll.compaction.checkpoint.names import names_of
from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.checkpoint.phrases import Phrases, phrases_for
from backscroll.compaction.checkpoint.user_quotes import Quote, ranked
from backscroll.history.events import Event, Origin
from backscroll.history.fold import fold
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.quoting import inert, tagged
from backscroll.history.tokens import MESSAGE_TOKENS, estimate, head

TAG = "backscroll-checkpoint"
_FRAME_TOKENS = 90
_MOST_NAME_TOKENS = 3000


class Item(NamedTuple):
    order: float
    text: str
    excerpt: str = ""  # left out if the item just before it in order shows this already


def summary_room(size: int) -> tuple[int, int]:
    """The length to ask of the summary, and the most that it may take."""
    return int(size * 0.28), int((size - _FRAME_TOKENS) * 0.75)


def write(size: int, summary: str, roots: Sequence[Node], notes: Notes, tail: Sequence[Event]) -> str:
    """Each part takes a share of what the parts before it left."""
    say = phrases_for(notes.language)
    opening = say.opening.format(first=min(r.first_seq for r in roots), last=max(r.last_seq for r in roots))
    if any(root.kind is NodeKind.DIGEST for root in roots):
        summary = _with_digests(summary, roots, *summary_room(size), say)
    elif estimate(inert(summary)) > (most := summary_room(size)[1]):  # kept from a larger window, with no model
        summary = head(inert(summary), most - 2) + "…"
    start, end = f"<{TAG}>\n{opening}\n" + tagged("summary", f"\n{summary}\n"), f"</{TAG}>"
    left = size - MESSAGE_TOKENS - estimate(start) - estimate(end) - 4

    def section(tag: str, title: str, items: Sequence[Item], room: float, total: int = 0, joint: str = "\n") -> str:
        nonlocal left
        text = _section(tag, title, items, min(left, int(room)), max(total, len(items)), joint, say)
        left -= estimate(text) + 1
        return text

    nodes = section("map", say.map, _map(roots), max(left * 0.07, 70 if left > 400 else 0))
    words_room = max(left * (0.4 if notes.deeds or len(notes.names) > 50 else 0.8), min(left, 250))
    is_current = not any(event.origin is Origin.USER for event in tail)
    quotes = _quotes(notes.quotes, int(words_room), say.current if is_current else "")
    words = section("user-words", say.words, quotes, words_room, notes.user_messages)
    ledger = section("ledger", say.ledger, _ledger(notes.deeds, say), left * 0.3)
    shown = [name for event in tail for part in event.parts for name in names_of(part)]
    unseen = _names(notes.names, set(shown), start + words + ledger)
    names = section("names", say.names, unseen, _MOST_NAME_TOKENS, joint=" ")
    return "\n".join(filter(None, [start, words, ledger, names, nodes, end]))


def _section(tag: str, title: str, items: Sequence[Item], room: int, total: int, joint: str, say: Phrases) -> str:
    """As many of `items` as fit, taken best first and shown in their own order."""

    def text(kept: Sequence[Item]) -> str:
        more = "\n" + say.more.format(count=total - len(kept)) if total > len(kept) else ""
        return f"<{tag}>\n{title}\n{joint.join(_shown(kept))}{more}\n</{tag}>"

    kept: list[Item] = []
    left: float = room - estimate(text([]))
    for item in items:
        if left < 3:
            break
        # Less a half, since each estimate is rounded up; the loop below keeps the sum honest.
        if (cost := estimate(joint + item.text) - 0.5) <= left:
            kept.append(item)
            left -= cost
    while kept and estimate(text(kept)) >= room:
        kept.pop()
    return text(kept) if kept else ""


def _shown(items: Sequence[Item]) -> Iterator[str]:
    whole = ""
    for item in sorted(items, key=lambda item: item.order):
        if not item.excerpt:
            whole = item.text
        if not item.excerpt or item.excerpt not in whole:
            yield item.text


def _with_digests(summary: str, roots: Sequence[Node], room: int, most: int, say: Phrases) -> str:
    runs = [list(run) for is_digest, run in groupby(roots, lambda root: root.kind is NodeKind.DIGEST) if is_digest]
    digests = [digest for run in runs for digest in run]
    ranges = [f"#{run[0].first_seq}-#{run[-1].last_seq}" for run in runs]
    label = say.digest.format(seqs=", ".join(ranges if len(ranges) <= 4 else [ranges[0], "…", *ranges[-2:]]))
    # A summary from before the digest is the older news, and gives way to it.
    earlier = head(inert(summary), room - 40 if roots[-1].awaits_summary else most - estimate(label) - 4)
    left = min(room // 2 if earlier else room, most - estimate(earlier)) - estimate(label)
    excerpts: list[str] = []
    for line in reversed("\n".join(digest.text for digest in digests).split("\n")):
        left -= estimate(inert(line)) + 1
        if left < 0:
            break
        excerpts.insert(0, line)
    return "\n".join(filter(None, [earlier + "…" * (0 < len(earlier) < len(inert(summary))), label, *excerpts]))


def _quotes(quotes: Sequence[Quote], room: int, current_label: str) -> list[Item]:
    messages = [quote for quote in quotes if not quote.is_excerpt]
    if not messages:
        return []
    best_first = ranked(quotes)
    current = messages[-1] if current_label else None
    if current:
        best_first.sort(key=lambda quote: quote != current)
    items = []
    for quote in best_first:
        text = quote.text
        if not quote.is_excerpt and (over := estimate(text) / (room * (0.35 if quote == current else 0.15))) > 1:
            text = fold(text, quote.seq, max(320 if quote.weight else 80, int(len(text) / over)))
        labels = {"note": current_label} if quote == current else {}
        said = tagged("said", text, seq=quote.seq, **labels)
        items.append(Item(quote.seq + 0.5, said, text) if quote.is_excerpt else Item(quote.seq, said))
    return items


def _ledger(deeds: Sequence[Deed], say: Phrases) -> list[Item]:
    """The newest of each sort first, so that no sort crowds out another."""
    sorts: dict[str, int] = {}
    ranked_lines = []
    for deed in reversed(deeds):
        sort = "failed" if deed.failed else deed.action
        sorts[sort] = sorts.get(sort, 0) + 1
        line = f"#{deed.seq} {getattr(say, deed.action)} {deed.subject}"
        if deed.failed:
            line += f" → {say.failed}: {deed.outcome}"
        elif deed.action == "ran":
            line += f" → {deed.outcome or say.no_output}"
        ranked_lines.append((sorts[sort] * (1 if sort == "changed" else 2), Item(deed.seq, inert(line))))
    return [item for _, item in sorted(ranked_lines, key=lambda pair: pair[0])]


def _names(names: Iterable[str], in_tail: set[str], written: str) -> list[Item]:
    return [Item(at, name) for at, name in enumerate(names) if name not in in_tail and name not in written]


def _map(roots: Sequence[Node]) -> list[Item]:
    return [Item(at, f"{root.id} {root.kind} #{root.first_seq}-#{root.last_seq}") for at, root in enumerate(roots)]
