"""What the engine asks of a summary model, what it gets back, and what the calls cost."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Protocol

from backscroll.errors import Failure, ModelError


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    system: str
    prompt: str
    max_tokens: int
    reasoning_effort: str | None = None


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    """A reply's visible text. `input_tokens` includes cached ones; None means not reported."""

    text: str
    truncated: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None


class Model(Protocol):
    """A summary model: one attempt per call, with failures raised as `ModelError` or as an SDK's own.

    The engine owns retries and timeouts, and cancels `complete` to abandon a request.
    A `provider` attribute, such as "openai", is optional, and goes into traces.
    """

    @property
    def name(self) -> str: ...

    @property
    def context_window(self) -> int: ...

    async def complete(self, request: ModelRequest) -> ModelReply: ...


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Summary calls, failed ones too, and the tokens that the model reported for them."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
        )


NO_REASONING = ("off", "none")

_ABOUT_REASONING = re.compile("thinking|reasoning|effort", re.IGNORECASE)


class LeastReasoning:
    """Asks for none, then for a low effort, then says nothing of it; and keeps to the first that was taken."""

    def __init__(self) -> None:
        self._refused = 0

    async def ask(self, complete: Callable[[ModelRequest], Awaitable[ModelReply]], request: ModelRequest) -> ModelReply:
        if request.reasoning_effort not in NO_REASONING:
            return await complete(request)
        for step, effort in list(enumerate((request.reasoning_effort, "low")))[self._refused :]:
            try:
                return await complete(replace(request, reasoning_effort=effort))
            except ModelError as error:
                if error.code is not Failure.REJECTED or not _ABOUT_REASONING.search(str(error)):
                    raise
                self._refused = max(self._refused, step + 1)
        return await complete(replace(request, reasoning_effort=None))
