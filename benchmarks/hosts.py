"""A host's stock compaction beside Backscroll, on the real host against a scripted model: `dsh`, `pi` or `opencode`."""

import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.table import print_table
from tests.support.cases import HARD_SESSIONS, RULE, TRUNCATED
from tests.support.host import Host
from tests.support.opencode import OpenCode
from tests.support.pi import Pi
from tests.support.server import Reply, Request, ScriptedServer, plausible_summary
from tests.support.talk import prose

HOSTS = {"dsh": Host, "pi": Pi, "opencode": OpenCode}
# A stock engine's defaults suit large windows, so it also gets a run with settings that suit these.
TUNED = {"dsh": {"headroomTokens": 4096}, "pi": {"reserveTokens": 8000, "keepRecentTokens": 4000}}
SUMMARY_SECONDS = 1.0
NAME = "Kestrel-42"


@contextmanager
def host_with(name: str, engine: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder, ScriptedServer() as server:
        host = HOSTS[name](Path(folder), server)
        try:
            yield host.install() if engine == "Backscroll" else host
        finally:
            host.stop()


def outcome(name: str, engine: str, case: Callable[..., Iterator[Any]]) -> str:
    """The first prompt also gives a rule and a fact."""
    with host_with(name, engine) as host:
        attempt, opening = host.attempt, iter([f"{RULE} The release is called {NAME}.\n\n"])
        host.attempt = lambda prompt, *session: attempt(next(opening, "") + prompt, *session)
        failed = sum(turn.finish_reason != "completed" for turn in case(host, stock_of(name, engine)))
        turns = [request for request in host.server.requests if request.body.get("tools") and not request.is_summary]
        told = [f"{failed} failed", f"{len(host.server.summaries)} calls"]
        told += [f"{lost} without the rule"] if (lost := sum(RULE not in turn.text for turn in turns)) else []
        told += ["a cut summary sent"] if any(TRUNCATED.text in turn.text for turn in turns) else []
        if engine == "Backscroll":
            host.start("huge", resume=["s"])
            told += [] if NAME in host.call("lcm_recall", query="release called") else ["the fact not recalled"]
        return ", ".join(told)


def stock_of(name: str, engine: str) -> dict[str, int] | None:
    return TUNED[name] if engine == "Tuned stock" else None


def waiting(name: str, engine: str) -> str:
    def slowly(request: Request) -> Reply:
        time.sleep(SUMMARY_SECONDS)
        return plausible_summary(request)

    with host_with(name, engine) as host:
        host.server.on_summary = slowly
        host.start("large", stock=stock_of(name, engine)).say("Hello.")
        waited = 0
        for turn in range(40):
            started = time.monotonic()
            host.say(prose(turn, 2100))
            waited += time.monotonic() - started >= SUMMARY_SECONDS
            time.sleep(0.4)
        return f"{waited} waited"


def ordinary_turns(name: str) -> list[float]:
    """Median milliseconds for stock and for Backscroll, taking turns so that both meet the same machine."""
    with ExitStack() as stack:
        hosts = [stack.enter_context(host_with(name, engine)).start("huge") for engine in ("Stock", "Backscroll")]
        times: list[list[float]] = [[], []]
        for turn in range(220):
            for host, taken in zip(hosts, times, strict=True):
                started = time.perf_counter()
                host.say(prose(turn, 30))
                taken.append((time.perf_counter() - started) * 1000)
                time.sleep(0.03)
        return [statistics.median(taken[20:]) for taken in times]


def sidecar_megabytes() -> float:
    with host_with("dsh", "Backscroll") as host:
        host.start("large").say("Hello.")
        turn = 0
        while host.inside("return ctx.agents.get('s').session.seq") < 10_000:
            host.say(prose(turn := turn + 1, 150))
        host.call("lcm_recall", query="invoice refund")
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{host.sidecar_pid()}/status").read_text())
        return int(peak[0]) / 1024


if __name__ == "__main__":
    name = sys.argv[1] if len(sys.argv) == 2 and sys.argv[1] in HOSTS else sys.exit(f"Name one of {', '.join(HOSTS)}.")
    engines = ["Stock", *(["Tuned stock"] if name in TUNED else []), "Backscroll"]
    rows = ([title, *(outcome(name, engine, case) for engine in engines)] for title, case in HARD_SESSIONS.items())
    print_table(["Session", *engines], rows)
    stock, ours = ordinary_turns(name)
    print(f"\nAn ordinary turn: {stock:.1f} ms stock, {ours:.1f} ms with Backscroll ({ours / stock - 1:+.0%})")
    if name == "dsh":
        waits = ", ".join(f"{engine} {waiting(name, engine)}" for engine in engines)
        print(f"40 turns with pauses, and summaries of {SUMMARY_SECONDS:g} s: {waits}")
        print(f"The sidecar's peak memory at 10,000 events: {sidecar_megabytes():.0f} MB")
