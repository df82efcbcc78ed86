"""Counting what a session pays under a prefix cache."""

from dataclasses import dataclass, field
from typing import NamedTuple

from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.history.events import Message
from backscroll.history.tokens import estimate_content
from backscroll.models.prices import Prices
from backscroll.replay.rereads import text_of

_CHAT = OpenAIChat()


def tokens_of(message: Message) -> int:
    return estimate_content(_CHAT.read(message))


class Tokens(NamedTuple):
    cached: int = 0
    fresh: int = 0
    uncached: int = 0  # read by a summary call, whose prompt no later call shares
    output: int = 0

    def plus(self, **more: int) -> "Tokens":
        return self._replace(**{name: getattr(self, name) + tokens for name, tokens in more.items()})

    def cost(self, prices: Prices) -> float:
        """In ordinary input tokens."""
        return self.cached * prices.cached + self.fresh * prices.fresh + self.uncached + self.output * prices.output


class Request(NamedTuple):
    """One of the log's requests, as a strategy would have sent it."""

    time: float
    tokens: int
    cached: int
    was_compacted: bool  # something that the last request held has left it
    follows_pause: bool


@dataclass
class Meter:
    """What one strategy spends on one log."""

    overhead: int  # the system prompt and the tools
    cache_seconds: float
    turns: Tokens = field(default_factory=Tokens)
    summaries: Tokens = field(default_factory=Tokens)  # for calls that a separate summary model could make
    summary_calls: int = 0
    edits: int = 0
    rereads: int = 0
    requests: list[Request] = field(default_factory=list)
    now: float = 0.0

    def __post_init__(self) -> None:
        self._sent: list[Message] = []
        self._sizes: list[int] = []
        self._sent_at: float | None = None
        self.texts: list[str] = []  # of the last request's messages

    @property
    def last_size(self) -> int:
        return self.overhead + sum(self._sizes)

    def send(self, messages: list[Message]) -> Request:
        """The whole messages that open both this request and the last are cached, unless the pause was too long."""
        pairs = list(zip(messages, self._sent, strict=False))
        shared = next((at for at, (new, old) in enumerate(pairs) if new != old), len(pairs))
        was_compacted = shared < len(self._sent)
        follows_pause = self._sent_at is not None and self.now - self._sent_at > self.cache_seconds
        cached = 0 if self._sent_at is None or follows_pause else self.overhead + sum(self._sizes[:shared])
        self._sizes[shared:], self.texts[shared:] = map(tokens_of, messages[shared:]), map(text_of, messages[shared:])
        self._sent, self._sent_at, tokens = list(messages), self.now, self.last_size
        self.turns = self.turns.plus(cached=cached, fresh=tokens - cached)
        return Request(self.now, tokens, cached, was_compacted, follows_pause)

    def summarise(self, read: int, written: int) -> None:
        self.summaries = self.summaries.plus(uncached=read, output=written)
        self.summary_calls += 1
