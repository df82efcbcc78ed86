"""Following a DSH session: what its log says of requests, where it is routed, and when it can take a commit."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from backscroll.errors import CompactionError, Failure
from backscroll.history.events import Message
from backscroll.history.tokens import estimate_json
from backscroll.hosts.core.contract import HostSettings, Usage
from backscroll.hosts.core.jobs import Compaction
from backscroll.hosts.core.reader import SessionReader
from backscroll.hosts.dsh.neighbours import Route
from backscroll.record.logs.host_log import catch_up


class Gate:
    """The moments at which DSH lets a compaction commit: while idle, or while it holds a step for us."""

    def __init__(self) -> None:
        self.is_idle = False
        self._held_steps = 0
        self._changed = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self.is_idle or self._held_steps > 0

    @property
    def is_step_held(self) -> bool:
        return self._held_steps > 0

    def set_idle(self, is_idle: bool) -> None:
        self.is_idle = is_idle
        self._changed.set()

    @contextmanager
    def step_held(self) -> Iterator[None]:
        self._held_steps += 1
        self._changed.set()
        try:
            yield
        finally:
            self._held_steps -= 1

    async def opened(self, job: Compaction, *, needs_turn: bool = False) -> bool:
        """Wait for such a moment. True if it is inside a turn."""
        job.is_waiting = True
        while not (self._held_steps if needs_turn else self.is_open):
            self._changed.clear()
            await self._changed.wait()
        job.is_waiting = False
        return self._held_steps > 0


class DshReader(SessionReader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.gate = Gate()
        self.route: Route | None = None
        self.route_error: str | None = None

    @property
    def settings(self) -> HostSettings:
        return self.route.applied_to(self.configured) if self.route else super().settings

    @property
    def working_model(self) -> str:
        return self.route.context_model if self.route else super().working_model

    def check_models(self) -> None:
        if self.route_error:
            raise CompactionError(Failure.NO_MODEL, self.route_error).worded_as("failure.route")

    def follow_log(self) -> None:
        catch_up(self.record, self._note_row)

    def _note_row(self, row: Message) -> None:
        data = row.get("data") or {}
        match row.get("type"):
            case "request/header":
                config, tools = data["header"]["config"], estimate_json(data["header"].get("tools"))
                header = self._logged.switched_to(f"{config['provider']}/{config['model']}")
                self.note_header(replace(header, max_tokens=config.get("maxTokens"), tools=tools))
            case "goal/change":  # `/goal clear` leaves no message
                is_over = "goal" not in data or data["goal"].get("phase") == "complete"
                self.note_header(replace(self._logged, is_goal_over=is_over))
            case "assistant/message":
                self.note_reply(Usage.model_validate(data.get("usage") or {}).request_tokens)
