"""LangChain's two middlewares, as strategies for a replay. They act at the size at which Backscroll does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelRequest,
    SummarizationMiddleware,
)
from langchain_core.language_models import FakeListChatModel, SimpleChatModel
from langchain_core.messages import BaseMessage, convert_to_messages

from backscroll.history.budget import Budget
from backscroll.history.events import Message
from backscroll.history.tokens import MESSAGE_TOKENS, estimate
from backscroll.replay.meter import Meter
from backscroll.replay.strategies import ROLLING_SUMMARY_TOKENS, Send, filler
from backscroll.settings import Settings

_ROLES = {"human": "user", "ai": "assistant"}
_estimate = cache(estimate)


def _as_chat(messages: Sequence[BaseMessage]) -> list[Message]:
    """Each with the log's own calls, so that every strategy's arguments are counted in one spelling."""
    return [
        {
            "role": _ROLES.get(message.type, message.type),
            "tool_call_id": "call",
            "content": message.content,
            "tool_calls": list(message.additional_kwargs.get("logged", ())),
        }
        for message in messages
    ]


def _as_langchain(messages: list[Message]) -> list[BaseMessage]:
    return convert_to_messages([{**message, "logged": _Calls(message.get("tool_calls", ()))} for message in messages])


class _Calls(tuple[Any, ...]):
    def __deepcopy__(self, _: object) -> "_Calls":
        return self  # never changed, and the middleware copies the whole history at every step


def _count(messages: Any) -> int:
    """The middlewares count the whole history at every step, so each text is estimated once."""
    calls = (
        call["function"]["arguments"] for message in messages for call in message.additional_kwargs.get("logged", ())
    )
    return sum(_estimate(text) + MESSAGE_TOKENS for text in (*(str(message.content) for message in messages), *calls))


@contextmanager
def context_editing(settings: Settings, meter: Meter) -> Iterator[Send]:
    """Its defaults, but for a trigger that is lowered where the window needs it."""
    edit = ClearToolUsesEdit(
        trigger=min(ClearToolUsesEdit().trigger, Budget.of(settings, overhead=meter.overhead).trigger)
    )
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
        self.meter.summarise(_count(messages), ROLLING_SUMMARY_TOKENS)
        return filler(self.meter.summary_calls, ROLLING_SUMMARY_TOKENS)


@contextmanager
def summarization(settings: Settings, meter: Meter) -> Iterator[Send]:
    """Its defaults: the newest 20 messages stay, and the summariser reads the last 4,000 tokens of the rest."""
    middleware = SummarizationMiddleware(
        _MeteredModel(meter=meter),
        trigger=("tokens", Budget.of(settings, overhead=meter.overhead).trigger),
        token_counter=_count,
    )
    history: list[BaseMessage] = []

    def step(messages: list[Message]) -> list[Message]:
        history.extend(_as_langchain(messages))
        if update := middleware.before_model({"messages": history}, None):
            history[:] = update["messages"][1:]  # the first one says to remove all that was there
        return _as_chat(history)

    yield step
