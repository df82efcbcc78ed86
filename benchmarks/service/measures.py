"""The work that is timed."""

import random
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

from benchmarks.service import talk
from benchmarks.service.processes import Signals, together
from benchmarks.service.proxy import counting_proxy
from benchmarks.service.stores import Store

PROCESSES = 8
TURN, SEARCH, FORGET = "`append` + `context()`", "Search", "Forgetting a one-message session"
_HISTORY = 6  # messages in each of the many sessions
_KEPT_OPEN = 25  # by each process
_PROBED_HISTORY = 200
_FORGETTINGS = 5
_COUNTED_TURNS = 20


class Size(NamedTuple):
    sessions: int
    turns: int  # of each process, under load
    samples: int  # of one session's turns, and of its searches


class Cost(NamedTuple):
    """Medians, in seconds."""

    wall: float
    cpu: float


class Load(NamedTuple):
    per_second: float
    p50: float
    p99: float


def fill(store: Store, size: Size) -> None:
    async def share(process: int, _: Signals) -> None:
        async with store.client() as client:
            for name in _names(size, process):
                await client.fill(name, talk.messages(name, _HISTORY))

    together([partial(share, process) for process in range(PROCESSES)])


def load(store: Store, size: Size, *, reopens: bool) -> Load:
    """Every process takes its turns with no pause."""

    async def work(process: int, signals: Signals) -> list[tuple[float, float]]:
        names, spans = _names(size, process), []
        chosen = random.Random(process).choices(names, k=size.turns) if reopens else names[:_KEPT_OPEN]
        messages = talk.messages(process, size.turns)
        async with store.client() as client:
            kept = {name: await client.open(name) for name in ([] if reopens else chosen)}
            for session in kept.values() or [await client.open(names[-1])]:
                await client.turn(session, messages[0])
            signals.start.wait()
            for name, message in zip(cycle(chosen), messages):
                started = time.monotonic()
                view = await client.turn(kept[name] if kept else await client.open(name), message)
                spans.append((started, time.monotonic()))
                assert len(view) > _HISTORY and view[-1] == message
        return spans

    spans = [span for own in together([partial(work, process) for process in range(PROCESSES)]) for span in own]
    seconds = max(end for _, end in spans) - min(start for start, _ in spans)
    percentiles = statistics.quantiles([end - start for start, end in spans], n=100, method="inclusive")
    return Load(len(spans) / seconds, percentiles[49], percentiles[98])


def one_session(store: Store, size: Size, *, others_work: bool = False) -> dict[str, Cost]:
    """The costs of a new session, which has the same text every time."""

    async def probe(signals: Signals) -> dict[str, Cost]:
        history, name = talk.messages("probe", _PROBED_HISTORY), f"probe {time.time_ns()}"
        async with store.client() as client:
            await client.fill(name, history[:-1])
            await client.turn(session := await client.open(name), history[-1])
            queries = talk.queries(history, size.samples)
            assert await session.search(queries[0])
            signals.start.wait()
            costs = {SEARCH: await _cost(session.search, queries)}
            costs[TURN] = await _cost(partial(client.turn, session), talk.messages("turns", size.samples))
            if not others_work:
                doomed = [f"{name} {number}" for number in range(_FORGETTINGS)]
                for one in doomed:
                    await client.fill(one, history[:1])
                costs[FORGET] = await _cost(client.db.forget, doomed)
            return costs

    async def neighbour(process: int, signals: Signals) -> None:
        work = zip(cycle(_names(size, process)), cycle(talk.messages(process, 99)))
        async with store.client() as client:
            signals.start.wait()
            while not signals.ended.is_set():
                name, message = next(work)
                await client.turn(await client.open(name), message)

    return together([probe, *(partial(neighbour, process) for process in range(1, PROCESSES) if others_work)])[0]


async def round_trips(store: Store, *, reopens: bool) -> float:
    """The mean for a turn, on connections that are open already."""
    async with counting_proxy(store.where) as proxy, replace(store, where=proxy.url).client() as client:
        name, messages = f"counted {reopens}", talk.messages("counted", 2 + _COUNTED_TURNS)
        await client.fill(name, talk.messages(name, _HISTORY))
        session = await client.open(name)
        for at, message in enumerate(messages):
            if at == 2:
                proxy.round_trips = 0
            if reopens:
                session = None
            await client.turn(session := session or await client.open(name), message)
        return proxy.round_trips / _COUNTED_TURNS


def _names(size: Size, process: int) -> list[str]:
    return [f"session {number}" for number in range(process, size.sessions, PROCESSES)]


async def _cost(action: Callable[[Any], Awaitable[object]], arguments: Iterable[Any]) -> Cost:
    walls, cpus = [], []
    for argument in arguments:
        wall, cpu = time.perf_counter(), time.process_time()
        await action(argument)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return Cost(statistics.median(walls), statistics.median(cpus))
