"""What the engine asks of a summary model."""

from dataclasses import dataclass
from typing import Protocol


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
