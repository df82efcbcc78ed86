"""Backscroll beside OpenLCM, wherever the two do the same job."""

import sqlite3
import statistics
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from backscroll.history.events import Message
from benchmarks import data, fidelity, recall
from benchmarks.rivals import with_openlcm
from benchmarks.rivals.tool import Opener, for_fidelity, for_recall, ours, scratch
from benchmarks.speed import PAIRS, cpu_seconds, milliseconds
from benchmarks.table import print_table

EVENTS = 10_000


def database_bytes(path: Path) -> int:
    """By pages, so that it makes no difference how much is still in a write-ahead log."""
    with closing(sqlite3.connect(path)) as db:
        return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])


def ordinary_turn(agent: fidelity.Agent) -> float:
    """A reply and the next question go in and a view comes out, on the turns that call no summariser."""
    times = []
    for number in range(60):
        messages = [
            {"role": "assistant", "content": f"Short answer number {number}."},
            {"role": "user", "content": f"Short question number {number}."},
        ]
        calls, started = len(agent.prompts), time.perf_counter()
        agent.step(messages)
        if len(agent.prompts) == calls:
            times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def speed(opener: Opener, messages: list[Message], questions: list[str]) -> dict[str, str]:
    searches = {
        "Rare-term search": [data.rare_word(seq) for seq in range(0, EVENTS, 100)],
        "A question": questions,
        "Two Chinese characters": PAIRS * 5,
    }
    with scratch(opener) as (tool, path):
        found = {"Ingest CPU": f"{cpu_seconds(lambda: tool.ingest(messages)):.1f} s"}
        size = database_bytes(path) / sum(len(message["content"].encode()) for message in messages)
        for name, queries in searches.items():
            # A search that finds nothing is quick, so the time alone would mislead.
            answered = statistics.mean(bool(tool.search(query, 10)) for query in queries)
            taken = milliseconds(lambda query: tool.search(query, 10), queries)
            found[name] = f"{taken:.2f} ms ({answered:.0%} with hits)"
        found["One ordinary turn"] = f"{ordinary_turn(tool.agent):.2f} ms"
    return found | {"Database ÷ source": f"{size:.2f}"}


def main(folder: Path) -> None:
    recall.report(
        {
            "Backscroll": recall.ours,
            "OpenLCM": for_recall(with_openlcm.opened),
            "OpenLCM, by relevance": for_recall(partial(with_openlcm.opened, sort="relevance")),
        },
        folder,
    )
    fidelity.report(
        {
            "Backscroll": fidelity.ours,
            "OpenLCM, capped": for_fidelity(partial(with_openlcm.opened, **with_openlcm.CAPPED)),
        },
        folder,
    )
    messages = data.long_session(folder, EVENTS)
    questions = [haystack.questions[0].text for haystack in data.longmemeval(folder)]
    tools: dict[str, Opener] = {"Backscroll": ours, "OpenLCM": with_openlcm.opened}
    columns = [speed(opener, messages, questions) for opener in tools.values()]
    print_table(
        [f"At {EVENTS:,} events", *tools], ([name, *(column[name] for column in columns)] for name in columns[0])
    )


if __name__ == "__main__":
    main(data.data_folder(__doc__))
