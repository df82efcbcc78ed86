"""A LangChain chat model as a summary model."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from backscroll import Failure, InvalidInput, ModelError, ModelReply, ModelRequest

# LangChain leaves these names to each provider.
_CAP_FIELDS = ("max_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
_FINISHED = {"", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"}


def output_cap(model: object, settings: dict[str, Any]) -> int | None:
    """The most that a call may write, if it is limited."""
    caps = [*map(settings.get, ("max_completion_tokens", *_CAP_FIELDS)), *(getattr(model, f, 0) for f in _CAP_FIELDS)]
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)


class LangChainSummariser:
    def __init__(self, model: BaseChatModel, window: int | None) -> None:
        self._model = model
        self.name = str(getattr(model, "model_name", None) or getattr(model, "model", None) or model.get_name())
        window = window or (model.profile or {}).get("max_input_tokens")
        if not window:
            raise InvalidInput(f"the window of the summary model {self.name!r} is unknown: set summary_window")
        self.context_window = window

    async def complete(self, request: ModelRequest) -> ModelReply:
        fields = type(self._model).model_fields
        changes: dict[str, Any] = {name: request.max_tokens for name in _CAP_FIELDS if name in fields}
        options: dict[str, Any] = {} if changes else {"max_tokens": request.max_tokens}
        if request.reasoning_effort and "reasoning_effort" in fields:
            changes["reasoning_effort"] = "none" if request.reasoning_effort == "off" else request.reasoning_effort
        messages = [SystemMessage(request.system), HumanMessage(request.prompt)]
        reply = await self._model.model_copy(update=changes).ainvoke(messages, **options)
        usage = reply.usage_metadata
        return ModelReply(
            text=str(reply.text),
            truncated=_is_truncated(reply, request.max_tokens),
            input_tokens=usage["input_tokens"] if usage else None,
            output_tokens=usage["output_tokens"] if usage else None,
        )


def _is_truncated(reply: AIMessage, cap: int) -> bool:
    about = reply.response_metadata
    reasons = [*map(about.get, _STOP_KEYS), (about.get("incomplete_details") or {}).get("reason"), about.get("status")]
    reason = str(next(filter(None, reasons), "")).lower()
    if reason not in _CUT_OFF | _FINISHED:
        raise ModelError(Failure.REJECTED, f"The model did not finish its reply (stop reason: {reason!r:.60})")
    if not reason and reply.usage_metadata:
        return reply.usage_metadata["output_tokens"] >= cap
    return reason in _CUT_OFF
