"""A model of the SDK as the summary model."""

import copy
import re
from typing import Any

from agents import ItemHelpers, Model, ModelBehaviorError, ModelSettings, ModelTracing, OpenAIResponsesModel
from openai.types.shared import Reasoning

import backscroll
from backscroll.integrations.summariser import known_window, reply_to

# The SDK raises when a reply ends early, and gives the reason only in its message.
_STOP_REASON = re.compile(r"reason='(\w{1,60})'")


class AgentsSummariser:
    """Calls the model outside any run, so a summary is in no run's stream, trace or usage."""

    def __init__(self, model: Model, window: int | None) -> None:
        self._model = model
        self.name = str(getattr(model, "model", type(model).__name__))
        self.provider = "openai" if type(model).__name__.startswith("OpenAI") else None
        self.context_window = known_window(self.name, window)

    async def complete(self, request: backscroll.ModelRequest) -> backscroll.ModelReply:
        effort = "none" if request.reasoning_effort == "off" else request.reasoning_effort
        reasoning = Reasoning.model_construct(effort=effort) if effort else None
        stops: list[str] = []
        try:
            response = await _noting_stops(self._model, stops).get_response(
                system_instructions=request.system,
                input=request.prompt,
                model_settings=ModelSettings(max_tokens=request.max_tokens, reasoning=reasoning),
                tools=[],
                output_schema=None,
                handoffs=[],
                tracing=ModelTracing.DISABLED,
                previous_response_id=None,
                conversation_id=None,
                prompt=None,
            )
        except ModelBehaviorError as error:
            if stop := _STOP_REASON.search(str(error)):
                return reply_to(request, "", stop[1], 0, 0)
            raise
        text = "".join(ItemHelpers.extract_text(item) or "" for item in response.output)
        usage = response.usage
        return reply_to(request, text, stops[0] if stops else None, usage.input_tokens, usage.output_tokens)


def _noting_stops(model: Any, stops: list[str]) -> Model:
    """The SDK's chat models drop the finish reason, so a copy of the model notes it on the way."""
    if isinstance(model, OpenAIResponsesModel) or not hasattr(model, "_fetch_response"):
        unchanged: Model = model
        return unchanged

    async def fetch(*args: Any, **kwargs: Any) -> Any:
        reply = await model._fetch_response(*args, **kwargs)
        stops.extend(choice.finish_reason for choice in getattr(reply, "choices", None) or ())
        return reply

    noting: Model = copy.copy(model)
    vars(noting)["_fetch_response"] = fetch
    return noting
