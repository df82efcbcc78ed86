"""What the sidecar asks of the host: facts about its models, and calls to them."""

import time
from dataclasses import dataclass
from typing import Any

from backscroll.errors import CompactionError, Failure, ModelError
from backscroll.hosts.dsh.routes import Route
from backscroll.hosts.dsh.rpc import Peer, RemoteError
from backscroll.models.failure_table import DSH_STATUSES
from backscroll.models.failures import classify
from backscroll.models.protocol import ModelReply, ModelRequest

_FRESH_SECONDS = 10
_PI_AI_MARGIN = 4096
_PI_AI_SHARE = 0.85  # it counts 3.5 characters a token, where models count about 4


@dataclass(frozen=True)
class ModelFacts:
    window: int | None  # None for a model that the host does not list: it makes one up for those
    max_tokens: int | None
    efforts: tuple[str, ...]
    is_pi_ai: bool  # there `max_tokens` is the model's limit, and not just a default

    def usable(self, window: int) -> int:
        """pi-ai keeps the end of the listed window free by lowering a request's output cap, as far as one token."""
        if not (self.is_pi_ai and self.window):
            return window
        return min(window, int((self.window - _PI_AI_MARGIN) * _PI_AI_SHARE))


class Host:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self._facts: dict[str, tuple[float, ModelFacts]] = {}

    async def facts(self, model: str) -> ModelFacts:
        asked, facts = self._facts.get(model, (0.0, None))
        if facts is None or time.monotonic() - asked > _FRESH_SECONDS:
            try:
                info = await self.peer.call("modelInfo", **provider_and_model(model))
            except RemoteError as error:
                failure = CompactionError(Failure.NO_MODEL, f"DSH cannot use the model {model}: {error}")
                raise failure.worded_as("failure.unusable", model=model, detail=str(error)) from None
            window = info.get("window") if info["listed"] else None
            facts = ModelFacts(window, info.get("maxTokens"), (*info["efforts"],), "pi-ai" in info.get("adapter", ""))
            self._facts[model] = time.monotonic(), facts
        return facts


@dataclass(frozen=True)
class HostModel:
    """A model called through the host, which holds the key."""

    host: Host
    session: str
    name: str
    context_window: int
    route: Route | None  # the one that the job began with; the bridge refuses a call once it has changed

    @property
    def provider(self) -> str:
        return provider_and_model(self.name)["provider"]

    async def complete(self, request: ModelRequest) -> ModelReply:
        try:
            answer = await self.host.peer.call(
                "complete", session=self.session, **provider_and_model(self.name), system=request.system,
                prompt=request.prompt, maxTokens=request.max_tokens, reasoningEffort=request.reasoning_effort,
                route=self.route and self.route.snapshot,
            )  # fmt: skip
        except RemoteError as error:
            raise ModelError(Failure.STALE if error.code == "stale" else Failure.REJECTED, str(error)) from None
        finish, usage = answer["finish"], answer.get("usage") or {}
        if finish["kind"] not in ("stop", "max-tokens"):
            raise model_error(finish.get("failure") or {"message": f"it stopped with {finish['kind']}"})
        return ModelReply(
            text=answer["text"],
            truncated=finish["kind"] == "max-tokens",
            input_tokens=input_tokens(usage) or None,
            output_tokens=usage.get("outputTokens"),
        )


def provider_and_model(model: str) -> dict[str, str]:
    provider, _, id = model.partition("/")
    return {"provider": provider, "model": id}


def input_tokens(usage: dict[str, Any]) -> int:
    return sum(usage.get(name) or 0 for name in ("inputTokens", "cacheReadTokens", "cacheWriteTokens"))


def model_error(failure: dict[str, Any]) -> ModelError:
    code, message, status = failure.get("code"), failure.get("message", ""), failure.get("status")
    if code == "EMPTY_RESPONSE":
        return ModelError(Failure.EMPTY, "the summary model's reply was empty")
    # The host's code tells most, but it takes neither a 413 nor "prompt is too long" for an overflow.
    kind = classify(DSH_STATUSES.get(code or "") or status or 400, message)
    wait = asked / 1000 if (asked := failure.get("providerRetryAfterMs")) else kind.retry_after
    told = str(classify(status, message)).partition(": ")[2] or code
    return ModelError(kind.code, f"{told} ({f'HTTP {status}' if status else code})", retry_after=wait)
