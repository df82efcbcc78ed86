"""What the sidecar asks of a host: facts about its models, and calls to them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from backscroll.errors import CompactionError, Failure, ModelError
from backscroll.hosts.core.contract import Completion, ModelInfo, RequestFailure, Usage
from backscroll.hosts.core.peer import Peer, RemoteError
from backscroll.models.failures import classify
from backscroll.models.protocol import ModelReply, ModelRequest

_FRESH_SECONDS = 10


class Host:
    def __init__(self, peer: Peer, name: str, statuses: Mapping[str, int] | None = None) -> None:
        """`statuses` gives the HTTP status that each of the host's own codes for a failure stands for."""
        self.peer, self.name, self._statuses = peer, name, statuses or {}
        self._models: dict[str, tuple[float, ModelInfo]] = {}

    async def model_info(self, model: str) -> ModelInfo:
        asked, info = self._models.get(model, (0.0, None))
        if info is None or time.monotonic() - asked > _FRESH_SECONDS:
            try:
                info = ModelInfo.model_validate(await self.peer.call("modelInfo", **provider_and_model(model)))
            except RemoteError as error:
                failure = CompactionError(Failure.NO_MODEL, f"{self.name} cannot use the model {model}: {error}")
                raise failure.worded_as("failure.unusable", model=model, detail=str(error)) from None
            self._models[model] = time.monotonic(), info
        return info

    def error_of(self, failure: RequestFailure) -> ModelError:
        code, message, status = failure.code, failure.message, failure.status
        if code == "EMPTY_RESPONSE":
            return ModelError(Failure.EMPTY, "the summary model's reply was empty")
        # A host's code tells most, but it may take neither a 413 nor "prompt is too long" for an overflow.
        kind = classify(self._statuses.get(code or "") or status or 400, message)
        wait = asked / 1000 if (asked := failure.provider_retry_after_ms) else kind.retry_after
        told, source = str(classify(status, message)).partition(": ")[2] or code, f"HTTP {status}" if status else code
        return ModelError(kind.code, f"{told} ({source})" if source else str(told), retry_after=wait)


@dataclass(frozen=True)
class HostModel:
    """A model called through the host, which holds the key."""

    host: Host
    session: str
    name: str
    context_window: int
    extra: Mapping[str, Any] = field(default_factory=dict)  # an adapter's own fields, sent back with each call

    @property
    def provider(self) -> str:
        return provider_and_model(self.name)["provider"]

    async def complete(self, request: ModelRequest) -> ModelReply:
        try:
            answer = await self.host.peer.call(
                "complete", session=self.session, **provider_and_model(self.name), system=request.system,
                prompt=request.prompt, maxTokens=request.max_tokens, reasoningEffort=request.reasoning_effort,
                **self.extra,
            )  # fmt: skip
        except RemoteError as error:
            raise ModelError(Failure.STALE if error.code == "stale" else Failure.REJECTED, str(error)) from None
        reply = Completion.model_validate(answer)
        finish, usage = reply.finish, reply.usage or Usage()
        if finish.kind not in ("stop", "max-tokens"):
            raise self.host.error_of(finish.failure or RequestFailure(message=f"it stopped with {finish.kind}"))
        return ModelReply(
            text=reply.text,
            truncated=finish.kind == "max-tokens",
            input_tokens=usage.request_tokens or None,
            output_tokens=usage.output_tokens,
        )


def provider_and_model(model: str) -> dict[str, str]:
    provider, _, id = model.partition("/")
    return {"provider": provider, "model": id}
