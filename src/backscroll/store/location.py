"""Where a store is: a file, or a PostgreSQL URL whose password is never shown."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from backscroll.errors import InvalidInput

_SCHEME = re.compile(r"\A\s*postgres(?:ql)?(?:\+\w+)?:/", re.IGNORECASE)  # SQLAlchemy's URLs name a driver too
_MISTYPED = re.compile(r"\A(?:post[\w+]*+:/|[\w+:]{2,40}+//[^/]*@|(?>(?:\w++=\S*+ )*)password=)")
_AFTER_SCHEME = re.compile(
    r"/(?:(?P<user>[^:@/]*+)(?::[^@/]*+)?@)?(?P<hosts>(?>(?:[\w.%,-]|\[[^\]@]*+\]|:\d++)*))(?P<name>/[^?@]*+)?(?:\?.*)?"
)


@dataclass(frozen=True, repr=False)
class ServerUrl:
    secret: str  # the whole URL
    shown: str

    def __repr__(self) -> str:
        return self.shown

    def __fspath__(self) -> str:
        """The whole URL, so that it can be passed wherever a path can."""
        return self.secret

    def exists(self) -> bool:
        """A server is taken to exist, since only connecting could tell."""
        return True

    def resolve(self) -> Self:
        return self


Location = Path | ServerUrl


def location_of(where: str | os.PathLike[str], role: str = "the database") -> Location:
    if not (scheme := _SCHEME.match(text := os.fspath(where))):
        if _MISTYPED.match(text):  # or it would become a file's name, password and all
            raise InvalidInput(f"{role} must be a file's path, or a URL that begins with postgresql://")
        return Path(where).expanduser()
    rest = text[scheme.end() :].strip()
    # What does not parse is not repeated, nor given to libpq, whose errors would quote a piece of the password.
    if not (parts := _AFTER_SCHEME.fullmatch(rest)):
        raise InvalidInput(
            "the database's URL must be text of the form postgresql://user:password@host:port/name; "
            "in a password, write @ as %40 and / as %2F"
        )
    user = f"{parts['user']}@" if parts["user"] else ""
    return ServerUrl(f"postgresql:/{rest}", f"postgresql://{user}{parts['hosts']}{parts['name'] or ''}")


def is_write_protected(location: Location) -> bool:
    """Whether an existing file, or the WAL beside it, cannot be written. A server says so only at a write."""
    if isinstance(location, ServerUrl) or not (path := location.resolve()).is_file():
        return False
    beside = path.parent if os.access(path.parent, os.W_OK) else path.with_name(f"{path.name}-wal")
    return not (os.access(path, os.W_OK) and os.access(beside, os.W_OK))
