"""Both stores with 8 processes and 10,000 sessions, beside the Agents SDK's SQLAlchemySession."""

import argparse
import asyncio
import os
import secrets
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from benchmarks.service import measures
from benchmarks.service.measures import FORGET, PROCESSES, SEARCH, TURN, Cost, Size
from benchmarks.service.stores import Store
from benchmarks.table import print_table
from tests.support.postgres import running_postgres

_WHOLE, _SMALL = Size(sessions=10_000, turns=200, samples=50), Size(sessions=200, turns=20, samples=10)
_HANDLES = {False: "Kept open", True: "Opened for the turn"}
_MOST_SLOWDOWN, _MOST_TRIPS = 2, 3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service", description=__doc__)
    parser.add_argument("url", nargs="?", help="postgresql://user@host/name. Default: a server of its own")
    parser.add_argument("--small", action="store_true", help="a trial, with 200 sessions")
    arguments = parser.parse_args()
    if arguments.url and ("schema=" in arguments.url or not urlsplit(arguments.url).hostname):
        parser.error("the URL needs a host, and no schema: the benchmark makes its own")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = arguments.url or stack.enter_context(running_postgres()).url
        stores = [
            Store("SQLite", str(Path(folder, "service.db"))),
            Store("PostgreSQL", url, stack.enter_context(_scratch_schema(url))),
            Store("`SQLAlchemySession`", url, stack.enter_context(_scratch_schema(url)), is_sdk=True),
        ]
        _compare(stores, _SMALL if arguments.small else _WHOLE, url)


def _compare(stores: list[Store], size: Size, url: str) -> None:
    loads, costs = [], []
    for store in stores:
        asyncio.run(store.create())
        with _stage(f"{store.name}: filling"):
            alone = {} if store.is_sdk else measures.one_session(store, size)
            measures.fill(store, size)
            if store.schema:
                _analyse(store)
        with _stage(f"{store.name}: measuring"):
            idle = {} if store.is_sdk else measures.one_session(store, size)
            loads += [_load_row(store, size, reopens) for reopens in _HANDLES]
            if not store.is_sdk:
                busy = measures.one_session(store, size, others_work=True)
                costs += [_cost_row(store, name, alone, idle, busy) for name in (TURN, SEARCH, FORGET)]
    print(f"{PROCESSES} processes and {size.sessions:,} sessions on {os.cpu_count()} cores. {_versions(url)}.")
    trips = f"Round trips (target: {_MOST_TRIPS})"
    print_table(["Store", "Session", "Turns a second", "50th percentile", "99th percentile", trips], loads)
    beside = [f"Beside {size.sessions:,} sessions", f"And {PROCESSES - 1} busy processes"]
    print_table(["Store", f"Wall / CPU time (target: {_MOST_SLOWDOWN}×)", "Alone", *beside], costs)


def _load_row(store: Store, size: Size, reopens: bool) -> list[str]:
    load, trips = measures.load(store, size, reopens=reopens), "–"
    if store.schema:
        count = asyncio.run(measures.round_trips(store, reopens=reopens))
        trips = f"{count:g}{_verdict(not store.is_sdk and count > _MOST_TRIPS)}"
    return [
        store.name,
        _HANDLES[reopens],
        f"{load.per_second:,.0f}",
        f"{_ms(load.p50)} ms",
        f"{_ms(load.p99)} ms",
        trips,
    ]


def _cost_row(store: Store, name: str, alone: dict[str, Cost], *others: dict[str, Cost]) -> list[str]:
    def shown(cost: Cost) -> str:
        return f"{_ms(cost.wall)} / {_ms(cost.cpu)} ms"

    def compared(cost: Cost) -> str:
        wall, cpu = cost.wall / alone[name].wall, cost.cpu / alone[name].cpu
        return f"{shown(cost)} ({wall:.1f}× / {cpu:.1f}×){_verdict(name != FORGET and wall > _MOST_SLOWDOWN)}"

    return [store.name, name, shown(alone[name]), *(compared(one[name]) if name in one else "–" for one in others)]


def _verdict(is_missed: bool) -> str:
    return ": **missed**" if is_missed else ""


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f}"


@contextmanager
def _stage(name: str) -> Iterator[None]:
    print(f"{name}...", end=" ", file=sys.stderr, flush=True)
    started = time.monotonic()
    yield
    print(f"{time.monotonic() - started:.0f} s", file=sys.stderr)


@contextmanager
def _scratch_schema(url: str) -> Iterator[str]:
    name = f"backscroll_benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(url) as link:
        link.execute(f"CREATE SCHEMA {name}")
    try:
        yield name
    finally:
        with psycopg.connect(url) as link:
            link.execute(f"DROP SCHEMA {name} CASCADE")


def _analyse(store: Store) -> None:
    """As autovacuum would have, had the sessions come over days."""
    with psycopg.connect(store.where, autocommit=True) as link:
        for (table,) in link.execute(
            "SELECT tablename FROM pg_tables WHERE schemaname = %s", [store.schema]
        ).fetchall():
            link.execute(f"VACUUM ANALYZE {store.schema}.{table}")


def _versions(url: str) -> str:
    with psycopg.connect(url) as link:
        names = ("server_version", "fsync", "synchronous_commit")
        version, fsync, commit = (next(link.execute(f"SHOW {name}"))[0] for name in names)
    server = f"PostgreSQL {version.split()[0]} (`fsync` {fsync}, `synchronous_commit` {commit})"
    return f"SQLite {sqlite3.sqlite_version}, {server}"


if __name__ == "__main__":
    main()
