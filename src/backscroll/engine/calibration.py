"""Correcting the estimate by what a model reports."""

_MARGIN = 1.05
_PLAUSIBLE = (0.4, 4.0)  # outside this, the server cut the input or counted something else
_LEAST_SAMPLE = 300
_LEAST_ROOM = 500  # for a checkpoint and a folded turn


def calibrated(scale: float, estimated: int, reported: int) -> float:
    """The new scale, in real tokens per estimated one. It rises at once and falls by halves."""
    if estimated < _LEAST_SAMPLE or not _PLAUSIBLE[0] <= reported / estimated <= _PLAUSIBLE[1]:
        return scale
    observed = reported / estimated * _MARGIN
    return round(max(observed, (observed + scale) / 2), 2)


def is_implausible(estimated: int, reported: int, window: int) -> bool:
    """Some gateways add up a whole turn's requests, and report more than the model could have read."""
    return reported > 1.1 * window and estimated < 0.75 * window


def after_overflow(scale: float, estimated: int, history: int, usable: int) -> float:
    """A refusal shows that `estimated` tokens, `history` of them compactable, were over the `usable` real ones."""
    refuted = max(scale * 1.3, 1.15 * usable / max(estimated, 1))
    # What cannot shrink must still fit, or no compaction could be tried.
    least = estimated - history + max(history // 4, _LEAST_ROOM)
    return max(scale, min(refuted, usable / least))
