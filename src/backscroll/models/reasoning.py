"""Turning reasoning off, on models that refuse to."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from backscroll.errors import Failure, ModelError
from backscroll.models.protocol import ModelReply, ModelRequest

NO_REASONING = ("off", "none")

_ABOUT_REASONING = re.compile("thinking|reasoning|effort", re.IGNORECASE)


class LeastReasoning:
    """Asks for none, then for a low effort, then says nothing of it; and keeps to the first that was taken."""

    def __init__(self) -> None:
        self._refused = 0

    async def ask(self, complete: Callable[[ModelRequest], Awaitable[ModelReply]], request: ModelRequest) -> ModelReply:
        if request.reasoning_effort not in NO_REASONING:
            return await complete(request)
        for step, effort in list(enumerate((request.reasoning_effort, "low")))[self._refused :]:
            try:
                return await complete(replace(request, reasoning_effort=effort))
            except ModelError as error:
                if error.code is not Failure.REJECTED or not _ABOUT_REASONING.search(str(error)):
                    raise
                self._refused = max(self._refused, step + 1)
        return await complete(replace(request, reasoning_effort=None))
