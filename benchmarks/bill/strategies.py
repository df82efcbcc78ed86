"""The ways to keep a session in its window. All that wait for pressure act at the same size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelRequest,
    SummarizationMiddleware,
)
from langchain_core.language_models import FakeListChatModel, SimpleChatModel
from langchain_core.messages import BaseMessage, convert_to_messages

from backscroll.history.budget import default_output
from backscroll.history.events import Message
from backscroll.history.tokens import estimate
from backscroll.settings import Settings
from benchmarks.bill.meter import OVERHEAD, Meter, Step
from benchmarks.engine import FillerModel, scratch_database
from benchmarks.fidelity import real_tokens
from tests.support.talk import prose, user
from tests.support.tokenizer import true_count

SUMMARY_TOKENS = 1500  # a filler word is one token
INSTRUCTION = user(prose(0, 300))
SYSTEM = prose(0, OVERHEAD * 1000 // estimate(prose(0, 1000)))  # as large as the overhead, by the engine's estimate
DEFAULTS = Settings()


def _share(ratio: float, window: int) -> int:
    return int(ratio * (window - default_output(window)))


def _threshold(window: int) -> int:
    return _share(DEFAULTS.threshold_ratio, window) - OVERHEAD


@contextmanager
def ours(window: int, meter: Meter, *, clearing: str) -> Iterator[Step]:
    model = FillerModel()
    with scratch_database() as db:
        session = db.session("s", context_window=window, summary_model=model, clearing=clearing)

        def step(messages: list[Message]) -> list[Message]:
            session.extend(messages)
            view = session.context(system=SYSTEM)
            session.report_usage(OVERHEAD + real_tokens(view))
            return view

        yield step
    for prompt, reply in zip(model.prompts, model.replies, strict=True):
        meter.summary(uncached=true_count(prompt), output=true_count(reply))


@contextmanager
def rolling_summary(window: int, meter: Meter) -> Iterator[Step]:
    """One summary stands for all but the tail. Its call repeats the conversation's prefix, and so reuses the cache."""
    view: list[Message] = []

    def step(messages: list[Message]) -> list[Message]:
        view.extend(messages)
        if real_tokens(view) > _threshold(window):
            start = int(view[0]["role"] == "system")
            cuts = [at for at in range(start + 1, len(view)) if view[at]["role"] != "tool"]
            tail = _share(DEFAULTS.retain_ratio, window)
            cut = next((at for at in cuts if real_tokens(view[at:]) <= tail), cuts[-1])
            meter.request([*view[:cut], INSTRUCTION])
            meter.summary(uncached=0, output=SUMMARY_TOKENS)
            view[start:cut] = [user(prose(meter.counts["summaries"], SUMMARY_TOKENS))]
        return list(view)

    yield step


def _as_chat(messages: Sequence[BaseMessage]) -> list[Message]:
    """Each with the log's own calls, so that every strategy's arguments are counted in one spelling."""
    return [
        {"role": message.type, "content": message.content, "tool_calls": message.additional_kwargs.get("logged", ())}
        for message in messages
    ]


def _as_langchain(messages: list[Message]) -> list[BaseMessage]:
    return convert_to_messages([{**message, "logged": _Calls(message.get("tool_calls", ()))} for message in messages])


class _Calls(tuple[Any, ...]):
    def __deepcopy__(self, _: object) -> "_Calls":
        return self  # never changed, and the middleware copies the whole history at every step


def _count(messages: Any) -> int:
    return real_tokens(_as_chat(messages))


@contextmanager
def context_editing(window: int, _: Meter) -> Iterator[Step]:
    """Its defaults, but for a trigger that is lowered where the window needs it."""
    edit = ClearToolUsesEdit(trigger=min(ClearToolUsesEdit().trigger, _threshold(window)))
    middleware = ContextEditingMiddleware(edits=[edit], token_counter=_count)
    model, history = FakeListChatModel(responses=[""]), []

    def step(messages: list[Message]) -> list[Message]:
        history.extend(_as_langchain(messages))
        return middleware.wrap_model_call(
            ModelRequest(model=model, messages=history), lambda sent: _as_chat(sent.messages)
        )

    yield step


class _MeteredModel(SimpleChatModel):
    meter: Any

    @property
    def _llm_type(self) -> str:
        return "filler"

    def _call(self, messages: list[BaseMessage], *_: Any, **__: Any) -> str:
        self.meter.summary(uncached=_count(messages), output=SUMMARY_TOKENS)
        return prose(self.meter.counts["summaries"], SUMMARY_TOKENS)


@contextmanager
def summarization(window: int, meter: Meter) -> Iterator[Step]:
    """Its defaults: the newest 20 messages stay, and the summariser reads the last 4,000 tokens of the rest."""
    middleware = SummarizationMiddleware(
        _MeteredModel(meter=meter), trigger=("tokens", _threshold(window)), token_counter=_count
    )
    history: list[BaseMessage] = []

    def step(messages: list[Message]) -> list[Message]:
        history.extend(_as_langchain(messages))
        if update := middleware.before_model({"messages": history}, None):
            history[:] = update["messages"][1:]  # the first one says to remove all that was there
        return _as_chat(history)

    yield step
