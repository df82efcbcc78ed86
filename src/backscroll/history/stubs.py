"""The one line that stands in a view for a cleared result, argument or image."""

import re
from collections.abc import Sequence

from backscroll.history.events import RECALL_TOOL
from backscroll.history.fold import pointer

_STUB = re.compile(
    rf"\[Cleared(?: [^\n,]{{1,200}})?, (?P<size>\d[\d,]{{0,14}}) (?:characters|bytes)[^\n]{{0,1200}} "
    rf"{RECALL_TOOL} expand seq=\d{{1,10}}\]"
)


def stub(what: str, size: int, seq: int, details: Sequence[str] = (), *, unit: str = "characters") -> str:
    """`size` is exact, which is how `sync` knows what the stub stands for."""
    what = " ".join(what.replace(",", " ").split())[:200]
    return "; ".join([f"[Cleared {what}, {size:,} {unit}", *filter(None, details), pointer(seq)])


def size_in(text: str) -> int | None:
    """The size that a stub gives; None if the text is anything else."""
    match = _STUB.fullmatch(text)
    return int(match["size"].replace(",", "")) if match else None


def is_stub(text: str) -> bool:
    return size_in(text) is not None
