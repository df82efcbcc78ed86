"""`lcm_recall` in DSH, where an expanded event comes with its images."""

from contextlib import suppress
from typing import Any

from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.fields import mapping, objects
from backscroll.recall.tool import Arguments, page_asked_for, recall
from backscroll.store.session import SessionStore

_MOST_IMAGES = 4


def recalled(store: SessionStore, arguments: Any, tokens: int) -> dict[str, Any]:
    """The reply's text, and the host's attachments to show after it."""
    return {"text": recall(store, arguments, tokens), "images": _images(store, arguments, tokens)}


def _images(store: SessionStore, arguments: Any, tokens: int) -> list[dict[str, Any]]:
    with suppress(InvalidInput, NotFound):  # the text says what is wrong
        call = Arguments.of(arguments)
        if call.chosen_action == "expand" and not call.offset:
            page = page_asked_for(store, call, tokens)
            data = {} if page.seq is None else mapping(store.message(store.event_row(page.seq)), "data")
            blocks = objects(mapping(data, "message") or data, "content")
            return [mapping(block, "attachment") for block in blocks if block.get("type") == "image"][:_MOST_IMAGES]
    return []
