"""Speed, size and memory at 10,000 and 100,000 events in one session, each beside its yardstick."""

import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import zstandard
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import convert_to_messages

import backscroll
from backscroll.formats.encoding import encode_message
from backscroll.history.events import Message
from backscroll.recall.terms import words
from backscroll.record.logs.host_log import catch_up, link
from backscroll.store import connect_to
from benchmarks import data
from benchmarks.engine import FillerModel
from benchmarks.table import print_table

SIZES = (10_000, 100_000)
WINDOW = 128_000
PAIRS = ["压力", "电影", "旅行", "绘画", "钢琴", "博物", "健身", "推荐", "摄影", "朋友"]
_SERVE = """
import re, sys, backscroll
with backscroll.connect(sys.argv[1]) as db:
    session = db.session("s", context_window=128_000)
    session.search("why did the session manager test fail?"), session.search("压力"), session.context()
print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
"""


def milliseconds(action: Callable[[Any], object], arguments: Iterable[Any]) -> float:
    times = []
    for argument in arguments:
        started = time.perf_counter()
        action(argument)
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def cpu_seconds(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def turn_of(session: backscroll.Session, turns: int = 60) -> float:
    def turn(number: int) -> None:
        session.append({"role": "user", "content": f"Short question number {number}."})
        session.context()

    return milliseconds(turn, range(turns))


def plain_sqlite(path: Path, texts: list[str], questions: list[str]) -> dict[str, float]:
    with closing(sqlite3.connect(path)) as db:
        db.executescript("CREATE VIRTUAL TABLE plain USING fts5 (text); CREATE TABLE raw (text)")

        def insert() -> None:
            with db:
                db.executemany("INSERT INTO plain VALUES (?)", ((text,) for text in texts))

        def ask(question: str) -> None:
            query = (
                "SELECT rowid, snippet(plain, 0, '', '', '…', 64) FROM plain WHERE plain MATCH ? ORDER BY rank LIMIT 10"
            )
            db.execute(query, (" OR ".join(f'"{word}"' for word in words(question)),)).fetchall()

        def scan(pair: str) -> None:
            db.execute("SELECT rowid FROM raw WHERE text LIKE ?", (f"%{pair}%",)).fetchall()

        ingest = cpu_seconds(insert)
        with db:
            db.executemany("INSERT INTO raw VALUES (?)", ((text,) for text in texts))
        return {
            "fts ingest": ingest,
            "fts question": milliseconds(ask, questions),
            "like": milliseconds(scan, PAIRS * 2),
        }


def linked_bytes(folder: Path, messages: list[Message]) -> int:
    with (log := folder / "session.v4.jsonl.zstd").open("wb") as file:
        for seq, message in enumerate(messages):
            body = {"role": message["role"], "content": [{"type": "text", "text": message["content"]}]}
            row = {"type": f"{message['role']}/message", "seq": seq, "surfaceOp": "append", "data": {"message": body}}
            file.write(zstandard.compress(encode_message(row) + b"\n"))
    with closing(connect_to(folder / "linked.db")) as db:
        catch_up(link(db, "s", log, format="dsh"))
    return (folder / "linked.db").stat().st_size


def measure(folder: Path, messages: list[Message], questions: list[str]) -> dict[str, float]:
    texts, path = [message["content"] for message in messages], folder / "stored.db"
    found = plain_sqlite(folder / "plain.db", texts, questions)
    with backscroll.connect(path) as db:
        session = db.session("s", context_window=WINDOW, summary_model=FillerModel())
        found["ingest"] = cpu_seconds(lambda: session.extend(messages))
    source = sum(len(text.encode()) for text in texts)
    found |= {
        "source": source / 1e6,
        "stored": path.stat().st_size / source,
        "linked": linked_bytes(folder, messages) / source,
    }
    with backscroll.connect(path) as db:
        session = db.session("s", context_window=WINDOW, summary_model=FillerModel())
        session.compact()
        found["turn"] = turn_of(session)
        found["rare"] = milliseconds(session.search, map(data.rare_word, range(0, 10_000, 100)))
        found["question"] = milliseconds(session.search, questions)
        found["pair"] = milliseconds(session.search, PAIRS * 5)
    found["memory"] = int(subprocess.check_output([sys.executable, "-c", _SERVE, path])) / 1024
    return found


def thousand_message_view(folder: Path, messages: list[Message]) -> tuple[float, float]:
    """One call of ours and one of LangChain's, with nothing due in either."""
    middleware = SummarizationMiddleware(FakeListChatModel(responses=[""]), trigger=("tokens", 10**9))
    state: Any = {"messages": convert_to_messages(messages[:1000])}
    with backscroll.connect(folder / "view.db") as db:
        session = db.session("s", context_window=1_000_000)
        session.extend(messages[:950])
        # In turns, so that both meet the same machine.
        rounds = [
            (turn_of(session, 10), milliseconds(lambda _: middleware.before_model(state, None), range(10)))
            for _ in range(10)
        ]
    return statistics.median(ours for ours, _ in rounds), statistics.median(theirs for _, theirs in rounds)


def main(data_folder: Path) -> None:
    messages = data.long_session(data_folder, SIZES[-1])
    questions = [haystack.questions[0].text for haystack in data.english_chats(data_folder)]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = (
            measure(Path(at), messages[:size], questions) for at, size in zip((first, second), SIZES, strict=True)
        )
        ours, langchain = thousand_message_view(Path(first), messages)

    def both(cell: Callable[[dict[str, float]], str]) -> list[str]:
        return [cell(small), cell(large)]

    def ratio(name: str, yardstick: str, unit: str) -> list[str]:
        return both(
            lambda found: f"{found[name] / found[yardstick]:.3f} ({found[name]:.1f} / {found[yardstick]:.1f} {unit})"
        )

    def growth(name: str, unit: str) -> list[str]:
        return [f"{small[name]:.2f} {unit}", f"{large[name] / small[name]:.2f}× ({large[name]:.2f} {unit})"]

    print_table(
        [
            "Measure",
            "Target",
            *(f"{size:,} events ({found['source']:.0f} MB)" for size, found in zip(SIZES, (small, large), strict=True)),
        ],
        [
            ["`append` + `context()`", "1.5×", *growth("turn", "ms")],
            ["Rare-term search", "2×", *growth("rare", "ms")],
            ["A question ÷ plain FTS5 BM25", "1", *ratio("question", "fts question", "ms")],
            ["Two Chinese characters ÷ `LIKE`", "0.05", *ratio("pair", "like", "ms")],
            ["Ingest CPU ÷ plain FTS5", "8", *ratio("ingest", "fts ingest", "s")],
            ["Ingest CPU", "12×", *growth("ingest", "s")],
            ["Database ÷ source, stored", "1.3", *both(lambda found: f"{found['stored']:.2f}")],
            ["Database ÷ source, linked", "0.7", *both(lambda found: f"{found['linked']:.2f}")],
            ["Memory to open, search and serve", "150 MB", *both(lambda found: f"{found['memory']:.0f} MB")],
        ],
    )
    print(f"\nOn a 1,000-message view, ÷ LangChain: {ours / langchain:.2f} ({ours:.2f} / {langchain:.2f} ms)")


if __name__ == "__main__":
    main(data.data_folder(__doc__))
