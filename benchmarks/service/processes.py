"""Running jobs side by side, each in a process of its own."""

import asyncio
import gc
import multiprocessing
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.synchronize import Barrier, Event
from typing import Any, NamedTuple


class Signals(NamedTuple):
    start: Barrier  # passed once every job is ready to be timed
    ended: Event  # set once any job has ended


Job = Callable[[Signals], Coroutine[Any, Any, Any]]

_inherited: list[tuple[Job, Signals]] = []  # by the forked processes, since neither can be pickled


def together(jobs: Sequence[Job]) -> list[Any]:
    context = multiprocessing.get_context("fork")  # or each would spend seconds on importing the SDK
    signals = Signals(context.Barrier(len(jobs), timeout=120), context.Event())
    _inherited[:] = [(job, signals) for job in jobs]
    gc.freeze()  # or a collection in the midst of a turn would copy every inherited page
    with ProcessPoolExecutor(len(jobs), context) as pool:
        return list(pool.map(_run, range(len(jobs))))


def _run(number: int) -> Any:
    job, signals = _inherited[number]
    try:
        return asyncio.run(job(signals))
    finally:
        signals.ended.set()
