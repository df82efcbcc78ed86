"""What the framework adapters share: open sessions, the replies of summary models, and the sources of a view."""

import copy
import os
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import backscroll
from backscroll import InvalidInput, ModelReply, ModelRequest
from backscroll.engine.driver import check_callback
from backscroll.forks import ForkSafeLock
from backscroll.history.events import RECALL_TOOL, Message
from backscroll.models.failures import is_truncated
from backscroll.recall.tool import DESCRIPTION, SCHEMA
from backscroll.record.catalogue import checked_owner
from backscroll.record.reconcile.recognition import is_rendering_of
from backscroll.settings import Settings

Where = str | os.PathLike[str]
Run = TypeVar("Run")

MOVED_MEDIA = f"[These attachments are part of the result of {RECALL_TOOL}, not a message from the user.]"

_OPEN_SESSIONS = 128  # each keeps its view in memory
_NOT_SETTINGS = ("format", "summary_model", "model", "on_compaction")


def recall_definition() -> tuple[str, str, dict[str, Any]]:
    """The tool's name, description and schema. A framework wants them before any session is open."""
    return RECALL_TOOL, DESCRIPTION, copy.deepcopy(SCHEMA)


def owner_for(owner: str | Callable[[Run], str] | None, run: Run | None) -> str | None:
    """The owner that an adapter was given, or the one that its function finds in the run, if there is a run."""
    if not callable(owner):
        return checked_owner(owner)
    if run is None:
        return None
    if (found := owner(run)) is None:  # which would open any owner's session
        raise backscroll.InvalidInput("the owner function found no owner for this run")
    return checked_owner(found)


class Sessions:
    """An adapter's sessions, each opened on first use. Constructing this does no I/O.

    `options` are those of `Database.session`, and wrong ones are refused at once.
    """

    def __init__(self, where: Where, /, **options: Any) -> None:
        given = {name: value for name, value in options.items() if name not in _NOT_SETTINGS}
        check_callback(options.get("on_compaction"))
        self._settings = Settings.of(given).for_model(options.get("model"))
        if self._settings.context_window is None:
            raise backscroll.InvalidInput("set context_window to the number of tokens that the agent's model takes")
        self._where, self._options = where, options
        self._lock = ForkSafeLock()
        self._db: backscroll.AsyncDatabase | None = None
        # By id and owner, each with its parent.
        self._open: OrderedDict[tuple[str, str | None], tuple[backscroll.AsyncSession, str | None]] = OrderedDict()

    async def get(self, id: str, parent: str | None = None, *, owner: str | None) -> backscroll.AsyncSession:
        """Return the open session, or open it. A session with a `parent` is forgotten along with that parent."""
        session, known = self._open.get((id, owner), (None, None))
        if session is None or parent not in (None, known):
            db = await self._database()
            session, known = await db.session(id, parent=parent, owner=owner, **self._options), parent
        with self._lock:
            self._open[id, owner] = session, known
            self._open.move_to_end((id, owner))
            if len(self._open) > _OPEN_SESSIONS:
                self._open.popitem(last=False)
        return session

    async def view(
        self, session: backscroll.AsyncSession, *, tools: Sequence[Any], system: Any, output_cap: int | None
    ) -> list[Message]:
        """The messages to send. The model's cap is the room kept for the reply, unless `max_output_tokens` is set."""
        reserve = output_cap if self._settings.max_output_tokens is None else None
        return await session.context(tools=tools, system=system, max_output_tokens=reserve, background=True)

    async def forget(self, id: str, *, owner: str | None) -> None:
        await (await self._database()).forget(id, owner=owner)

    async def close(self) -> None:
        """Cancel background work and close the file. A later use opens it again."""
        db, self._db = self._db, None
        self._open.clear()
        if db:
            await db.close()

    async def _database(self) -> backscroll.AsyncDatabase:
        if (db := self._db) is None:
            opened = await backscroll.connect_async(self._where)
            with self._lock:
                db = self._db = self._db or opened
            if db is not opened:  # another task was quicker
                await opened.close()
        return db


def known_window(name: str, window: int | None) -> int:
    if not window:
        raise InvalidInput(f"the window of the summary model {name!r} is unknown: set summary_window")
    return window


def reply_to(request: ModelRequest, text: str, stop: str | None, input_tokens: int, output_tokens: int) -> ModelReply:
    """Build the reply, taking a count of 0 as not reported. With no stop reason, it is whole if under the cap."""
    return ModelReply(
        text=text,
        truncated=is_truncated(stop) if stop else output_tokens >= request.max_tokens,
        input_tokens=input_tokens or None,
        output_tokens=output_tokens or None,
    )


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
    return shown == record or is_rendering_of(shown, record)
