"""The sidecar for DSH: `python -m backscroll.hosts.dsh.sidecar DATABASE`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.fields import mapping, objects
from backscroll.hosts.core.contract import HostSettings, SessionFacts, off
from backscroll.hosts.core.host import Host
from backscroll.hosts.core.peer import Peer
from backscroll.hosts.core.session import HostedSession
from backscroll.hosts.core.sidecar import Params, Sidecar, reader_of
from backscroll.hosts.dsh.reader import DshReader
from backscroll.hosts.dsh.session import DshSession
from backscroll.hosts.dsh.settings import PluginSettings, check_settings
from backscroll.hosts.dsh.switching import offer_for
from backscroll.models.failure_table import DSH_STATUSES
from backscroll.recall.tool import Arguments, page_asked_for
from backscroll.record.logs.host_log import link
from backscroll.store.location import Location

_MOST_IMAGES = 4


class DshSidecar(Sidecar):
    SETTINGS = PluginSettings
    INSTALL_COMMAND = "backscroll dsh install"

    def __init__(self, peer: Peer, database: Location) -> None:
        super().__init__(peer, database)
        self._host = Host(peer, "DSH", DSH_STATUSES)

    def open(self, facts: SessionFacts, settings: HostSettings) -> HostedSession:
        record = link(self.worker.db, facts.id, Path(facts.log), format="dsh", redact=settings.redact)
        return DshSession(DshReader(self._host, self.worker, record, facts, settings))

    def why_off(self, settings: HostSettings, params: Params) -> Params | None:
        assert isinstance(settings, PluginSettings)
        if (preset := params["session"].get("preset")) in settings.excluded_presets:
            return off("off.opted_out", f"the preset {preset} is opted out", preset=preset)
        return super().why_off(settings, params)

    def answer(self, method: str, params: Params) -> Params:
        match method:
            case "carryOver":
                offer = offer_for(Path(params["profile"]), PluginSettings.of(params["settings"]))
                return {"values": offer.values, "sources": offer.sources}
            case "checkSettings":
                return check_settings(params["settings"], params.get("models", {}))
        return super().answer(method, params)

    async def dispatch(self, method: str, params: Params, session: HostedSession) -> Params | None:
        assert isinstance(session, DshSession)
        match method:
            case "step":
                await self.worker.read(session.store.row)  # it keeps the stock engine out, so must still be ours
                return await session.step(is_held=params["held"])
            case "stockEnded":
                await session.stock_ended(params.get("error"), params["cannotRun"])
                return None
            case "pinsDue":
                return await session.pins_due()
        return await super().dispatch(method, params, session)

    def recalled(self, session: HostedSession, arguments: Any, tokens: int) -> Params:
        """An expanded event comes with its images, as the host's attachments."""
        return {**super().recalled(session, arguments, tokens), "images": _images(session, arguments, tokens)}


def _images(session: HostedSession, arguments: Any, tokens: int) -> list[dict[str, Any]]:
    store = session.store
    with suppress(InvalidInput, NotFound):  # the text says what is wrong
        call = Arguments.of(arguments)
        if call.chosen_action == "expand" and not call.offset:
            page = page_asked_for(store, call, tokens, reader_of(session))
            data = {} if page.seq is None else mapping(store.message(store.event_row(page.seq)), "data")
            blocks = objects(mapping(data, "message") or data, "content")
            return [mapping(block, "attachment") for block in blocks if block.get("type") == "image"][:_MOST_IMAGES]
    return []


if __name__ == "__main__":
    DshSidecar.main()
