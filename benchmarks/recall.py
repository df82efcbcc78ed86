"""How often search finds the evidence for a question, and the things that people type."""

import random
import re
import sqlite3
import statistics
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import get_args

import backscroll
from backscroll.history.events import Message
from benchmarks import data
from benchmarks.engine import scratch_database, scratch_schema
from benchmarks.table import print_table

Search = Callable[[str, int], list[int]]  # a query and a limit -> positions, best first
Engine = Callable[[list[Message]], AbstractContextManager[Search]]

SAMPLES = 40
# Each kind of query: what to pick from the text, and what a person would type for it.
TYPED: dict[str, tuple[str, Callable[[str], str]]] = {
    "a path": (r"(?<![\w/])(?:/[\w.-]+){3,}\.\w{1,4}\b", str),
    "a path's tail": (r"(?<=/)[\w-]+/[\w-]+\.[a-z]{2,4}\b", str),
    "a camelCase name": (r"\b[a-z]+(?:[A-Z][a-z]+){2,}\b", str),
    "part of a camelCase name": (r"(?<=[a-z])(?:[A-Z][a-z]{2,}){2}\b", str),
    "a camelCase name's words": (
        r"\b[a-z]{3,}(?:[A-Z][a-z]{2,}){2}\b",
        lambda name: re.sub("(?=[A-Z])", " ", name).lower(),
    ),
    "part of a snake_case name": (r"(?<=[a-z]_)[a-z]{3,}_[a-z]{3,}\b", str),
    "a flag": (r"(?<= )--[a-z]+(?:-[a-z]+)*\b", str),
    "a call, with brackets": (r"\b\w{3,}\.\w{3,}\(\w*\)", str),
    "an IP address or a version": (r"\b\d+\.\d+\.\d+(?:\.\d+)?\b", str),
    "the start of a hash": (r"\b[0-9a-f]{7}(?=[0-9a-f]{5,}\b)", str),
    "a piece inside a word": (r"(?<=[a-z]{2})[a-z]{7}(?=[a-z]\b)", str),
    "a phrase of five words": (r"\b[A-Za-z]+(?: [a-z]+){4}\b", str),
    "one Chinese character": (r"[\u4e00-\u9fff]", str),
    "two Chinese characters": (r"[\u4e00-\u9fff]{2}", str),
}


@contextmanager
def ours(messages: list[Message]) -> Iterator[Search]:
    with scratch_database() as db:
        yield _search_of(db, messages)


@contextmanager
def on_server(url: str, messages: list[Message]) -> Iterator[Search]:
    with scratch_schema(url) as store, backscroll.connect(store) as db:
        yield _search_of(db, messages)


def _search_of(db: backscroll.Database, messages: list[Message]) -> Search:
    session = db.session("s")
    session.extend(messages)
    return lambda query, limit: [hit.seq for hit in session.search(query, limit=limit)]


@contextmanager
def plain_bm25(messages: list[Message]) -> Iterator[Search]:
    """FTS5 with its own English stemmer, matching any word of the query."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5 (text, content = '', tokenize = 'porter unicode61')")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(map(data.text_of, messages)))

        def search(query: str, limit: int) -> list[int]:
            match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
            rows = db.execute("SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT ?", (match, limit))
            return [at for (at,) in rows]

        yield search


def evidence_recall(engine: Engine, haystacks: Iterable[data.Haystack]) -> float:
    """The mean share of a question's evidence turns that are among the first ten hits."""
    shares = []
    for messages, questions in haystacks:
        with engine(messages) as search:
            shares += [len(evidence & set(search(text, 10))) / len(evidence) for text, evidence in questions]
    return statistics.mean(shares)


def typed_queries(engine: Engine, folder: Path) -> dict[str, float]:
    """For each kind, the share of queries whose first five hits hold what was meant. Rare things are picked."""
    sessions = data.transcripts(folder, data.CODING_AGENTS).values()
    messages = [*(message for session in sessions for message in session), *data.chinese_chat(folder)]
    texts = [data.text_of(message) for message in messages]
    everything, shares = "\n".join(texts), {}
    with engine(messages) as search:
        for kind, (pattern, typed) in TYPED.items():
            found = sorted(set(re.findall(pattern, everything)))
            picks = random.Random(0).sample(found, min(len(found), 5 * SAMPLES))
            picks = sorted(picks, key=lambda pick: everything.count(pick) > 5)[:SAMPLES]
            shares[kind] = statistics.mean(any(pick in texts[at] for at in search(typed(pick), 5)) for pick in picks)
    return shares


def report(engines: dict[str, Engine], folder: Path) -> None:
    sets = {"LoCoMo": data.locomo, "LongMemEval": data.longmemeval, "Coding logs": data.coding_logs}
    rows = []
    for name, load in sets.items():
        for split in get_args(data.Split):
            haystacks = list(load(folder, split))
            recalls = (f"{evidence_recall(engine, haystacks):.3f}" for engine in engines.values())
            rows.append([f"{name}, {split}", str(sum(len(each.questions) for each in haystacks)), *recalls])
    print_table(["Evidence recall@10", "Questions", *engines], rows)
    columns = [typed_queries(engine, folder) for engine in engines.values()]
    print_table(["Query", *engines], ([kind, *(f"{column[kind]:.2f}" for column in columns)] for kind in TYPED))


if __name__ == "__main__":
    parser = data.parser_of(__doc__)
    parser.add_argument("--db", metavar="URL", help="measure this PostgreSQL server instead, in a scratch schema")
    given = parser.parse_args()
    local: dict[str, Engine] = {"Backscroll": ours, "Plain FTS5 BM25": plain_bm25}
    report({"On PostgreSQL": partial(on_server, given.db)} if given.db else local, given.data)
