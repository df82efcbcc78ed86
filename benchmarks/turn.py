"""The CPU time of one turn of a tool-heavy session, beside that of another copy of the source."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice, product
from pathlib import Path
from typing import Any

import backscroll
from benchmarks.table import print_table

CASES = list(product(("openai-chat", "anthropic"), (100, 1000)))  # a format, and the calls in view
ROUNDS, TURNS = 5, 20
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string", "description": "A file's path."}}}
TOOLS = [{"name": f"tool_{n}", "description": "Reads a file. " * 20, "parameters": PARAMETERS} for n in range(10)]


def steps(format: str) -> Iterator[list[dict[str, Any]]]:
    """Endless pairs of a call and its result, which has about 1,000 characters."""
    for n in count():
        id, arguments = f"call_{n}", {"path": f"src/module_{n}.py"}
        text = "".join(f"line {line} of module {n} holds the value {n * line}\n" for line in range(25))
        if format == "anthropic":
            call = {"type": "tool_use", "id": id, "name": "tool_0", "input": arguments}
            result = {"type": "tool_result", "tool_use_id": id, "content": text}
            yield [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        else:
            call = {"id": id, "type": "function", "function": {"name": "tool_0", "arguments": json.dumps(arguments)}}
            reply = {"role": "assistant", "content": None, "tool_calls": [call]}
            yield [reply, {"role": "tool", "tool_call_id": id, "content": text}]


def turn_milliseconds(format: str, calls: int) -> float:
    """The median of turns that append a call, append its result and ask for the context, with nothing due."""
    with tempfile.TemporaryDirectory() as folder, backscroll.connect(Path(folder, "turn.db")) as db:
        session, pairs = db.session("s", format=format, context_window=2_000_000), steps(format)
        session.append({"role": "user", "content": "Read the modules."})
        session.extend(message for pair in islice(pairs, calls - TURNS // 2) for message in pair)
        session.context(tools=TOOLS)
        times = []
        for call, result in islice(pairs, TURNS):
            started = time.process_time()
            session.append(call)
            session.append(result)
            session.context(tools=TOOLS)
            times.append((time.process_time() - started) * 1000)
    return statistics.median(times)


def measured_in(source: Path) -> list[float]:
    """One figure for each case, from a process that imports Backscroll from this folder."""
    code = "from benchmarks.turn import *; print([turn_milliseconds(*case) for case in CASES])"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(source)})
    return list(json.loads(printed))


def main(other: Path) -> None:
    sources = (Path(backscroll.__file__).parents[1], other)
    rounds = [[measured_in(source) for source in sources] for _ in range(ROUNDS)]  # in turns, to meet the same machine
    # Other work on the machine only ever adds time, so the best round counts.
    ours, theirs = (dict(zip(CASES, map(min, *figures), strict=True)) for figures in zip(*rounds, strict=True))
    print_table(
        ["Format", "Calls in view", "A turn", "÷ the other source", "÷ the turn with 100 calls"],
        [
            [
                format,
                f"{calls:,}",
                f"{turn:.2f} ms",
                f"{turn / theirs[format, calls]:.2f}",
                f"{turn / ours[format, 100]:.1f}",
            ]
            for (format, calls), turn in ours.items()
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the `src` folder of another checkout")
    main(parser.parse_args().other)
