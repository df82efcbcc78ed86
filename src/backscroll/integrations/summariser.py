"""What the adapters' summary models share. The engine classifies whatever they raise."""

from backscroll import InvalidInput, ModelReply, ModelRequest
from backscroll.models.stops import is_truncated


def known_window(name: str, window: int | None) -> int:
    if not window:
        raise InvalidInput(f"the window of the summary model {name!r} is unknown: set summary_window")
    return window


def reply_to(request: ModelRequest, text: str, stop: str | None, input_tokens: int, output_tokens: int) -> ModelReply:
    """A count of 0 was not reported. Some models give no stop reason: their reply is whole if it is under the cap."""
    return ModelReply(
        text=text,
        truncated=is_truncated(stop) if stop else output_tokens >= request.max_tokens,
        input_tokens=input_tokens or None,
        output_tokens=output_tokens or None,
    )
