"""The tokens that a session pays for, and the names that it has in view."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from backscroll.history.events import Message
from benchmarks.data import text_of
from benchmarks.fidelity import Agent, names_in, needed_later, real_tokens, replay

OVERHEAD = 8000  # the system prompt and tools
OUTPUT_PRICE = 4  # an uncached input token costs 1
OLD_AFTER = 8000  # a name is old once this many tokens have followed its last mention


@dataclass
class Meter:
    counts: Counter[str] = field(default_factory=Counter)
    _last_request: list[Message] | None = None

    @classmethod
    def total(cls, meters: Iterable["Meter"]) -> "Meter":
        return cls(sum((meter.counts for meter in meters), Counter()))

    def request(self, messages: list[Message]) -> None:
        """Whole messages that open both this request and the one before it are read from the cache."""
        cached = 0
        if self._last_request is not None:
            pairs = list(zip(messages, self._last_request, strict=False))
            shared = next((at for at, (new, old) in enumerate(pairs) if new != old), len(pairs))
            cached = OVERHEAD + real_tokens(messages[:shared])
        self.counts.update(cached=cached, uncached=OVERHEAD + real_tokens(messages) - cached)
        self._last_request = list(messages)

    def summary(self, *, uncached: int, output: int) -> None:
        self.counts.update(summaries=1, uncached=uncached, output=output)

    def bill(self, cached_price: float) -> float:
        return cached_price * self.counts["cached"] + self.counts["uncached"] + OUTPUT_PRICE * self.counts["output"]

    def in_view(self, names: str) -> float:
        return self.counts[f"{names} in view"] / self.counts[names]


Step = Callable[[list[Message]], list[Message]]  # new messages -> the view to send
Strategy = Callable[[int, Meter], AbstractContextManager[Step]]  # takes the window, and meters its own summary calls


def measure(strategy: Strategy, window: int, messages: list[Message]) -> Meter:
    """One request for each of the model's replies in the log."""
    meter = Meter()
    last_reply = max(at for at, message in enumerate(messages) if message["role"] == "assistant")
    mentioned: dict[str, int] = {}  # how many tokens the log held after each name's last mention
    read = tokens = 0
    with strategy(window, meter) as step:
        for end, view in replay(Agent(step, []), messages[:last_reply]):
            for message in messages[read:end]:
                tokens += real_tokens([message])
                mentioned |= dict.fromkeys(names_in(text_of(message)), tokens)
            read = end
            meter.request(view)
            meter.counts.update(requests=1, overflows=int(OVERHEAD + real_tokens(view) > window))
            shown = [names_in(text_of(message)) for message in reversed(view)]
            for name in needed_later(set(mentioned), [messages[end]]):
                kinds = ["names", "old names"] if tokens - mentioned[name] > OLD_AFTER else ["names"]
                meter.counts.update(kinds)
                if any(name in names for names in shown):
                    meter.counts.update(f"{kind} in view" for kind in kinds)
    return meter
