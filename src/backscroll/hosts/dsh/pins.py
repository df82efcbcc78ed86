"""Pins in DSH. They are one message on the host's surface, which is put right before each request.

So it makes no difference who compacted the last one away, and nothing is appended while the session is idle.
"""

from typing import Any

from backscroll.compaction.checkpoint.pins import emptied
from backscroll.errors import BackscrollError
from backscroll.history.budget import Budget
from backscroll.history.events import Event, Origin
from backscroll.history.fold import one_line
from backscroll.hosts.dsh.hooks import Hooks
from backscroll.hosts.dsh.phrases import CodedText, phrase, phrase_of
from backscroll.record import pins

SOURCE = "backscroll-pins"  # the message's kind, in the host's log


async def change_due(hooks: Hooks, *, is_fork: bool) -> dict[str, Any]:
    """The message that the next request needs, and the seq of the one that it replaces; or nothing."""
    store, worker = hooks.session.store, hooks.session.compactor.worker
    if not is_fork and await worker.read(store.pins.last_id) == 0:
        return {}
    old = next(filter(_shows_pins, (await hooks.reader.view()).live), None)
    budget = await _budget(hooks)
    text = await worker.read(lambda: pins.shown(store, budget).text)
    if old is None:
        return {"text": text, "source": SOURCE} if text else {}
    text = text or emptied()
    return {} if text == old.content.text else {"text": text, "source": SOURCE, "replaces": old.seq}


async def pin(hooks: Hooks, *, seq: int | None = None, text: str | None = None) -> dict[str, Any]:
    store, worker = hooks.session.store, hooks.session.compactor.worker
    try:
        budget = (await hooks.reader.read()).budget
        id = await worker.write(lambda: pins.pin(store, budget, seq=seq, text=text))
    except BackscrollError as error:
        return {"error": str(error), "cause": phrase_of(error)}
    return {"id": id}


async def unpin(hooks: Hooks, id: int) -> dict[str, Any]:
    try:
        await hooks.session.compactor.worker.write(lambda: pins.unpin(hooks.session.store, id))
    except BackscrollError as error:
        return {"error": str(error), "cause": phrase_of(error)}
    return {"id": id}


async def status(hooks: Hooks, budget: Budget | None) -> list[dict[str, Any]]:
    store = hooks.session.store

    def read() -> list[dict[str, Any]]:
        found = pins.listed(store)
        left_out = {pin.id for pin in pins.shown(store, budget).left_out} if found and budget else set()
        return [{"line": _line_of(pin), "fits": pin.id not in left_out} for pin in found]

    return await hooks.session.compactor.worker.read(read)


def _line_of(pin: pins.Pin) -> CodedText:
    code = "status.note_pin" if pin.seq is None else "status.event_pin"
    return phrase(code, pins.line_of(pin), id=str(pin.id), seq=str(pin.seq), text=one_line(pin.text, 100))


async def _budget(hooks: Hooks) -> Budget | None:
    try:
        return (await hooks.reader.read()).budget
    except BackscrollError:
        return None


def _shows_pins(event: Event) -> bool:
    return event.origin is Origin.HOST and event.message["data"].get("source", {}).get("kind") == SOURCE
