"""Backscroll as the benchmarks run it: a scratch database and a scripted summariser."""

import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import backscroll
from tests.support.talk import prose


class FillerModel:
    """Writes as much as it is asked for, and no fact: what a view still holds is then the engine's doing."""

    name = "filler"
    context_window = 128_000

    def __init__(self) -> None:
        self.prompts: list[str] = []
        self.replies: list[str] = []

    async def complete(self, request: backscroll.ModelRequest) -> backscroll.ModelReply:
        self.prompts.append(f"{request.system}\n{request.prompt}")
        words = int(re.findall(r"about (\d+) words", request.prompt)[-1])
        self.replies.append(prose(len(self.prompts), words))
        return backscroll.ModelReply(text=self.replies[-1])


@contextmanager
def scratch_database() -> Iterator[backscroll.Database]:
    with tempfile.TemporaryDirectory() as folder, backscroll.connect(Path(folder, "benchmark.db")) as db:
        yield db


@contextmanager
def scratch_schema(url: str) -> Iterator[str]:
    """The URL of a new store on a PostgreSQL server, which is dropped afterwards."""
    import psycopg

    schema = f"benchmark_{secrets.token_hex(6)}"
    try:
        yield f"{url}{'&' if '?' in url else '?'}schema={schema}"
    finally:
        with psycopg.connect(url, autocommit=True) as link:
            link.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
