"""The moments at which the host lets a compaction commit: while idle, or while it holds a step for us."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    def __init__(self) -> None:
        self.is_idle = False
        self._held_steps = 0
        self._open = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self._open.is_set()

    def set_idle(self, is_idle: bool) -> None:
        self.is_idle = is_idle
        self._update()

    @contextmanager
    def step_held(self) -> Iterator[None]:
        self._held_steps += 1
        self._update()
        try:
            yield
        finally:
            self._held_steps -= 1
            self._update()

    async def opened(self) -> bool:
        """Wait for such a moment. True if it is inside a turn."""
        while not self.is_open:
            await self._open.wait()
        return self._held_steps > 0

    def _update(self) -> None:
        if self.is_idle or self._held_steps:
            self._open.set()
        else:
            self._open.clear()
