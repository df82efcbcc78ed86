"""The summary, with excerpts for whatever only a digest covers."""

from collections.abc import Sequence
from itertools import groupby

from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.digest import from_line, is_gap
from backscroll.history.events import RECALL_TOOL
from backscroll.history.nodes import Node, NodeKind
from backscroll.history.quoting import inert, tagged
from backscroll.history.tokens import estimate, head

_POINTER_TOKENS, _GAP_TOKENS = 24, 28


def weigh_summaries(roots: Sequence[Node]) -> int:
    return sum(estimate(inert(text)) + 1 for text in _summaries(roots))


def joined(roots: Sequence[Node], most: int) -> str:
    """The roots' summaries, oldest first. Past `most` tokens, the oldest give way to a pointer; the newest never."""
    read = [root for root in roots if root.kind is not NodeKind.DIGEST]
    texts, left, kept = _summaries(read), most, 0
    if weigh_summaries(read) <= most:
        return "\n".join(texts)
    for text in reversed(texts):
        left -= estimate(inert(text)) + 1
        if kept and left < _POINTER_TOKENS:
            break
        kept += 1
    if kept == len(texts):
        return "\n".join(texts)
    last = read[-kept - 1]
    return "\n".join([f"[#{read[0].first_seq}-#{last.last_seq}] … {RECALL_TOOL} describe", *texts[-kept:]])


def _summaries(roots: Sequence[Node]) -> list[str]:
    read = [root for root in roots if root.kind is not NodeKind.DIGEST]
    return [root.text if len(read) == 1 else f"[#{root.first_seq}-#{root.last_seq}]\n{root.text}" for root in read]


def write(summary: str, roots: Sequence[Node], room: int, most: int, say: Phrases) -> str:
    """`room` is the length that was asked for, and `most` what it may take."""
    if any(root.kind is NodeKind.DIGEST for root in roots):
        summary = _with_digests(summary, roots, room, most, say)
    elif estimate(inert(summary)) > most:  # kept from a larger window, with no model
        summary = head(inert(summary), most - 2) + "…"
    return tagged("summary", f"\n{summary}\n")


def _with_digests(summary: str, roots: Sequence[Node], room: int, most: int, say: Phrases) -> str:
    runs = [list(run) for is_digest, run in groupby(roots, lambda root: root.kind is NodeKind.DIGEST) if is_digest]
    digests = [digest for run in runs for digest in run]
    ranges = [f"#{run[0].first_seq}-#{run[-1].last_seq}" for run in runs]
    label = say.digest.format(seqs=", ".join(ranges if len(ranges) <= 4 else [ranges[0], "…", *ranges[-2:]]))
    # A summary from before the digest is the older news, and gives way to it.
    earlier = head(inert(summary), room - 40 if roots[-1].awaits_summary else most - estimate(label) - 4)
    left = min(room // 2 if earlier else room, most - estimate(earlier)) - estimate(label)
    lines = [line for digest in digests for line in digest.text.split("\n") if line]
    start = len(lines)
    # What is skipped may reverse any older line, so the excerpts end at a gap.
    while start and not is_gap(line := lines[start - 1]):
        left -= estimate(inert(line)) + 1
        if left < (_GAP_TOKENS if start > 1 else 0):
            break
        start -= 1
    excerpts = from_line(lines, start) if start < len(lines) else []
    return "\n".join(filter(None, [earlier + "…" * (0 < len(earlier) < len(inert(summary))), label, *excerpts]))
