"""A summary model that fails, or pauses, when a test says so."""

import asyncio
import random
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from backscroll import Failure, ModelError, ModelReply
from tests.support.checker import BAD, FORGED
from tests.support.script import count_tokens
from tests.support.talk import prose

GOOD = "Goal:"  # begins every good summary

_ERRORS = [Failure.TRANSPORT, Failure.RATE_LIMIT, Failure.OVERFLOW, Failure.AUTH, Failure.REJECTED]
_BAD_REPLIES = {
    "empty": lambda request: ModelReply(text=" \n"),
    "truncated": lambda request: ModelReply(text=f"{BAD} and th", truncated=True),
    "only reasoning": lambda request: ModelReply(text=f"<think>{BAD}"),
    "looping": lambda request: ModelReply(text=f"{BAD} again. " * 25),
    "echoing": lambda request: ModelReply(text=BAD + request.prompt),
    "oversized": lambda request: ModelReply(text=f"{BAD} {prose(0, 4000)}"),
}
FAULTS = [*_BAD_REPLIES, *map(str, _ERRORS)]
_PATIENCE = 60  # seconds


class FaultyModel:
    """`fault` spoils a `share` of its calls. Which ones depends on the prompt, and not on the order of arrival."""

    name, context_window = "faulty", 4000

    def __init__(self):
        self.fault, self.share = None, 0
        self.prompts = []
        self._tries = Counter()
        self._pause = None

    async def complete(self, request):
        self.prompts.append(request.prompt)
        if self._pause:
            reached, resumed = self._pause
            if not reached.done():
                reached.set_result(None)
            await asyncio.shield(asyncio.wrap_future(resumed))
        if count_tokens(request.system + request.prompt) + request.max_tokens > self.context_window:
            raise ModelError(Failure.OVERFLOW, "the prompt is too long")
        self._tries[request.prompt] += 1
        roll = random.Random(f"{self._tries[request.prompt]} {request.prompt!a}").random()
        if roll >= self.share:
            return ModelReply(text=f"{GOOD} {prose(roll, 12)} {FORGED * (roll > 0.8)}")
        if self.fault in _BAD_REPLIES:
            return _BAD_REPLIES[self.fault](request)
        raise ModelError(Failure(self.fault), "scripted")

    def race(self, work, edit):
        """Run `work`, and `edit` while its first summary is paused. False if it asked for none."""
        reached, resumed = self._pause = Future(), Future()
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(work)
            try:
                wait([reached, working], _PATIENCE, FIRST_COMPLETED)
                if edited := reached.done():
                    edit()
            finally:
                self._pause = None
                resumed.set_result(None)
            working.result(_PATIENCE)
        return edited
