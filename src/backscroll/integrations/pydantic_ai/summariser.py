"""A Pydantic AI model as the summary model."""

from typing import cast

from pydantic_ai import ModelRequest, ModelSettings, SystemPromptPart, UserPromptPart
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, infer_model
from pydantic_ai.settings import ThinkingEffort

import backscroll


class PydanticAISummariser:
    """Calls the model outside any run, so that no agent's stream, history or usage sees it."""

    def __init__(self, model: Model | str, window: int | None) -> None:
        self._model = infer_model(model)
        self.name = self._model.model_name
        if (window := window or self._model.context_window) is None:
            raise backscroll.InvalidInput(f"the context window of {self.name!r} is unknown; set summary_window")
        self.context_window = window

    async def complete(self, request: backscroll.ModelRequest) -> backscroll.ModelReply:
        settings = ModelSettings(max_tokens=request.max_tokens)
        if effort := request.reasoning_effort:
            settings["thinking"] = False if effort in ("none", "off") else cast(ThinkingEffort, effort)
        message = ModelRequest([SystemPromptPart(request.system), UserPromptPart(request.prompt)])
        response = await model_request(self._model, [message], model_settings=settings)
        if response.finish_reason in ("content_filter", "error"):
            reason = f"The summary was stopped early ({response.finish_reason})"
            raise backscroll.ModelError(backscroll.Failure.REJECTED, reason)
        return backscroll.ModelReply(
            text=response.text or "",
            truncated=response.finish_reason == "length",
            # Pydantic AI gives 0 for what the provider did not report.
            input_tokens=response.usage.input_tokens or None,
            output_tokens=response.usage.output_tokens or None,
        )
