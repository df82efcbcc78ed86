"""The process that a host's adapter talks to. Each host has a subclass, which opens its sessions."""

import asyncio
import logging
import sys
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from backscroll.errors import BackscrollError, InvalidInput
from backscroll.explorer import api
from backscroll.explorer.page import page_html
from backscroll.hosts.core import commands
from backscroll.hosts.core.contract import PROTOCOL, AfterReply, Call, Compact, HostSettings, SessionFacts, off
from backscroll.hosts.core.peer import Peer, take_standard_input
from backscroll.hosts.core.session import HostedSession
from backscroll.hosts.core.status import status_of
from backscroll.hosts.plugin import default_database
from backscroll.masking import Reader
from backscroll.recall.semantic.background import Embedder
from backscroll.recall.tool import recall, reply_tokens
from backscroll.record.opening import connect_to
from backscroll.record.pins import inherit
from backscroll.record.privacy import set_redaction
from backscroll.store.location import Location, location_of
from backscroll.store.worker import Worker

Params = dict[str, Any]

_READ_ONLY = ("recall", "explore")  # these work while compaction is turned off


class Sidecar(ABC):
    SETTINGS: ClassVar[type[HostSettings]] = HostSettings
    INSTALL_COMMAND: ClassVar[str]

    def __init__(self, peer: Peer, database: Location) -> None:
        self.peer, self.worker = peer, Worker(connect_to(database))
        self._sessions: dict[str, asyncio.Task[HostedSession]] = {}
        self._settings: tuple[Params, HostSettings] = ({}, self.SETTINGS())
        self._embedder = Embedder(lambda: [database])

    @classmethod
    def main(cls) -> None:
        """Serve on standard input and output, with the database that the one argument names, unless it is empty."""

        async def serve() -> None:
            peer = Peer(take_standard_input(), sys.stdout.buffer)
            await peer.serve(cls(peer, location_of(sys.argv[1] or default_database())).handle)

        logging.basicConfig(format="%(message)s")
        try:
            asyncio.run(serve())
        except BackscrollError as error:
            sys.exit(str(error))

    @abstractmethod
    def open(self, facts: SessionFacts, settings: HostSettings) -> HostedSession:
        """Link the session to its host's log. Runs on the store's thread."""

    def why_off(self, settings: HostSettings, params: Params) -> Params | None:
        return None if settings.enabled else off("off.disabled", "it is disabled")

    async def handle(self, method: str, params: Params) -> Any:
        if "session" not in params:
            return self.answer(method, params)
        if method == "close":
            self._embedder.watch(params["session"]["id"], None)
            return await _stop(self._sessions.pop(params["session"]["id"], None))
        call = Call.model_validate(params)
        settings = self._configured(call.settings)
        if method not in _READ_ONLY and (reason := self.why_off(settings, params)):
            await _stop(self._sessions.get(call.session.id))
            return reason
        session = await self._session(call.session, settings)
        if settings.redact != session.reader.configured.redact:
            await self.worker.run(lambda: set_redaction(session.store, settings.redact))
        self._embedder.watch(call.session.id, settings.embedding_model)
        session.update(call, settings, params)
        return await self.dispatch(method, params, session) or {}

    def answer(self, method: str, params: Params) -> Params:
        """The calls that are about no session."""
        if method == "hello" and params["protocol"] != PROTOCOL:
            cause = f"the bundle is from another version of Backscroll; run `{self.INSTALL_COMMAND}` again"
            raise InvalidInput(cause).worded_as("off.old_bundle")
        return {"html": page_html()} if method == "explorerPage" else {}

    async def dispatch(self, method: str, params: Params, session: HostedSession) -> Params | None:
        match method:
            case "open":
                await session.reader.catch_up()
            case "beforeRequest":
                return await session.before_request()
            case "afterReply":
                return await session.after_reply(AfterReply.model_validate(params))
            case "idle":
                await session.idle()
            case "compact":
                asked = Compact.model_validate(params)
                return await commands.compact(session, asked.focus.strip(), asked.command_id)
            case "recall":
                tokens = reply_tokens((await status_of(session))["window"])
                return await self.worker.read(lambda: self.recalled(session, params["arguments"], tokens))
            case "status":
                return await status_of(session)
            case _:
                return await self._answer_a_person(method, params, session)
        return None

    def recalled(self, session: HostedSession, arguments: Any, tokens: int) -> Params:
        return {"text": recall(session.store, arguments, tokens, reader_of(session))}

    async def _answer_a_person(self, method: str, params: Params, session: HostedSession) -> Params:
        """The calls behind a host's buttons and commands."""
        match method:
            case "jobEnded":
                return await commands.when_ended(session)
            case "compactInBackground" if params["once"] or params.get("again"):
                await session.retry(with_own_model=params["once"])
            case "compactInBackground":
                await session.jobs.dismiss_error()
                session.compact(params.get("focus", ""))
            case "cancelJob":
                await session.previews.give_up()
            case "preview" | "redo":
                await session.previews.begin(method, params["focus"])
            case "discardPreview":
                session.previews.discard()
            case "compactAsPreviewed":
                await session.previews.apply()
            case "pin":
                return await commands.pin(session, seq=params.get("seq"), text=params.get("text"))
            case "unpin":
                return await commands.unpin(session, params.get("id", 0))
            case "explore":
                await session.reader.catch_up()
                request = params["request"]
                return {
                    "answer": await self.worker.read(lambda: api.answer(session.store, request, reader_of(session)))
                }
            case _:
                raise InvalidInput(f"unknown method {method}")
        return await status_of(session)

    def _configured(self, values: Params) -> HostSettings:
        if values != self._settings[0]:
            try:
                self._settings = values, self.SETTINGS.of(values)
            except InvalidInput as error:
                wrong = InvalidInput(f"a setting is wrong ({error})")
                raise wrong.worded_as("off.wrong_setting", detail=str(error)) from None
        return self._settings[1]

    async def _session(self, facts: SessionFacts, settings: HostSettings) -> HostedSession:
        async def opened() -> HostedSession:
            session = await self.worker.run(lambda: self.open(facts, settings))
            if fork := facts.fork:
                await self.worker.write(lambda: inherit(session.store, fork.parent, fork.time / 1000))
            await session.jobs.note_interruption()
            return session

        if facts.id not in self._sessions:
            self._sessions[facts.id] = asyncio.create_task(opened())
        try:
            return await asyncio.shield(self._sessions[facts.id])
        except BackscrollError:
            self._sessions.pop(facts.id, None)
            raise


def reader_of(session: HostedSession) -> Reader:
    return Reader(session.reader.configured.embedding_model)


async def _stop(opening: "asyncio.Task[HostedSession] | None") -> None:
    if opening:
        (await opening).stop()
