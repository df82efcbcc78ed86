"""What a stop reason says about a reply. Only a known natural end counts as complete."""

from backscroll.errors import Failure, ModelError
from backscroll.models.failure_table import STOPS


def is_truncated(stop: str | None) -> bool:
    """Whether the reply ran into its output cap. Any other early end raises `ModelError`.

    An interruption (`insufficient_system_resource`, `pause_turn`, an unknown reason, or none) is a
    transport failure: the same request may well succeed next time.
    """
    reason = (stop or "").partition(":")[0]  # Gemini adds the filter's name after a colon
    code = STOPS.get(reason.strip().lower(), Failure.TRANSPORT)
    if code is None or code is Failure.TRUNCATED:
        return code is Failure.TRUNCATED
    raise ModelError(code, f"The model did not finish its reply (stop reason: {stop!r:.60})")
