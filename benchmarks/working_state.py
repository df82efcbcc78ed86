"""What the first request after a mid-turn compaction holds, on the real host, with stock DSH and with Backscroll."""

import re
from collections.abc import Callable

from benchmarks.hosts import host_with
from benchmarks.table import print_table
from tests.support.server import Reply, Request
from tests.support.working_state import ITEMS, begin, counts, first_request_after_compaction, text

ROWS = {
    "request": "The lines of the request in hand",
    "goal": "A `/goal`'s items, mid-round",
    "plan": "An approved plan's steps",
    "todo": "To-dos",
    "skill": "A loaded skill's steps",
    "findings": "A subagent's findings",
    "root": "The lines of AGENTS.md",
    "nested": "The lines of a nested AGENTS.md",
    "catalogue": "The skill catalogue's entry",
}
_ITEM = re.compile(r"[a-z]+ item \d+: [a-z ]+\.")


def keeps_all(request: Request) -> Reply:
    return Reply("\n".join(dict.fromkeys(_ITEM.findall(request.text))) or "Some work was done.")


def keeps_nothing(_: Request) -> Reply:
    return Reply("Some work was done.")


def kept(engine: str, summariser: Callable[[Request], Reply]) -> dict[str, int]:
    """The goal is counted at a second compaction, which comes in its first round."""
    with host_with("dsh", engine) as host:
        if engine == "Backscroll":
            host.install(mode="direct", clearing="off")  # or stubs would make room, and no summary come
        host.server.on_summary = summariser
        begin(host, "small", stock={"headroomTokens": 4096})
        held = counts(first_request_after_compaction(host, text("request")))
        return held | {"goal": counts(first_request_after_compaction(host, f"/goal {text('goal')}"))["goal"]}


if __name__ == "__main__":
    columns = {
        f"{engine}, summary keeps {what}": kept(engine, summariser)
        for what, summariser in [("all", keeps_all), ("nothing", keeps_nothing)]
        for engine in ("Stock", "Backscroll")
    }
    print_table(
        ["Left after one compaction", "Of", *columns],
        ([name, str(len(ITEMS[kind])), *(str(held[kind]) for held in columns.values())] for kind, name in ROWS.items()),
    )
