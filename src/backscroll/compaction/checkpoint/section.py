"""What every section is written from, and how one is fitted to its room."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.history.tokens import estimate


class Item(NamedTuple):
    order: float
    text: str
    excerpt: str = ""  # left out if the item just before it in order shows this already


def section(
    tag: str, title: str, items: Sequence[Item], room: int, say: Phrases, *, total: int = 0, joint: str = "\n"
) -> str:
    """As many of `items` as fit, taken best first and shown in their own order; or "" if none does.

    It says how many were left out, of `total` or of the items.
    """
    total = max(total, len(items))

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
