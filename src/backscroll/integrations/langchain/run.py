"""What the middleware needs to know of the run that it is in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables.config import RunnableConfig, ensure_config, merge_configs, var_child_runnable_config

from backscroll import InvalidInput

_CUT_ARGUMENT = "...(argument truncated)"


def run_config() -> RunnableConfig | None:
    """That of the run, or None outside one."""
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
    """With the state's own copy of each reply that deepagents' summariser has shortened, since that is no edit.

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
