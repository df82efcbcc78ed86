"""Finding which of the framework's messages each message of a view stands for."""

from collections.abc import Sequence

from backscroll.formats.fields import objects, string
from backscroll.history.events import RECALL_TOOL, Message
from backscroll.record.reconcile.recognition import is_rendering_of


def sources(view: Sequence[Message], records: Sequence[Message]) -> list[int | None]:
    """For each message of the view, the index of the record that it shows, whole or shortened.

    None is for a message of ours, or one that the application has since trimmed from its history.
    The two lists end together, so they are paired from the end, which tells equal messages apart.
    """
    found: list[int | None] = []
    end = len(records)
    for shown in reversed(view):
        at = next((at for at in reversed(range(end)) if _shows(shown, records[at])), None)
        found.append(at)
        end = end if at is None else at
    return found[::-1]


def _shows(shown: Message, record: Message) -> bool:
    if shown == record or is_rendering_of(shown, record):
        return True
    # One of our placeholders has no pointer, and an id may be used twice.
    return bool(calls := _answered(shown)) and calls == _answered(record) and RECALL_TOOL in str(shown)


def _answered(message: Message) -> list[str]:
    results = [message, *objects(message, "content")]
    return [call for result in results if (call := string(result, "tool_call_id", "tool_use_id"))]
