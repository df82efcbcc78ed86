"""What a stop reason says about a reply. Only a known natural end counts as complete."""

from backscroll.errors import Failure, ModelError

# The APIs share one table, because gateways pass one's reasons through the other.
_COMPLETE = {"stop", "end_turn", "stop_sequence", "eos", "eos_token"}
_OUT_OF_CAP = {"length", "max_tokens"}
_FAILED = {
    # The window filled up, so a larger cap cannot help but a smaller input can.
    "model_context_window_exceeded": Failure.OVERFLOW,
    "model_length": Failure.OVERFLOW,
    "content_filter": Failure.REJECTED,
    "refusal": Failure.REJECTED,
    # No tools are offered, and the text before a call is a preamble, not an answer.
    "tool_calls": Failure.REJECTED,
    "function_call": Failure.REJECTED,
    "tool_use": Failure.REJECTED,
}


def is_truncated(stop: str | None) -> bool:
    """Whether the reply ran into its output cap. Any other early end raises `ModelError`.

    An interruption (`insufficient_system_resource`, `pause_turn`, an unknown reason, or none) is a
    transport failure: the same request may well succeed next time.
    """
    reason = (stop or "").lower()
    if reason in _COMPLETE or reason in _OUT_OF_CAP:
        return reason in _OUT_OF_CAP
    code = _FAILED.get(reason, Failure.TRANSPORT)
    raise ModelError(code, f"The model did not finish its reply (stop reason: {stop!r:.60})")
