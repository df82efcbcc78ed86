"""A Pydantic AI model as the summary model."""

from typing import cast

from pydantic_ai import ModelRequest, ModelSettings, SystemPromptPart, UserPromptPart
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, infer_model
from pydantic_ai.settings import ThinkingEffort

import backscroll
from backscroll.integrations.summariser import known_window, reply_to


class PydanticAISummariser:
    """Calls the model outside any run, so that no agent's stream, history or usage sees it."""

    def __init__(self, model: Model | str, window: int | None) -> None:
        self._model = infer_model(model)
        self.name, self.provider = self._model.model_name, self._model.system
        self.context_window = known_window(self.name, window or self._model.context_window)

    async def complete(self, request: backscroll.ModelRequest) -> backscroll.ModelReply:
        settings = ModelSettings(max_tokens=request.max_tokens)
        if effort := request.reasoning_effort:
            settings["thinking"] = False if effort in ("none", "off") else cast(ThinkingEffort, effort)
        message = ModelRequest([SystemPromptPart(request.system), UserPromptPart(request.prompt)])
        response = await model_request(self._model, [message], model_settings=settings)
        stop = response.finish_reason or (response.provider_details or {}).get("finish_reason")
        return reply_to(request, response.text or "", stop, response.usage.input_tokens, response.usage.output_tokens)
