"""Options that several commands take, and where the database and settings are."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer

from backscroll.errors import NotFound
from backscroll.formats import FORMATS
from backscroll.record.catalogue import find_session
from backscroll.settings import read_config
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore

SessionId = Annotated[str, typer.Option("--session", metavar="ID", help="The session.")]
NewSessionId = Annotated[
    str | None, typer.Option("--session", metavar="ID", help="Default: the log's own id, or the file's name.")
]
FormatName = Annotated[
    str | None, typer.Option("--format", help=f"{', '.join(FORMATS)}. Default: recognised from the content.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, with the text exact.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")]


@dataclass(frozen=True)
class Home:
    named_db: Path | None
    named_config: Path | None

    @classmethod
    def of(cls, context: typer.Context) -> "Home":
        home: Home = context.obj
        return home

    @property
    def db(self) -> Path:
        return (self.named_db or platformdirs.user_data_path("backscroll") / "backscroll.db").expanduser()

    def config(self) -> dict[str, Any]:
        path = self.named_config or platformdirs.user_config_path("backscroll") / "config.toml"
        return read_config(path) if self.named_config or path.exists() else {}

    def existing(self) -> closing[Connection]:
        if not self.db.exists():
            raise NotFound(f"there is no database at {self.db}, and so no session; `backscroll import` makes one")
        return closing(Connection(self.db))

    @contextmanager
    def reading(self, session: str) -> Iterator[SessionStore]:
        with self.existing() as db, db.reading():
            yield find_session(db, session)
