"""The middleware: each model call is sent the session's view in place of the whole history."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from backscroll import AsyncSession, Model, Session
from backscroll.api.blocking import wait_for
from backscroll.history.events import RECALL_TOOL
from backscroll.integrations.langchain.messages import from_view, to_records
from backscroll.integrations.langchain.run import StreamWatcher, as_first_written, run_config, session_ids
from backscroll.integrations.langchain.summariser import LangChainSummariser, output_cap
from backscroll.integrations.sessions import Sessions, Where, owner_for, recall_definition
from backscroll.recall.tool import nullable_schema

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class BackscrollMiddleware(AgentMiddleware[Any, Any, Any]):
    """Compacts what the model is sent and adds `lcm_recall`. The graph's state is left whole.

    Each thread is a session in the database at `path`. `settings` are those of `Database.session`.
    With the `name` "SummarizationMiddleware", it replaces the summariser of a deep agent.
    `owner` is that of every thread, or a function that finds it in a run's config.
    """

    def __init__(
        self,
        path: Where,
        *,
        context_window: int,
        summary_model: str | BaseChatModel | Model | None = None,
        name: str | None = None,
        owner: str | Callable[[RunnableConfig], str] | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(summary_model, str):
            summary_model = init_chat_model(summary_model)
        if isinstance(summary_model, BaseChatModel):
            summary_model = LangChainSummariser(summary_model, settings.get("summary_window"))
        settings |= {"format": "openai-chat", "context_window": context_window, "summary_model": summary_model}
        # Each has its own event loop, on which its background summaries run.
        self._blocking, self._async = (Sessions(path, "position", **settings) for _ in range(2))
        self._name, self._owner = name or type(self).__name__, owner
        owner_for(owner, None)  # a wrong one is refused at once
        tool, description, schema = recall_definition()
        self.tools = [
            StructuredTool(
                name=tool, description=description, args_schema=schema, func=self._recall, coroutine=self._arecall
            )
        ]

    @property
    def name(self) -> str:
        return self._name

    def session(self, thread_id: object = None, *, owner: str | None = None) -> Session:
        """A thread's session, to `compact`, `pin` or `search`. Inside a run, it is by default that of the run."""
        return Session(wait_for(self._opening(self._blocking, thread_id, owner)))

    async def asession(self, thread_id: object = None, *, owner: str | None = None) -> AsyncSession:
        """`session`, from inside an event loop."""
        return await self._opening(self._async, thread_id, owner)

    def forget(self, thread_id: object, *, owner: str | None = None) -> None:
        """Erase a thread's session and those of its subagents. The checkpointer has its own copy of the messages."""
        wait_for(self._blocking.forget(str(thread_id), owner=self._owner_or(owner)))

    async def aforget(self, thread_id: object, *, owner: str | None = None) -> None:
        """`forget`, from inside an event loop."""
        await self._async.forget(str(thread_id), owner=self._owner_or(owner))

    def close(self) -> None:
        """Cancel background summaries and close the database. A later run opens it again."""
        asyncio.run(self.aclose())

    async def aclose(self) -> None:
        """`close`, from inside an event loop."""
        await self._async.close()
        await asyncio.to_thread(wait_for, self._blocking.close())

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        call, output = _ModelCall(self._blocking, wait_for(self._opening(self._blocking)), request), StreamWatcher()
        compacted = wait_for(call.begin())
        try:
            with output.watched():
                response = handler(compacted)
        except Exception as error:
            if not wait_for(call.session.report_overflow(error)) or output.has_begun:
                raise
            response = handler(wait_for(call.compacted()))
        return wait_for(call.end(response))

    async def awrap_model_call(self, request: Request, handler: Callable[[Request], Awaitable[Response]]) -> Response:
        call, output = await asyncio.to_thread(_ModelCall, self._async, await self.asession(), request), StreamWatcher()
        compacted = await call.begin()
        try:
            with output.watched():
                response = await handler(compacted)
        except Exception as error:
            if not await call.session.report_overflow(error) or output.has_begun:
                raise
            response = await handler(await call.compacted())
        return await call.end(response)

    def _recall(self, /, **arguments: Any) -> str:
        return self.session().recall(arguments)

    async def _arecall(self, /, **arguments: Any) -> str:
        return await (await self.asession()).recall(arguments)

    def _opening(
        self, sessions: Sessions, thread_id: object = None, owner: str | None = None
    ) -> Coroutine[Any, Any, AsyncSession]:
        id, parent = session_ids() if thread_id is None else (str(thread_id), None)
        return sessions.get(id, parent, owner=self._owner_or(owner))

    def _owner_or(self, given: str | None) -> str | None:
        return owner_for(self._owner if given is None else given, run_config())


def _fit_for_strict_mode(request: Request) -> Request:
    """With a `response_format`, LangChain makes every field of every tool required."""
    if request.response_format is None and not request.model_settings.get("strict"):
        return request
    tools = [
        tool.model_copy(update={"args_schema": nullable_schema()})
        if isinstance(tool, StructuredTool) and tool.name == RECALL_TOOL
        else tool
        for tool in request.tools
    ]
    return request.override(tools=tools)


def _definition(tool: BaseTool) -> dict[str, Any]:
    is_deferred = (tool.extras or {}).get("defer_loading")
    return convert_to_openai_tool(tool) | ({"defer_loading": True} if is_deferred else {})


class _ModelCall:
    """One model call's dealings with its session."""

    def __init__(self, sessions: Sessions, session: AsyncSession, request: Request) -> None:
        request = _fit_for_strict_mode(request)
        self._sessions, self.session, self._request = sessions, session, request
        self._records = to_records(as_first_written(request.messages, request.state))
        self._tools = [tool if isinstance(tool, dict) else _definition(tool) for tool in request.tools]

    async def begin(self) -> Request:
        await self.session.sync(self._records)
        return await self.compacted()

    async def compacted(self) -> Request:
        request = self._request
        cap = output_cap(request.model, request.model_settings)
        view = await self._sessions.view(self.session, tools=self._tools, system=request.system_prompt, output_cap=cap)
        return request.override(messages=from_view(view, request.messages, self._records))

    async def end(self, response: Response) -> Response:
        await self.session.extend(to_records(response.result))
        for message in response.result:
            if isinstance(message, AIMessage) and (usage := message.usage_metadata) and usage["input_tokens"]:
                await self.session.report_usage(usage["input_tokens"])
                break
        return response
