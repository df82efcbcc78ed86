"""A LangChain chat model as a summary model."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from backscroll import ModelReply, ModelRequest
from backscroll.integrations.summariser import known_window, reply_to

# LangChain leaves these names to each provider.
_CAP_FIELDS = ("max_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


def output_cap(model: object, settings: dict[str, Any]) -> int | None:
    """The most that a call may write, if it is limited."""
    caps = [*map(settings.get, ("max_completion_tokens", *_CAP_FIELDS)), *(getattr(model, f, 0) for f in _CAP_FIELDS)]
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)


class LangChainSummariser:
    def __init__(self, model: BaseChatModel, window: int | None) -> None:
        self._model = model
        self.name = str(getattr(model, "model_name", None) or getattr(model, "model", None) or model.get_name())
        self.provider = model._get_ls_params().get("ls_provider")
        self.context_window = known_window(self.name, window or (model.profile or {}).get("max_input_tokens"))

    async def complete(self, request: ModelRequest) -> ModelReply:
        fields = type(self._model).model_fields
        changes: dict[str, Any] = {name: request.max_tokens for name in _CAP_FIELDS if name in fields}
        options: dict[str, Any] = {} if changes else {"max_tokens": request.max_tokens}
        if request.reasoning_effort and "reasoning_effort" in fields:
            changes["reasoning_effort"] = "none" if request.reasoning_effort == "off" else request.reasoning_effort
        messages = [SystemMessage(request.system), HumanMessage(request.prompt)]
        reply = await self._model.model_copy(update=changes).ainvoke(messages, **options)
        usage = reply.usage_metadata
        counts = (usage["input_tokens"], usage["output_tokens"]) if usage else (0, 0)
        return reply_to(request, str(reply.text), _stop_reason(reply), *counts)


def _stop_reason(reply: AIMessage) -> str:
    about = reply.response_metadata
    reasons = [*map(about.get, _STOP_KEYS), (about.get("incomplete_details") or {}).get("reason"), about.get("status")]
    return str(next(filter(None, reasons), ""))
