"""The sidecar for any host that lets us write the request: its settings, and the command that a person types."""

import asyncio
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from backscroll.errors import InvalidInput
from backscroll.explorer.server import Server
from backscroll.hosts.core import commands
from backscroll.hosts.core.contract import HostSettings, SessionFacts
from backscroll.hosts.core.host import Host
from backscroll.hosts.core.owned_view import BranchReader, OwnedSession
from backscroll.hosts.core.peer import Peer
from backscroll.hosts.core.session import HostedSession
from backscroll.hosts.core.sidecar import Params, Sidecar
from backscroll.hosts.core.status import status_of
from backscroll.hosts.plugin import default_config
from backscroll.record.logs.host_log import link
from backscroll.settings import read_config
from backscroll.store.location import Location

_USAGE = "Use /backscroll with status, compact [FOCUS], pin TEXT, pin #SEQ, unpin ID or explore."
_OF_ONE_MODEL = ("context_window", "max_output_tokens")  # at the top of the file, they are for the command line


class WritingSidecar(Sidecar):
    TITLE: ClassVar[str]
    FORMAT: ClassVar[str]  # the name of the log's format, and of the host's own table in the config file
    STATUSES: ClassVar[Mapping[str, int]] = {}

    def __init__(self, peer: Peer, database: Location) -> None:
        super().__init__(peer, database)
        self._host = Host(peer, self.TITLE, self.STATUSES)
        self._explorers: dict[str, Server] = {}

    def open(self, facts: SessionFacts, settings: HostSettings) -> HostedSession:
        record = link(self.worker.db, facts.id, Path(facts.log), format=self.FORMAT, redact=settings.redact)
        return OwnedSession(BranchReader(self._host, self.worker, record, facts, settings))

    async def handle(self, method: str, params: Params) -> Params:
        if method == "close" and (server := self._explorers.pop(params["session"]["id"], None)):
            await asyncio.to_thread(server.shutdown)
            server.server_close()
        if method == "start":
            return self.why_off(self._configured(self._config()), params) or {}
        settings = {} if method in ("hello", "close") else self._config()
        return await super().handle(method, {**params, "settings": settings}) or {}

    async def dispatch(self, method: str, params: Params, session: HostedSession) -> Params | None:
        if method == "command":
            return {"text": await self._command(session, params["text"])}
        return await super().dispatch(method, params, session)

    def _config(self) -> Params:
        """Read the config file at every call, so that a change needs no restart."""
        named = os.environ.get("BACKSCROLL_CONFIG")
        path = Path(named) if named else default_config()
        values = read_config(path) if named or path.exists() else {}
        if not isinstance(own := values.get(self.FORMAT, {}), dict):
            raise InvalidInput(f"{path}: {self.FORMAT} must be a table of settings")
        shared = {name: one for name, one in values.items() if name not in _OF_ONE_MODEL and not isinstance(one, dict)}
        return shared | own

    async def _command(self, session: HostedSession, text: str) -> str:
        verb, rest = [*text.strip().split(maxsplit=1), "", ""][:2]
        number = re.fullmatch(r"#?(\d{1,10})", rest)
        match verb:
            case "" | "status":
                lines = (await status_of(session))["lines"]
            case "compact":
                lines = (await commands.compact(session, rest, None))["lines"]
            case "pin" if rest:
                seq = int(number[1]) if number else None
                return _told(await commands.pin(session, seq=seq, text=None if number else rest), "Pinned, as pin {}.")
            case "unpin" if number:
                return _told(await commands.unpin(session, int(number[1])), "Removed pin {}.")
            case "explore":
                await session.reader.catch_up()
                return f"The explorer is at {self._explorer(session).url(session.store.name)}"
            case _:
                return _USAGE
        return "\n".join(line["message"] for line in lines)

    def _explorer(self, session: HostedSession) -> Server:
        """Serve this session alone, on loopback, until it is closed."""
        name, loop = session.store.name, asyncio.get_running_loop()

        def respond(_: str | None, request: Params) -> Params:
            answering = self._answer_a_person("explore", {"request": request}, session)
            answer: Params = asyncio.run_coroutine_threadsafe(answering, loop).result()["answer"]
            return answer

        if name not in self._explorers:
            self._explorers[name] = Server(0, respond)
            threading.Thread(target=self._explorers[name].serve_forever, daemon=True).start()
        return self._explorers[name]


def _told(answer: Params, success: str) -> str:
    return f"Nothing changed: {answer['error']['message']}." if "error" in answer else success.format(answer["id"])
