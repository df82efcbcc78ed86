"""The ways to keep a session in its window: not at all, by a rolling summary, and by the real engine."""

import random
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from backscroll.api.blocking import connect
from backscroll.history.budget import Budget
from backscroll.history.events import Message
from backscroll.history.tokens import estimate, head
from backscroll.models.protocol import ModelReply, ModelRequest
from backscroll.replay.meter import Meter, tokens_of
from backscroll.settings import Settings

Send = Callable[[list[Message]], list[Message]]  # takes the new messages, and returns the whole request
Strategy = Callable[[Settings, Meter], AbstractContextManager[Send]]  # it meters its own summary calls

ROLLING_SUMMARY_TOKENS = 1500
_INSTRUCTION_TOKENS = 300
_WORDS = "the of and to in is that for on with as by at from was are this be or an not but all can one".split()  # noqa: SIM905
_ASKED = re.compile(r"about (\d+) words")
_TOKENS_PER_WORD = 1.4  # as in a real summary, which is full of names
UNUSED_SETTINGS = ("redact", "semantic", "semantic_model", "model_policies")  # nothing is sent, and nothing searched


def filler(seed: int, tokens: int) -> str:
    """Text of about this size that holds no fact."""
    return head(" ".join(random.Random(seed).choices(_WORDS, k=2 * tokens)), tokens)


@contextmanager
def no_compaction(settings: Settings, meter: Meter) -> Iterator[Send]:
    view: list[Message] = []

    def send(added: list[Message]) -> list[Message]:
        view.extend(added)
        return view

    yield send


@contextmanager
def rolling_summary(settings: Settings, meter: Meter) -> Iterator[Send]:
    """One summary stands for all but the tail. Its call repeats the conversation's start, and so reuses the cache."""
    budget = Budget.of(settings, overhead=meter.overhead)
    view: list[Message] = []
    sizes: list[int] = []

    def send(added: list[Message]) -> list[Message]:
        view.extend(added)
        sizes.extend(map(tokens_of, added))
        start = int(view[0]["role"] == "system")
        cuts = [at for at in range(start + 1, len(view)) if view[at]["role"] != "tool"]
        if cuts and sum(sizes) > budget.trigger:
            cut = next((at for at in cuts if sum(sizes[at:]) <= budget.tail), cuts[-1])
            meter.send([*view[:cut], {"role": "user", "content": filler(0, _INSTRUCTION_TOKENS)}])
            meter.turns = meter.turns.plus(output=ROLLING_SUMMARY_TOKENS)
            meter.summary_calls += 1
            view[start:cut] = [{"role": "user", "content": filler(meter.summary_calls, ROLLING_SUMMARY_TOKENS)}]
            sizes[start:cut] = [tokens_of(view[start])]
        return view

    yield send


@contextmanager
def engine(settings: Settings, meter: Meter) -> Iterator[Send]:
    """A session of the library's, in a database that is deleted afterwards."""
    model = _FillerModel(meter, settings.summary_window or settings.context_window or 0)
    options: dict[str, Any] = {**dict(settings), "redact": False, "summary_model": model}
    system = filler(0, meter.overhead)
    with tempfile.TemporaryDirectory() as folder, connect(Path(folder, "replay.db")) as db:
        session = db.session("replay", **options)

        def send(added: list[Message]) -> list[Message]:
            session.report_usage(meter.last_size)  # as a host does, which gives the estimate its safety margin
            session.extend(added, time=datetime.fromtimestamp(meter.now, UTC))
            return session.context(system=system)

        yield send


class _FillerModel:
    """Writes as much as it is asked for."""

    name = "replay"

    def __init__(self, meter: Meter, context_window: int) -> None:
        self._meter, self.context_window = meter, context_window

    async def complete(self, request: ModelRequest) -> ModelReply:
        text = filler(self._meter.summary_calls, int(int(_ASKED.findall(request.prompt)[-1]) * _TOKENS_PER_WORD))
        self._meter.summarise(estimate(request.system) + estimate(request.prompt), estimate(text))
        return ModelReply(text=text)
