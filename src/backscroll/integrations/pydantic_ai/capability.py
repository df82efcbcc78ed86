"""The capability that compacts each request of an agent's run, and Pydantic AI's models as summary models."""

import asyncio
import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, cast

from pydantic_ai import (
    AgentRunResult,
    BinaryContent,
    FunctionToolset,
    ModelRequest,
    ModelResponse,
    ModelSettings,
    RetryModelRequest,
    RunContext,
    SystemPromptPart,
    Tool,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, infer_model
from pydantic_ai.settings import ThinkingEffort

import backscroll
from backscroll.integrations.pydantic_ai.transcript import MessageHistory
from backscroll.integrations.shared import Sessions, Where, known_window, owner_for, recall_definition, reply_to


class Backscroll(AbstractCapability[Any]):
    """Keeps each request within `context_window`, and gives the agent `lcm_recall`.

    A run's session is its conversation id, unless `session_id` fixes one. The run's own history stays whole.
    `owner` is that of every session, or a function that finds it in a run's context.
    """

    def __init__(
        self,
        path: Where,
        *,
        context_window: int | None = None,
        summary_model: Model | str | backscroll.Model | None = None,
        session_id: str | None = None,
        owner: str | Callable[[RunContext[Any]], str] | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(summary_model, Model | str):
            summary_model = PydanticAISummariser(summary_model, settings.get("summary_window"))
        self._sessions = Sessions(
            path, format="anthropic", context_window=context_window, summary_model=summary_model, **settings
        )
        self._session_id, self._owner = session_id, owner
        owner_for(owner, None)  # a wrong one is refused at once
        self._retried_step: int | None = None

    async def session(self, conversation_id: str | None = None, *, owner: str | None = None) -> backscroll.AsyncSession:
        """A conversation's session, to `compact`, `pin` or `search`. With a fixed `session_id`, it is that one."""
        return await self._sessions.get(self._id(conversation_id), owner=self._owner_or(owner))

    async def forget(self, conversation_id: str | None = None, *, owner: str | None = None) -> None:
        """Erase a conversation's session."""
        await self._sessions.forget(self._id(conversation_id), owner=self._owner_or(owner))

    async def close(self) -> None:
        """Cancel background summaries and close the file. A later run opens it again."""
        await self._sessions.close()

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self)  # runs share the sessions, but each has its own retry

    def get_toolset(self) -> FunctionToolset[Any]:
        async def recall(ctx: RunContext[Any], /, **arguments: Any) -> str | list[str | BinaryContent]:
            reply = await (await self._session_of(ctx)).recall_with_media(arguments)
            media = [BinaryContent(one.data, media_type=one.media_type) for one in reply.attachments]
            return [reply.text, *media] if media else reply.text

        return FunctionToolset([Tool.from_schema(recall, *recall_definition(), takes_ctx=True)])

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Not `process_history`: its result replaces the run's history, and a retry does not call it again.
        session = await self._session_of(ctx)
        transcript = await asyncio.to_thread(MessageHistory, request_context.messages, sending=True)
        await session.sync(transcript.entries)
        parameters = request_context.model_request_parameters
        settings = {**(request_context.model.settings or {}), **(request_context.model_settings or {})}
        cap = settings.get("max_tokens")
        view = await self._sessions.view(
            session,
            tools=_definitions(parameters),
            system=[*transcript.system, *(part.content for part in parameters.instruction_parts or ())],
            output_cap=cap if isinstance(cap, int) else None,
        )
        return replace(request_context, messages=transcript.messages_of(view))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        # A provider that runs tools itself counts the input once for each of its own steps.
        if response.usage.input_tokens and not response.native_tool_calls:
            await (await self._session_of(ctx)).report_usage(response.usage.input_tokens)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        session = await self._session_of(ctx)
        if await session.report_overflow(error) and self._retried_step != ctx.run_step:
            self._retried_step = ctx.run_step
            raise RetryModelRequest from error
        raise error

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        transcript = await asyncio.to_thread(MessageHistory, result.all_messages(), sending=False)
        await (await self._session_of(ctx)).sync(transcript.entries)
        return result

    async def _session_of(self, ctx: RunContext[Any]) -> backscroll.AsyncSession:
        return await self.session(ctx.conversation_id, owner=owner_for(self._owner, ctx))

    def _owner_or(self, given: str | None) -> str | None:
        return owner_for(self._owner if given is None else given, None)

    def _id(self, conversation_id: str | None) -> str:
        id = conversation_id if self._session_id is None else self._session_id
        if id is None:
            raise backscroll.InvalidInput("there is no conversation id; pass one, or set session_id")
        return id


def _definitions(parameters: ModelRequestParameters) -> list[object]:
    loaded = (t for t in parameters.function_tools if not t.defer_loading or t.name in parameters.revealed_tool_names)
    tools = [*loaded, *parameters.output_tools]
    output = [parameters.output_object.json_schema] if parameters.output_object else []
    return [*([tool.name, tool.description, tool.parameters_json_schema] for tool in tools), *output]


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
