"""How fast real logs are imported, and what one more line costs as a log grows. All times are CPU times.

Usage: python -m benchmarks.importing DATA. It runs the command in its own process, so it also measures a release
that is on PYTHONPATH.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

import zstandard

from backscroll.cli import main as backscroll
from benchmarks.table import print_table

ROUNDS, LINES = 3, 9
AGENTS = ("claude-code", "codex", "pi")


def seconds_to_import(path: Path, database: Path) -> float:
    sys.argv = ["backscroll", "--db", str(database), "import", str(path)]
    output, started = TextIOWrapper(printed := BytesIO(), write_through=True), time.process_time()
    with redirect_stdout(output), redirect_stderr(output), suppress(SystemExit):
        backscroll()
    seconds = time.process_time() - started
    if b"new event" not in printed.getvalue():
        raise RuntimeError(f"{path} was not imported: {printed.getvalue().decode()}")
    return seconds


def folder_speed(data: Path, scratch: Path) -> tuple[float, float]:
    """Return the megabytes of the real logs, and how many a second of the best round imports."""
    (folder := scratch / "logs").mkdir()
    for log in (log for agent in AGENTS for log in (data / "transcripts" / agent).glob("*.jsonl")):
        shutil.copy(log, folder)
    for log in (data / "sessions").glob("*.zst"):
        with zstandard.open(log) as packed:
            (folder / log.stem).write_bytes(packed.read())
    megabytes = sum(log.stat().st_size for log in folder.iterdir()) / 1e6
    return megabytes, megabytes / min(seconds_to_import(folder, scratch / f"{n}.db") for n in range(ROUNDS))


def line(agent: str, number: int) -> str:
    message = {"role": "assistant" if number % 2 else "user", "content": f"Step {number} of the parser's tests. " * 20}
    id, parent = f"row-{number}", f"row-{number - 1}" if number else None
    rows: dict[str, dict[str, Any]] = {
        "claude-code": {"type": message["role"], "uuid": id, "parentUuid": parent, "message": message},
        "codex": {"type": "response_item", "payload": message},
        "pi": {"type": "message", "id": id, "parentId": parent, "message": message},
    }
    return json.dumps(rows[agent] | {"padding": "-" * 2300}) + "\n"


def one_more_line(agent: str, rows: int, scratch: Path) -> float:
    log, database = scratch / f"{agent}-{rows}.jsonl", scratch / f"{agent}-{rows}.db"
    log.write_text("".join(line(agent, number) for number in range(rows)))
    seconds_to_import(log, database)
    seconds = []
    for number in range(rows, rows + LINES):
        with log.open("a") as file:
            file.write(line(agent, number))
        seconds.append(seconds_to_import(log, database))
    return statistics.median(seconds)


def main(data: Path, only_folder: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        megabytes, speed = folder_speed(data, Path(name))
        print_table(["Real logs, MB", "MB a second"], [[f"{megabytes:.1f}", f"{speed:.1f}"]])
        if not only_folder:
            times = ((agent, *(one_more_line(agent, rows, Path(name)) for rows in (1000, 10_000))) for agent in AGENTS)
            print_table(
                ["One more line", "In 3 MB, ms", "In 30 MB, ms", "Ratio"],
                (
                    [agent, f"{short * 1e3:.0f}", f"{long * 1e3:.0f}", f"{long / short:.2f}"]
                    for agent, short, long in times
                ),
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--only-folder" in sys.argv)
