"""Checking that a session keeps the promises."""

from collections import defaultdict
from collections.abc import Iterator

from backscroll.history.nodes import Source
from backscroll.recall.expand import sources_under
from backscroll.store.events import State
from backscroll.store.session import SessionStore


def coverage_faults(store: SessionStore) -> Iterator[str]:
    """Each covered event must lie, whole, under exactly one path of the DAG; and no other event may."""
    checkpoint = store.graph.current()
    stretches: dict[int, list[Source]] = defaultdict(list)
    for root in checkpoint.roots if checkpoint else ():
        for source in sources_under(store, root):
            stretches[source.seq].append(source)
    for row in store.events.between():
        found = stretches.pop(row.seq, [])
        if row.state != State.COVERED:
            if found:
                yield f"event {row.seq} is {row.state}, and yet under a summary"
        elif [0, *(source.end for source in found)] != [*(source.start for source in found), None]:
            yield f"event {row.seq} is not under exactly one path of the summaries"
    for seq in stretches:
        yield f"a summary points at event {seq}, which does not exist"
