"""Search on PostgreSQL: in one long session, and in a short one beside many others."""

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import backscroll
from backscroll.history.events import Message
from backscroll.recall.query import Query
from backscroll.store import connect_to
from backscroll.store.location import location_of
from benchmarks import data
from benchmarks.engine import scratch_schema
from benchmarks.speed import PAIRS, milliseconds
from benchmarks.table import print_table

LONG, SHORT, OTHERS, EVENTS_OF_OTHERS = 100_000, 1000, 10_000, 4
Queries = dict[str, Sequence[str]]


def long_session(url: str, messages: list[Message], queries: Queries) -> None:
    with backscroll.connect(url) as db:
        session, started = db.session("s"), time.monotonic()
        session.extend(messages)
        rows = [
            ["Ingest", f"{time.monotonic() - started:.0f} s"],
            ["Size of the index", f"{index_bytes(url) / 1e6:.0f} MB"],
        ]
        rows += ([kind, f"{milliseconds(session.search, texts):.1f} ms"] for kind, texts in queries.items())
    print_table([f"{len(messages):,} events", "Median"], rows)


def index_bytes(url: str) -> int:
    with closing(connect_to(location_of(url))) as db, db.reading():
        return int(db.execute("SELECT pg_total_relation_size('terms')").fetchone()[0])


def among_others(empty_url: str, full_url: str, messages: list[Message], queries: Queries) -> None:
    with backscroll.connect(empty_url) as empty, backscroll.connect(full_url) as full:
        alone, beside = empty.session("s"), full.session("s")
        alone.extend(messages[:SHORT])
        for other in range(OTHERS):
            if other % (OTHERS // SHORT) == 0:  # as on a server, its rows lie among the others'
                beside.append(messages[other * SHORT // OTHERS])
            full.session(f"other {other}").extend(messages[other * EVENTS_OF_OTHERS :][:EVENTS_OF_OTHERS])
        rows = []
        for kind, texts in queries.items():
            # In turns, so that both meet the same machine.
            rounds = [[milliseconds(session.search, texts) for session in (alone, beside)] for _ in range(3)]
            first, second = map(min, zip(*rounds, strict=True))
            rows.append([kind, f"{first:.1f} ms", f"{second:.1f} ms ({second / first:.2f}×)"])
    with closing(connect_to(location_of(full_url))) as db:
        index = db.dialect.search_index

        def pick(question: str) -> None:
            with db.reading():
                index.best_sessions(db, Query.parse(question).words, 200)

        def erase(session: int) -> None:
            with db.writing():
                index.erase_sessions(db, [session])

        time_of = partial(milliseconds, pick)
        rows += ([f"Picking sessions: {kind}", "", f"{time_of(texts):.1f} ms"] for kind, texts in queries.items())
        rows.append(["Erasing a session's entries", "", f"{milliseconds(erase, range(100, 120)):.1f} ms"])
    print_table([f"{SHORT:,} events", "Alone", f"Beside {OTHERS:,} sessions"], rows)


def main() -> None:
    parser = data.parser_of(__doc__)
    parser.add_argument("--db", metavar="URL", required=True, help="a server on which to make scratch schemas")
    given = parser.parse_args()
    messages = data.long_session(given.data, LONG)
    queries: Queries = {
        "A rare term": [data.rare_word(seq) for seq in range(0, SHORT, 25)],
        "Two Chinese characters": PAIRS * 2,
        "A question": [haystack.questions[0].text for haystack in data.english_chats(given.data)][:30],
    }
    with scratch_schema(given.db) as url:
        long_session(url, messages, queries)
    with scratch_schema(given.db) as empty, scratch_schema(given.db) as full:
        among_others(empty, full, messages, queries)


if __name__ == "__main__":
    main()
