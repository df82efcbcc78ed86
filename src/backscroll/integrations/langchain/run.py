"""What the middleware needs to know of the run that it is in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config

from backscroll import InvalidInput


def session_id() -> str:
    """The thread id. An agent inside another graph shares that id but not the conversation, so its path is added."""
    configurable = ensure_config().get("configurable", {})
    if (thread := configurable.get("thread_id")) in (None, ""):
        raise InvalidInput('BackscrollMiddleware needs a thread id: pass config={"configurable": {"thread_id": ...}}')
    *parents, _ = configurable.get("checkpoint_ns", "").split("|")
    # Each step is "node:task". A node carries on from run to run, but each tool call starts afresh.
    return "/".join([str(thread), *(step if step.startswith("tools:") else step.split(":")[0] for step in parents)])


class Output(BaseCallbackHandler):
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
