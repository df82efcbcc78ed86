"""The process that the bridge talks to: `python -m backscroll.hosts.dsh.sidecar DATABASE`."""

import asyncio
import logging
import sys
from pathlib import Path
from typing import Any

from backscroll.engine.compactor import Compactor
from backscroll.errors import BackscrollError, InvalidInput
from backscroll.explorer import api
from backscroll.explorer.page import page_html
from backscroll.hosts.dsh import editing, pins, replies
from backscroll.hosts.dsh.hooks import Hooks
from backscroll.hosts.dsh.host import Host
from backscroll.hosts.dsh.jobs import Jobs
from backscroll.hosts.dsh.linked_door import LinkedSession
from backscroll.hosts.dsh.linked_reader import LinkedReader
from backscroll.hosts.dsh.phrases import off
from backscroll.hosts.dsh.recalling import recalled
from backscroll.hosts.dsh.rotation import Rotation
from backscroll.hosts.dsh.routes import Route
from backscroll.hosts.dsh.rpc import Peer
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.hosts.dsh.settings_check import check_settings
from backscroll.hosts.dsh.status import status_lines, status_of
from backscroll.recall.semantic.background import Embedder
from backscroll.recall.semantic.fusion import search_by
from backscroll.recall.tool import reply_tokens
from backscroll.record.logs.host_log import link
from backscroll.record.pins import inherit
from backscroll.record.privacy import set_redaction
from backscroll.store.worker import Worker

PROTOCOL = 1  # the bundle is a copy, so it can be older than the package

Params = dict[str, Any]


