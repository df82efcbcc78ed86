"""The moments at which the host lets a compaction commit: while idle, or while it holds a step for us."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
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

    async def opened(self, *, needs_turn: bool = False) -> bool:
        """Wait for such a moment. True if it is inside a turn."""
        while not (self._held_steps if needs_turn else self.is_open):
            self._changed.clear()
            await self._changed.wait()
        return self._held_steps > 0
