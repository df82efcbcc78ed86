"""How the items that a session stores relate to those that the runner sends."""

from typing import Any

Item = Any  # the SDK's union of some thirty TypedDicts, which the engine takes as plain JSON


def sendable(item: Item) -> Item:
    """Without the notes that the SDK keeps in a session, which a provider would refuse."""
    return {key: value for key, value in item.items() if key != "created_by" and not key.startswith("_agents_")}


def beyond(stored: list[Item], given: list[Item]) -> list[Item] | None:
    """What the model's input holds after the stored items; None if it does not begin with them."""
    prunable = _prunable(stored)
    at = 0
    for index, item in enumerate(stored):
        if at < len(given) and (item == given[at] or sendable(item) == given[at]):
            at += 1
        elif index not in prunable:
            return None
    return given[at:]


def _prunable(items: list[Item]) -> set[int]:
    """The runner leaves out a call with no result, and the reasoning that led to it."""
    answered = {item.get("call_id") for item in items if _kind(item).endswith("_output")}
    found: set[int] = set()
    for index, item in reversed(list(enumerate(items))):
        is_unanswered = "call_id" in item and item["call_id"] not in answered
        if is_unanswered or (_kind(item) == "reasoning" and index + 1 in found):
            found.add(index)
    return found


def _kind(item: Item) -> str:
    return item.get("type") or "message"
