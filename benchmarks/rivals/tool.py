"""One shape for every tool, and its adapters to the recall and fidelity benchmarks."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import backscroll
from backscroll.history.events import Message
from benchmarks import fidelity, recall
from benchmarks.engine import FillerModel


class Tool(NamedTuple):
    ingest: Callable[[list[Message]], object]  # stores a whole history by the cheapest public call
    agent: fidelity.Agent
    search: recall.Search


Opener = Callable[[Path], AbstractContextManager[Tool]]


@contextmanager
def ours(path: Path) -> Iterator[Tool]:
    with backscroll.connect(path) as db:
        model = FillerModel()
        session = db.session("s", context_window=fidelity.WINDOW, summary_model=model)

        def step(messages: list[Message]) -> list[Message]:
            session.extend(messages)
            return session.context()

        def search(query: str, limit: int) -> list[int]:
            return [hit.seq for hit in session.search(query, limit=limit)]

        yield Tool(session.extend, fidelity.Agent(step, model.prompts), search)


@contextmanager
def scratch(opener: Opener) -> Iterator[tuple[Tool, Path]]:
    with tempfile.TemporaryDirectory() as folder, opener(path := Path(folder, "benchmark.db")) as tool:
        yield tool, path


def for_recall(opener: Opener) -> recall.Engine:
    @contextmanager
    def engine(messages: list[Message]) -> Iterator[recall.Search]:
        with scratch(opener) as (tool, _):
            tool.ingest(messages)
            yield tool.search

    return engine


def for_fidelity(opener: Opener) -> fidelity.Engine:
    @contextmanager
    def engine() -> Iterator[fidelity.Agent]:
        with scratch(opener) as (tool, _):
            yield tool.agent

    return engine
