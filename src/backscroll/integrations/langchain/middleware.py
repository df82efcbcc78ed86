"""The middleware, which sends each model call the session's view in place of the whole history."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables.config import RunnableConfig, ensure_config, merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

import backscroll
from backscroll import AsyncSession, InvalidInput, Model, Session
from backscroll.api.blocking import wait_for
from backscroll.history.events import RECALL_TOOL
from backscroll.integrations.langchain.messages import from_view, recall_content, to_records, with_recalled_media_moved
from backscroll.integrations.shared import Sessions, Where, known_window, owner_for, recall_definition, reply_to
from backscroll.recall.tool import nullable_schema

Request = ModelRequest[Any]
Response = ModelResponse[Any]

_CUT_ARGUMENT = "...(argument truncated)"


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
        self._blocking, self._async = (Sessions(path, **settings) for _ in range(2))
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

    def _recall(self, /, **arguments: Any) -> str | list[dict[str, Any]]:
        return recall_content(self.session().recall_with_media(arguments))

    async def _arecall(self, /, **arguments: Any) -> str | list[dict[str, Any]]:
        return recall_content(await (await self.asession()).recall_with_media(arguments))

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
        return request.override(messages=with_recalled_media_moved(from_view(view, request.messages, self._records)))

    async def end(self, response: Response) -> Response:
        await self.session.extend(to_records(response.result))
        for message in response.result:
            if isinstance(message, AIMessage) and (usage := message.usage_metadata) and usage["input_tokens"]:
                await self.session.report_usage(usage["input_tokens"])
                break
        return response


def run_config() -> RunnableConfig | None:
    """The configuration of the current run, or None outside one."""
    return ensure_config() if var_child_runnable_config.get() else None


def session_ids() -> tuple[str, str | None]:
    """The run's session and its parent.

    An agent inside another graph shares the thread id but not the conversation. Its path is added to that id,
    and the thread is its parent, however deep it lies: the graphs between may have no session.
    """
    configurable = ensure_config().get("configurable", {})
    if (thread := configurable.get("thread_id")) in (None, ""):
        raise InvalidInput('BackscrollMiddleware needs a thread id: pass config={"configurable": {"thread_id": ...}}')
    *parents, _ = configurable.get("checkpoint_ns", "").split("|")
    # Each step is "node:task". A node carries on from run to run, but each tool call starts afresh.
    path = [step if step.startswith("tools:") else step.split(":")[0] for step in parents]
    return "/".join([str(thread), *path]), str(thread) if path else None


def as_first_written(messages: Sequence[BaseMessage], state: Mapping[str, Any]) -> list[BaseMessage]:
    """Put back the state's own copy of each reply that deepagents' summariser shortened, since that is no edit.

    It cuts the long arguments of old calls, and takes reasoning out of the replies that it keeps.
    """
    replies = {message.id: message for message in state.get("messages", ()) if isinstance(message, AIMessage)}
    return [replies[m.id] if m.id and m.id in replies and _shortens(m, replies[m.id]) else m for m in messages]


def _shortens(message: BaseMessage, whole: AIMessage) -> bool:
    if message is whole or not isinstance(message, AIMessage):
        return False
    arguments = (value for call in message.tool_calls for value in call["args"].values())
    is_cut = any(isinstance(value, str) and value.endswith(_CUT_ARGUMENT) for value in arguments)
    return message.text == whole.text and (is_cut or message.tool_calls == whole.tool_calls)


class StreamWatcher(BaseCallbackHandler):
    """Notices whether the model has streamed anything: a retry would then say it twice."""

    run_inline = True
    has_begun = False

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        self.has_begun |= bool(token or getattr(getattr(chunk, "message", None), "tool_call_chunks", None))

    @contextmanager
    def watched(self) -> Iterator[None]:
        before = var_child_runnable_config.set(merge_configs(ensure_config(), {"callbacks": [self]}))
        try:
            yield
        finally:
            var_child_runnable_config.reset(before)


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

    async def complete(self, request: backscroll.ModelRequest) -> backscroll.ModelReply:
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
