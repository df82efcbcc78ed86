"""A request holds no more images than its provider takes, and no document that is too large for it.

Anthropic, OpenAI and servers such as vLLM each have a limit on images, which a session learns from a refusal.
"""

from typing import Any

from backscroll.formats.base import Format, WireFormat
from backscroll.formats.wire.blocks import IMAGE_BLOCKS, read_media
from backscroll.formats.wire.slots import text_block
from backscroll.history.budget import Budget
from backscroll.history.events import Event, Part
from backscroll.history.fold import stub
from backscroll.history.quoting import well_formed
from backscroll.history.view import View, count_images
from backscroll.view.rules import own_event, shown_as

_HOLDERS = ("content", "output", "source")  # never a call's arguments, which stay as the model wrote them


def within_image_limit(view: View, budget: Budget, format: Format) -> View | None:
    """The view with stubs for all but the newest images that are allowed; or None if it must be compacted.

    Clearing comes first, as it spares the prompt cache. This is for what that cannot reach, such as the newest turn.
    """
    if budget.images is None or not budget.has_too_many_images(view) or not isinstance(format, WireFormat):
        return view
    # A computer call's output must be a screenshot, so no stub can take its place.
    left = budget.images - sum(event.message.get("type") == "computer_call_output" for event in view.live)
    left -= count_images(view.pinned)
    if left < 0:
        return None

    def thinned(value: Any, seq: int) -> Any:
        nonlocal left
        if isinstance(value, list):
            return [thinned(item, seq) for item in reversed(value)][::-1]
        if not isinstance(value, dict) or value.get("type") == "computer_call_output":
            return value
        if value.get("type") not in IMAGE_BLOCKS:
            return value | {key: thinned(value[key], seq) for key in _HOLDERS if key in value}
        if (left := left - 1) >= 0:
            return value
        image, reason = read_media(value), f"over the model's limit of {budget.images} a request"
        text = well_formed(stub(image.text, image.size, seq, [reason], unit="bytes"))
        return text_block(text, like=value["type"])

    live = list(view.live)
    for at, event in reversed(list(enumerate(live))):
        if count_images([event]) and (message := thinned(event.message, event.seq)) != event.message:
            live[at] = own_event(message, format, event.seq)
    return View.of(view.pinned, view.checkpoint, live)


def without_document(event: Event, document: Part, format: Format) -> Event:
    """The event with a stub in the place of one of its documents."""
    reasons = ["too large to show here", "its text can be searched and expanded" * document.media.is_pdf]
    text = well_formed(stub(document.text, document.size, event.seq, reasons, unit="bytes"))

    def without(value: Any) -> Any:
        if isinstance(value, list):
            return [without(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value == document.media.block:
            return text_block(text, like=value["type"])
        return value | {key: without(value[key]) for key in _HOLDERS if key in value}

    return shown_as(event, without(event.message), format)
