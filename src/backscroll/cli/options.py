"""Options that several commands take, and where the database and settings are."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from backscroll.cli.output import complain
from backscroll.errors import NotFound
from backscroll.formats import FORMATS
from backscroll.hosts import PLUGIN_HOSTS
from backscroll.hosts.dsh import plugin_database
from backscroll.hosts.plugin import default_config, default_database
from backscroll.record.catalogue import by_prefix, checked_owner, find_session
from backscroll.record.logs.host_log import catch_up
from backscroll.record.opening import check_exists, connect_to, reading_sessions
from backscroll.record.record import Record
from backscroll.settings import read_config
from backscroll.store.location import Location, location_of
from backscroll.store.session import SessionStore

SessionId = Annotated[str, typer.Option("--session", metavar="ID", help="The session.")]
NewSessionId = Annotated[
    str | None, typer.Option("--session", metavar="ID", help="Default: the log's own id, or the file's name.")
]
Owner = Annotated[str | None, typer.Option(metavar="KEY", help="Act for this owner, and reach no other's sessions.")]
FormatName = Annotated[
    str | None, typer.Option("--format", help=f"{', '.join(FORMATS)}. Default: recognised from the content.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, with the text exact.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")]


@dataclass(frozen=True)
class Home:
    """Where a command finds its databases and settings, and the owner that it acts for."""

    named_db: Location | None
    named_config: Path | None
    owner: str | None = None

    @classmethod
    def of(cls, context: typer.Context, owner: str | None = None, *, may_create: bool = False) -> "Home":
        """A database that is named must exist, unless the command is one that stores transcripts."""
        db, config = context.obj
        home = cls(location_of(db) if db else None, config, checked_owner(owner))
        if home.named_db and not may_create:
            check_exists(home.named_db)
        return home

    @property
    def db(self) -> Location:
        return self.named_db or default_database()

    def config(self) -> dict[str, Any]:
        """The settings in the file, without the tables that are for one host alone."""
        path = self.named_config or default_config()
        values = read_config(path) if self.named_config or path.exists() else {}
        return {name: value for name, value in values.items() if name not in PLUGIN_HOSTS}

    @property
    def databases(self) -> list[Location]:
        """The databases that exist. Unless one is named, the DSH plugin's is among them."""
        return [path for path in ([self.db] if self.named_db else [self.db, plugin_database()]) if path.exists()]

    @property
    def no_sessions(self) -> str:
        return f"no sessions{f' of {self.owner!r}' if self.owner else ''} in {self.db}"

    def full_id(self, session: str) -> str:
        """Complete a unique prefix of a session's id, for a command that only reads."""
        with suppress(NotFound):
            self.holding(session)
            return session
        with self.reading_all() as stores:
            if store := by_prefix(stores, session):
                complain(f"session {store.name}")
        return store.name if store else session

    def holding(self, session: str, *, read_only: bool = False) -> Location:
        for path in self.databases:
            with closing(connect_to(path, read_only=read_only)) as db, suppress(NotFound):
                find_session(db, session, self.owner)
                return path
        places = " or ".join(map(str, self.databases or [self.db]))
        raise NotFound(f"there is no session {session!r} in {places}; `backscroll sessions` lists them")

    @contextmanager
    def reading(self, session: str) -> Iterator[SessionStore]:
        with closing(connect_to(self.holding(session))) as db:
            store = find_session(db, session, self.owner)
            if not db.is_read_only:
                catch_up(Record(store))
            with db.reading():
                yield store

    def reading_all(self) -> AbstractContextManager[list[SessionStore]]:
        return reading_sessions(self.databases, owner=self.owner)
