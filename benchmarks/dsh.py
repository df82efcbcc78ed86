"""Stock DSH, tuned stock and Backscroll, on the real host against a scripted model."""

import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.table import print_table
from tests.support import cases
from tests.support.host import Host
from tests.support.server import Reply, Request, ScriptedServer, plausible_summary
from tests.support.talk import prose

# Each engine's settings for the stock row. Its summary cap follows headroomTokens.
ENGINES = {"Stock": None, "Tuned stock": {"headroomTokens": 4096}, "Backscroll": None}
CASES: dict[str, Callable[..., Iterator[Any]]] = {
    **{
        f"{window}, 60 Chinese turns of {tokens:,} tokens, {rate} a character": partial(
            cases.chinese_session, model=model, tokens=tokens, per_character=rate
        )
        for window, model, tokens in [("32K", "small", 1000), ("128K", "large", 3600)]
        for rate in (0.6, 1)
    },
    "a 150k-token message on 128K": cases.oversized_message,
    "1M to 128K, holding 300k": cases.switch_to_smaller_model,
    "45 turns, every summary truncated": partial(cases.failing_summaries, reply=cases.TRUNCATED),
    "45 turns, every summary a 500": partial(cases.failing_summaries, reply=cases.SERVER_ERROR),
}
SUMMARY_SECONDS = 1.0


@contextmanager
def host_with(engine: str) -> Iterator[Host]:
    with tempfile.TemporaryDirectory() as folder, ScriptedServer() as server:
        host = Host(Path(folder), server)
        try:
            yield host.install() if engine == "Backscroll" else host
        finally:
            host.stop()


def outcome(case: Callable[..., Iterator[Any]], engine: str) -> str:
    with host_with(engine) as host:
        failed = sum(turn.finish_reason != "completed" for turn in case(host, ENGINES[engine]))
        return f"{failed} failed, {len(host.server.summaries)} calls"


def waiting(engine: str) -> str:
    def slowly(request: Request) -> Reply:
        time.sleep(SUMMARY_SECONDS)
        return plausible_summary(request)

    with host_with(engine) as host:
        host.server.on_summary = slowly
        host.start("large", stock=ENGINES[engine]).say("Hello.")
        waited = 0
        for turn in range(40):
            started = time.monotonic()
            host.say(prose(turn, 2100))
            waited += time.monotonic() - started >= SUMMARY_SECONDS
            time.sleep(0.4)
        return f"{waited} waited"


def ordinary_turns() -> list[float]:
    """Median milliseconds for stock and for Backscroll, taking turns so that both meet the same machine."""
    with ExitStack() as stack:
        hosts = [stack.enter_context(host_with(engine)).start("huge") for engine in ("Stock", "Backscroll")]
        times: list[list[float]] = [[], []]
        for turn in range(220):
            for host, taken in zip(hosts, times, strict=True):
                started = time.perf_counter()
                host.say(prose(turn, 30))
                taken.append((time.perf_counter() - started) * 1000)
                time.sleep(0.03)
        return [statistics.median(taken[20:]) for taken in times]


def sidecar_megabytes() -> float:
    with host_with("Backscroll") as host:
        host.start("large").say("Hello.")
        turn = 0
        while host.inside("return ctx.agents.get('s').session.seq") < 10_000:
            host.say(prose(turn := turn + 1, 150))
        host.call("lcm_recall", query="invoice refund")
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{host.sidecar_pid()}/status").read_text())
        return int(peak[0]) / 1024


if __name__ == "__main__":
    stock, ours = ordinary_turns()
    print(f"An ordinary turn: {stock:.1f} ms stock, {ours:.1f} ms with Backscroll ({ours / stock - 1:+.0%})")
    print_table(
        ["Session", *ENGINES], ([name, *(outcome(case, engine) for engine in ENGINES)] for name, case in CASES.items())
    )
    print(f"| 40 turns with pauses, summaries of {SUMMARY_SECONDS:g} s | {' | '.join(map(waiting, ENGINES))} |")
    print(f"\nThe sidecar's peak memory at 10,000 events: {sidecar_megabytes():.0f} MB")
