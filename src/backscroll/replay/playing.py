"""Playing one log under one strategy."""

from collections.abc import Callable

from backscroll.history.events import Message
from backscroll.replay.meter import Meter, Tokens, tokens_of
from backscroll.replay.recording import Recording
from backscroll.replay.rereads import edits_in, text_of, to_read_again
from backscroll.replay.strategies import Strategy
from backscroll.settings import Settings

OVERHEAD = 8000  # about what a coding agent's system prompt and tools take


class Player:
    def __init__(self, recording: Recording, *, overhead: int, cache_seconds: float) -> None:
        self._steps, self._overhead, self._cache_seconds = recording.steps, overhead, cache_seconds
        shown: list[str] = []
        self._edits = []
        for step in self._steps:
            shown += map(text_of, step.added)
            self._edits.append(list(edits_in(step.reply, shown)))

    @property
    def floor(self) -> Tokens:
        """Each token is paid for once, and the system prompt and tools at every step."""
        once = sum(tokens_of(message) for step in self._steps for message in step.added) + self._overhead
        return Tokens(cached=self._overhead * (len(self._steps) - 1), fresh=once)

    def play(self, strategy: Strategy, settings: Settings, on_step: Callable[[], object] = lambda: None) -> Meter:
        meter = Meter(self._overhead, self._cache_seconds)
        with strategy(settings, meter) as send:
            for step, edits in zip(self._steps, self._edits, strict=True):
                meter.now = step.time
                meter.requests.append(meter.send(send(step.added)))
                meter.edits += len(edits)
                for edit in edits:
                    if sources := to_read_again(edit, meter.texts):
                        meter.rereads += 1
                        if meter.send(send(_reading(meter.rereads, sources))).was_compacted:
                            meter.requests[-1] = meter.requests[-1]._replace(was_compacted=True)
                on_step()
        return meter


def _reading(number: int, sources: list[str]) -> list[Message]:
    """A call and its result, which then stay in the session as any other would."""
    call = {"id": f"reread_{number}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "\n".join(sources)},
    ]
