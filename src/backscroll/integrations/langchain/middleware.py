"""The middleware: each model call is sent the session's view in place of the whole history."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from backscroll import Model
from backscroll.integrations.langchain.messages import Json, from_view, to_records
from backscroll.integrations.langchain.run import Output, session_id
from backscroll.integrations.langchain.summariser import LangChainSummariser, output_cap
from backscroll.integrations.sessions import TOOL_DESCRIPTION, TOOL_NAME, TOOL_SCHEMA, Sessions, Where

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class BackscrollMiddleware(AgentMiddleware[Any, Any, Any]):
    """Compacts what the model is sent and adds `lcm_recall`. The graph's state is left whole.

    Each thread is a session in the database at `path`. `settings` are those of `Database.session`.
    """

    def __init__(
        self,
        path: Where,
        *,
        context_window: int,
        summary_model: str | BaseChatModel | Model | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(summary_model, str):
            summary_model = init_chat_model(summary_model)
        if isinstance(summary_model, BaseChatModel):
            summary_model = LangChainSummariser(summary_model, settings.get("summary_window"))
        self._sessions = Sessions(
            path, format="openai-chat", context_window=context_window, summary_model=summary_model, **settings
        )
        self._has_reserve = settings.get("max_output_tokens") is not None
        self.tools = [
            StructuredTool(
                name=TOOL_NAME,
                description=TOOL_DESCRIPTION,
                args_schema=copy.deepcopy(TOOL_SCHEMA),
                func=self._recall,
                coroutine=self._arecall,
            )
        ]

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        session = self._sessions.get_blocking(session_id())
        records, terms = self._read(request)
        session.sync(records)
        output, compacted = Output(), _showing(request, records, session.context(**terms))
        try:
            with output.watched():
                response = handler(compacted)
        except Exception as error:
            if not session.report_overflow(error) or output.has_begun:
                raise
            response = handler(_showing(request, records, session.context(**terms)))
        session.extend(to_records(response.result, len(records)))
        if tokens := _input_tokens(response):
            session.report_usage(tokens)
        return response

    async def awrap_model_call(self, request: Request, handler: Callable[[Request], Awaitable[Response]]) -> Response:
        session = await self._sessions.get(session_id())
        records, terms = await asyncio.to_thread(self._read, request)
        await session.sync(records)
        output, compacted = Output(), _showing(request, records, await session.context(**terms))
        try:
            with output.watched():
                response = await handler(compacted)
        except Exception as error:
            if not await session.report_overflow(error) or output.has_begun:
                raise
            response = await handler(_showing(request, records, await session.context(**terms)))
        await session.extend(to_records(response.result, len(records)))
        if tokens := _input_tokens(response):
            await session.report_usage(tokens)
        return response

    def close(self) -> None:
        """Cancel background summaries and close the database. A later run opens it again."""
        asyncio.run(self.aclose())

    async def aclose(self) -> None:
        """`close`, from inside an event loop."""
        await self._sessions.close()

    def _read(self, request: Request) -> tuple[list[Json], dict[str, Any]]:
        """The history to sync, and the arguments of `context`."""
        return to_records(request.messages), {
            "tools": [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools],
            "system": request.system_prompt,
            "max_output_tokens": None if self._has_reserve else output_cap(request.model, request.model_settings),
            "background": True,
        }

    def _recall(self, /, **arguments: Any) -> str:
        return self._sessions.get_blocking(session_id()).recall(arguments)

    async def _arecall(self, /, **arguments: Any) -> str:
        return await (await self._sessions.get(session_id())).recall(arguments)


def _showing(request: Request, records: list[Json], view: list[Json]) -> Request:
    return request.override(messages=from_view(view, request.messages, records))


def _input_tokens(response: Response) -> int | None:
    usages = (message.usage_metadata for message in response.result if isinstance(message, AIMessage))
    return next((usage["input_tokens"] for usage in usages if usage), None)
