"""The size of a request, from the usage that its provider reports."""

from collections.abc import Mapping
from typing import Any

from backscroll.errors import InvalidInput


def request_tokens(usage: Any) -> int | None:
    """All input tokens, cached or not, from a count, a usage object or its JSON. None if it does not tell."""
    if usage is None or isinstance(usage, int | float):
        return None if usage is None else int(usage)
    if (tokens := _field(usage, "prompt_tokens")) is not None:
        return int(tokens)
    # Where Anthropic runs tools itself, it adds up the model's passes. Only the first read just what was sent.
    if passes := _field(usage, "iterations"):
        return request_tokens(passes[0]) if _field(passes[0], "type") == "message" else None
    if any(count for _, count in dict(_field(usage, "server_tool_use") or {}).items()):
        return None
    if (tokens := _field(usage, "input_tokens")) is None:
        raise InvalidInput(f"expected a number of input tokens or a response's usage, not {type(usage).__name__}")
    # Only Anthropic has these two fields, and it leaves them out of `input_tokens`.
    cached = (_field(usage, name) or 0 for name in ("cache_read_input_tokens", "cache_creation_input_tokens"))
    return int(tokens + sum(cached))


def _field(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
