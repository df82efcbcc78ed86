"""The SDK's `Session` over a Backscroll database, and the SDK's models as summary models."""

import copy
import re
from collections.abc import Hashable
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from agents import (
    ItemHelpers,
    Model,
    ModelBehaviorError,
    ModelSettings,
    ModelTracing,
    OpenAIResponsesModel,
    RunConfig,
    SessionABC,
    TResponseInputItem,
)
from agents.memory.session_settings import resolve_session_limit
from openai.types.shared import Reasoning

import backscroll
from backscroll.integrations.openai_agents.calls import Compaction
from backscroll.integrations.openai_agents.conversation import Conversation, Item, Run
from backscroll.integrations.shared import Sessions, Where, known_window, reply_to
from backscroll.record.catalogue import checked_owner
from backscroll.store.location import Location, location_of


class _Shared(Sessions):
    """An open file, for all session objects with the same options: a server makes one for each request."""

    def __init__(self, path: Location, model: Model | backscroll.Model | None, options: dict[str, Any]) -> None:
        summariser = AgentsSummariser(model, options.get("summary_window")) if isinstance(model, Model) else model
        super().__init__(path, format="openai-responses", summary_model=summariser, **options)
        self.users: WeakSet[BackscrollSession] = WeakSet()


_shared: WeakValueDictionary[tuple[Location, int, str], _Shared] = WeakValueDictionary()


def _told_apart(options: dict[str, Any]) -> dict[str, Any]:
    """The methods of two objects may have one repr, and still be two callbacks."""
    callback = options.get("on_compaction")
    return {**options, "on_compaction": hash(callback) if isinstance(callback, Hashable) else id(callback)}


class BackscrollSession(SessionABC):
    """A session that keeps every item. Pass it to the runner together with its `run_config()`.

    `context_window` is the working model's. `owner` and `settings` are those of `Database.session`.
    """

    def __init__(
        self,
        session_id: str,
        path: Where,
        *,
        context_window: int | None = None,
        summary_model: Model | backscroll.Model | None = None,
        owner: str | None = None,
        **settings: Any,
    ) -> None:
        file, options = location_of(path).resolve(), {**settings, "context_window": context_window}
        key = (file, id(summary_model), repr(sorted(_told_apart(options).items())))
        self._file = _shared.get(key) or _shared.setdefault(key, _Shared(file, summary_model, options))
        self._file.users.add(self)
        self._conversation = Conversation(self._file, session_id, checked_owner(owner))
        self.session_id = session_id

    def run_config(self, base: RunConfig | None = None) -> RunConfig:
        """A copy of `base` that compacts the model's input, retries an overflow and serves `recall_tool`."""
        return Compaction(self._conversation, base or RunConfig()).run_config()

    async def session(self) -> backscroll.AsyncSession:
        """The Backscroll session behind this one, to `compact`, `pin` or `search`."""
        return await self._conversation.record()

    async def forget(self) -> None:
        """Erase the conversation, with the sessions of the agents that were sent something else."""
        await self._conversation.forget()

    # The runner passes `wrapper` if all four methods take it. It tells the runner's calls from the application's.

    async def get_items(self, limit: int | None = None, *, wrapper: Run | None = None) -> list[TResponseInputItem]:
        """The original items, compacted or not: all, or the newest `limit`."""
        if wrapper is not None:
            self._conversation.begin(wrapper)
        limit = resolve_session_limit(limit, self.session_settings)
        record = await self._conversation.record()
        items: list[Item] = await record.messages(limit=limit) if limit is None or limit > 0 else []
        return items

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Run | None = None) -> None:
        await self._conversation.add(items, wrapper)

    async def pop_item(self, *, wrapper: Run | None = None) -> TResponseInputItem | None:
        """Retract the newest item, and return it. It stays in the file."""
        item: Item | None = await (await self._conversation.record()).pop()
        return item

    async def clear_session(self, *, wrapper: Run | None = None) -> None:
        """Retract every item. They stay in the file."""
        await (await self._conversation.record()).clear()

    async def close(self) -> None:
        """The last session object to let go of the file cancels background work and closes it."""
        self._file.users.discard(self)
        if not self._file.users:
            await self._file.close()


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
