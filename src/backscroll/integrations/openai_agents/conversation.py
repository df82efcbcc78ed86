"""One conversation's record, which the runner reaches in two ways: through its session and its input filter."""

import asyncio
from typing import Any

from agents import Agent, RunContextWrapper

import backscroll
from backscroll.integrations.shared import Sessions

Item = Any  # the SDK's union of some thirty TypedDicts, which the engine takes as plain JSON
Run = RunContextWrapper[Any]


class Conversation:
    """Only the session retracts. What the filter sees may be a mere selection, or another agent's input."""

    def __init__(self, sessions: Sessions, id: str, owner: str | None) -> None:
        self._sessions, self._id, self._owner = sessions, id, owner
        self._run: Run | None = None
        self._is_opening = False  # the run has read its history, and not yet called a model
        self._early: list[Item] = []  # stored for the filter, and still to come through `add`
        self._usage_at: int | None = None  # where the run will list the usage of the last view
        self._shown: dict[str, str] = {}  # by agent, the session that its last view was of
        self._viewing = asyncio.Lock()  # agents that serve as tools run side by side

    async def record(self, agent: Agent[Any] | None = None) -> backscroll.AsyncSession:
        """The conversation's session; or for an agent, the one whose event numbers it has seen."""
        id = self._shown.get(agent.name, self._id) if agent else self._id
        return await self._sessions.get(id, parent=None if id == self._id else self._id, owner=self._owner)

    async def forget(self) -> None:
        await self._sessions.forget(self._id, owner=self._owner)
        self._shown.clear()

    def begin(self, run: Run) -> None:
        """Forget what a failed run left half done."""
        self._run, self._is_opening, self._early, self._usage_at = run, True, [], None

    async def add(self, items: list[Item], run: Run | None) -> None:
        if run is not None:
            await self._calibrate()
            if run is not self._run:  # a resumed run reads no history
                self._run, self._usage_at = run, None
            early, self._early = self._early, []
            if early and [sendable(item) for item in items[: len(early)]] == early:
                items = items[len(early) :]
        await (await self.record()).extend(items)

    async def view(self, agent: Agent[Any], items: list[Item], **request: Any) -> list[Item]:
        """The model's input, compacted. `request` has the keywords of `Sessions.view`."""
        async with self._viewing:
            await self._calibrate()
            record = await self._holding(agent, items)
            self._shown[agent.name] = record.id
            view = await self._sessions.view(record, **request)
            is_own = record.id == self._id  # agents that serve as tools share one list of usage
            self._usage_at = len(self._run.usage.request_usage_entries) if self._run and is_own else None
            return [sendable(item) for item in view]

    async def _holding(self, agent: Agent[Any], items: list[Item]) -> backscroll.AsyncSession:
        record = await self.record()
        is_opening, self._is_opening = self._is_opening, False
        new = beyond(await record.messages(), items)
        if new is None or (new and not is_opening):
            # A handoff filter or an input callback chose these, or the agent is serving as a tool.
            record = await self._sessions.get(f"{self._id}/{agent.name}", parent=self._id, owner=self._owner)
            await record.sync(items)
        elif new:  # a streamed run saves its input only after the filter
            await record.extend(new)
            self._early = new
        return record

    async def _calibrate(self) -> None:
        if self._run is None or self._usage_at is None:
            return
        entries = self._run.usage.request_usage_entries[self._usage_at :]
        if counted := next((entry.input_tokens for entry in entries if entry.input_tokens), None):
            self._usage_at = None
            await (await self.record()).report_usage(counted)


def sendable(item: Item) -> Item:
    """The item without the notes that the SDK keeps in a session, which a provider would refuse."""
    return {key: value for key, value in item.items() if key != "created_by" and not key.startswith("_agents_")}


def beyond(stored: list[Item], given: list[Item]) -> list[Item] | None:
    """What the model's input holds after the stored items; None if it does not begin with them."""
    prunable = _prunable(stored)
    at = 0
    for index, item in enumerate(stored):
        if at < len(given) and (item == given[at] or sendable(item) == given[at]):
            at += 1
        elif index not in prunable:
            return None
    return given[at:]


def _prunable(items: list[Item]) -> set[int]:
    """The runner leaves out a call with no result, and the reasoning that led to it."""
    answered = {item.get("call_id") for item in items if _kind(item).endswith("_output")}
    found: set[int] = set()
    for index, item in reversed(list(enumerate(items))):
        is_unanswered = "call_id" in item and item["call_id"] not in answered
        if is_unanswered or (_kind(item) == "reasoning" and index + 1 in found):
            found.add(index)
    return found


def _kind(item: Item) -> str:
    return item.get("type") or "message"
