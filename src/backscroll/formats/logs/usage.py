"""The provider's own count of a request, and the model's name, wherever an agent's log keeps them."""

from typing import NamedTuple

from backscroll.formats.fields import mapping, string
from backscroll.history.events import Message

# The names of the uncached, cached and newly cached tokens.
_SPELLINGS = (
    ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),  # Claude Code
    ("input", "cacheRead", "cacheWrite"),  # pi
    ("inputTokens", "cacheReadTokens", "cacheWriteTokens"),  # DSH
)


class Counted(NamedTuple):
    tokens: int  # the whole request
    cached: int
    is_kept_an_hour: bool = False  # the agent asked Anthropic for its longer cache


def counted_in(row: Message) -> Counted | None:
    if last := mapping(mapping(mapping(row, "payload"), "info"), "last_token_usage"):  # Codex counts cached ones in
        return (
            Counted(tokens, _number(last, "cached_input_tokens")) if (tokens := _number(last, "input_tokens")) else None
        )
    usage = mapping(mapping(row, "message") or mapping(row, "data"), "usage")
    for names in _SPELLINGS:
        if tokens := sum(_number(usage, name) for name in names):
            is_long = _number(mapping(usage, "cache_creation"), "ephemeral_1h_input_tokens") > 0
            return Counted(tokens, _number(usage, names[1]), is_long)
    return None


def model_in(row: Message) -> str:
    places = (
        mapping(row, "message"),
        mapping(row, "payload"),
        mapping(mapping(mapping(row, "data"), "message"), "source"),
    )
    name = next(filter(None, (string(place, "model") for place in places)), "")
    return "" if name == "<synthetic>" else name  # Claude Code's own notices


def _number(usage: Message, name: str) -> int:
    return max(value, 0) if isinstance(value := usage.get(name), int) else 0
