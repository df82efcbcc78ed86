"""Finding which of the framework's messages each message of a view stands for."""

from collections.abc import Iterator, Sequence
from typing import Any

from backscroll.history.events import RECALL_TOOL, Message
from backscroll.history.quoting import well_formed

_FOLD_KEEPS = 20  # characters, at the least, of a text's head


def sources(view: Sequence[Message], records: Sequence[Message]) -> list[int | None]:
    """For each message of the view, the index of the record that it shows, whole or shortened.

    None is for a message of ours, or one that the application has since trimmed from its history.
    The two lists end together, so they are paired from the end, which tells equal messages apart.
    """
    found: list[int | None] = []
    end = len(records)
    for shown in reversed(view):
        at = next((at for at in reversed(range(end)) if shows(shown, records[at])), None)
        found.append(at)
        end = end if at is None else at
    return found[::-1]


def shows(shown: Any, whole: Any) -> bool:
    """Whether `shown` is `whole`, but for what a view does: it folds texts, clears results and leaves out reasoning."""
    if shown == whole:
        return True
    if isinstance(shown, dict) and isinstance(whole, dict):
        if call := _answered(shown):
            return bool(call == _answered(whole))
        return all(shows(value, whole.get(key)) for key, value in shown.items())
    if isinstance(shown, list) and isinstance(whole, list):
        return bool(shown) and sum(block is not None for block in kept_blocks(shown, whole)) == len(shown)
    if isinstance(shown, str) and isinstance(whole, str):
        is_fold = RECALL_TOOL in shown and well_formed(shown[:_FOLD_KEEPS]) == well_formed(whole[:_FOLD_KEEPS])
        return is_fold or shown == well_formed(whole)
    return False


def kept_blocks(shown: Sequence[Any], whole: Sequence[Any]) -> Iterator[Any]:
    """For each block of `whole`, the block that shows it, or None if it was left out."""
    at = 0
    for block in whole:
        is_kept = at < len(shown) and shows(shown[at], block)
        yield shown[at] if is_kept else None
        at += is_kept


def _answered(result: Message) -> Any:
    return result.get("tool_call_id") or result.get("tool_use_id")