class Sidecar:
    def __init__(self, host: Host, worker: Worker) -> None:
        self._host, self._worker = host, worker
        self._sessions: dict[str, asyncio.Task[Hooks]] = {}
        self._settings: tuple[Params, PluginSettings] = ({}, PluginSettings())
        self._embedder = Embedder(lambda: [worker.db.location])

    async def handle(self, method: str, params: Params) -> Any:
        """Every call brings the settings and names its session, so a restarted sidecar needs no replay."""
        if "session" not in params:
            return _answer(method, params)
        session = params["session"]
        if method == "close":
            self._embedder.watch(session["id"], None)
            await self._cancel(self._sessions.pop(session["id"], None))
            return None
        settings = self._configured(params["settings"])
        is_opted_out = session.get("preset") in settings.excluded_presets
        if method not in ("recall", "explore") and (is_opted_out or not settings.enabled):
            await self._cancel(self._sessions.get(session["id"]))
            if is_opted_out:
                return off("off.opted_out", f"the preset {session['preset']} is opted out", preset=session["preset"])
            return off("off.disabled", "it is disabled")
        hooks = await self._hooks(session, settings)
        if method in ("step", "requestFailed"):  # these keep the stock engine out, so the session must still be ours
            await self._worker.read(hooks.session.store.row)
        if settings.redact != hooks.reader.configured.redact:
            await self._worker.run(lambda: set_redaction(hooks.session.store, settings.redact))
        search_by(settings.embedding_model, hooks.session.store)
        self._embedder.watch(session["id"], settings.embedding_model)
        hooks.reader.configured = settings
        hooks.reader.model = params.get("model") or session.get("model")
        hooks.note_route(Route.of(session.get("route")), session.get("routeError"))
        hooks.rotation.events = session["events"]
        hooks.session.bundle_clears = session.get("canClear", False)
        hooks.jobs.gate.set_idle(session["idle"])
        return await self._dispatch(method, params, hooks)

    async def _dispatch(self, method: str, params: Params, hooks: Hooks) -> Params:
        store = hooks.session.store
        match method:
            case "open":
                await hooks.reader.catch_up()
            case "step":
                stock = await hooks.step(is_held=params["held"])
                return {"stock": stock, "holdNext": stock or hooks.jobs.running is not None}
            case "stockEnded":
                await hooks.stock_ended(params.get("error"), params["cannotRun"])
            case "request":
                return {"tooLarge": not await hooks.request()}
            case "requestFailed":
                return {"retry": await hooks.request_failed(params["failure"], params["ours"])}
            case "idle":
                await hooks.idle()
            case "compact":
                return await replies.compact(hooks, params["focus"].strip(), params.get("commandId"))
            case "jobEnded":
                return await replies.when_ended(hooks)
            case "compactInBackground":
                await hooks.jobs.dismiss_error()
                focus = await hooks.jobs.failed_focus() if params["once"] or params.get("again") else ""
                hooks.compact(focus, with_own_model=params["once"])
                return await status_of(hooks)
            case "cancelJob":
                await hooks.jobs.give_up()
                return await status_of(hooks)
            case _ if method in editing.METHODS:
                return await hooks.editing.answer(method, params["focus"])
            case "pin":
                return await pins.pin(hooks, seq=params.get("seq"), text=params.get("text"))
            case "unpin":
                return await pins.unpin(hooks, params.get("id", 0))
            case "pinsDue":
                return await pins.change_due(hooks, is_fork="fork" in params["session"])
            case "explore":
                await hooks.reader.catch_up()
                return {"answer": await self._worker.read(lambda: api.answer(store, params["request"]))}
            case "status":
                status = await status_of(hooks)
                lines = list(status_lines(status))
                return {**status, "lines": lines, "text": "\n".join(line["message"] for line in lines)}
            case "recall":
                tokens = reply_tokens((await status_of(hooks))["window"])
                return await self._worker.read(lambda: recalled(store, params["arguments"], tokens))
            case _:
                raise InvalidInput(f"unknown method {method}")
        return {}

    async def _cancel(self, opening: "asyncio.Task[Hooks] | None") -> None:
        if opening:
            (await opening).stop()

    def _configured(self, values: Params) -> PluginSettings:
        if values != self._settings[0]:
            try:
                self._settings = values, PluginSettings.of(values)
            except InvalidInput as error:
                wrong = InvalidInput(f"a setting is wrong ({error})")
                raise wrong.worded_as("off.wrong_setting", detail=str(error)) from None
        return self._settings[1]

    async def _hooks(self, session: Params, settings: PluginSettings) -> Hooks:
        def open_it() -> Hooks:
            record = link(self._worker.db, session["id"], Path(session["log"]), format="dsh", redact=settings.redact)
            worker, store = self._worker, record.store
            if fork := session.get("fork"):
                with worker.db.writing():
                    inherit(store, fork["parent"], fork["time"] / 1000)
            reader, jobs = LinkedReader(self._host, worker, record, settings), Jobs(worker, store)
            rotation = Rotation(self._host.peer, session["id"], Path(session["log"]), jobs)
            linked = LinkedSession(self._host, store, Compactor(worker, store, is_shared=False), reader, jobs)
            return Hooks(linked, rotation, is_child=session["child"])

        async def opened() -> Hooks:
            hooks = await self._worker.run(open_it)
            await hooks.jobs.note_interruption()
            return hooks

        if session["id"] not in self._sessions:
            self._sessions[session["id"]] = asyncio.create_task(opened())
        try:
            return await asyncio.shield(self._sessions[session["id"]])
        except BackscrollError:
            self._sessions.pop(session["id"], None)
            raise


def _answer(method: str, params: Params) -> Params:
    """The calls that are about no session."""
    match method:
        case "hello" if params["protocol"] != PROTOCOL:
            cause = "the bundle is from another version of Backscroll; run `backscroll dsh install` again"
            raise InvalidInput(cause).worded_as("off.old_bundle")
        case "carryOver":
            from backscroll.hosts.dsh.carry_over import offer_for  # it imports this module, through packaging

            offer = offer_for(Path(params["profile"]), PluginSettings.of(params["settings"]))
            return {"values": offer.values, "sources": offer.sources}
        case "explorerPage":
            return {"html": page_html()}
        case "checkSettings":
            return check_settings(params["settings"])
    return {}


async def _serve(database: Path) -> None:
    peer = Peer(sys.stdin.buffer, sys.stdout.buffer)
    await peer.serve(Sidecar(Host(peer), Worker(database)).handle)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        asyncio.run(_serve(Path(sys.argv[1])))
    except BackscrollError as error:
        sys.exit(str(error))
