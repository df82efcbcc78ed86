"""How long the hook takes on a Claude Code log of 30 MB, from the start of its process to the end.

Usage: python -m benchmarks.hook DATA. The log is the real sessions, chained again and again under new ids.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import zstandard

from backscroll.record.logs.watching import Watcher
from benchmarks.data import data_folder
from benchmarks.table import print_table

LOG_BYTES, NEW_ROWS, ROUNDS = 30_000_000, 20, 5


def endless_rows(data: Path) -> Iterator[bytes]:
    rows = []
    for path in sorted(data.glob("sessions/claude-code-*.jsonl.zst")):
        with zstandard.open(path, "rt", encoding="utf-8") as lines:
            rows += [row for row in map(json.loads, lines) if "message" in row and not row.get("isSidechain")]
    for number in count():
        ids = {"uuid": f"row-{number}", "parentUuid": f"row-{number - 1}" if number else None, "sessionId": "long"}
        yield json.dumps(rows[number % len(rows)] | ids).encode() + b"\n"


def timed(database: Path, *arguments: str, stdin: str = "") -> tuple[float, float, str]:
    """Run the command, and return its seconds on the clock and of CPU, and its output."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command = [sys.executable, "-P", "-m", "backscroll", "--db", str(database), *arguments]
    started, used = time.perf_counter(), cpu()
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, cpu() - used, done.stdout


def main() -> None:
    rows = endless_rows(data_folder(__doc__))
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "long.jsonl")).open("wb", buffering=0) as file:
        database = Path(folder, "backscroll.db")

        def hook(source: str) -> tuple[float, float, str]:
            file.writelines(islice(rows, NEW_ROWS))
            event = {"session_id": "long", "transcript_path": str(log), "source": source}
            return timed(database, "hook", "claude-code", stdin=json.dumps(event))

        while file.tell() < LOG_BYTES:
            file.write(next(rows))
        with Watcher(database, [Path(folder)], redact=None, warn=lambda text: None) as watcher:  # as the server does
            while watcher.catch_up():
                pass
        runs = {
            "At the first compaction": [hook("compact")],
            "At a later one": [hook("compact") for _ in range(ROUNDS)],
            "When a session starts": [hook("startup") for _ in range(ROUNDS)],
        }
    table = [
        [name, *(f"{statistics.median(run[at] for run in timings):.2f}" for at in (0, 1)), len(timings[-1][2])]
        for name, timings in runs.items()
    ]
    print_table(["The hook", "Seconds", "CPU seconds", "Characters printed"], table)


if __name__ == "__main__":
    main()
