"""The commands that look after a database: `doctor` and `forget`."""

import math
import re
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.options import Home, Owner
from backscroll.cli.output import complain, counted, show
from backscroll.errors import BackscrollError, InvalidInput, NotFound, StoreError
from backscroll.hosts import PLUGIN_HOSTS
from backscroll.hosts.dsh.profile import install_faults, installed_profiles
from backscroll.record import health, privacy
from backscroll.record.catalogue import every_session, idle_since
from backscroll.record.opening import connect_to
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "": 86_400}


def doctor(
    context: typer.Context,
    rebuild_index: Annotated[bool, typer.Option("--rebuild-index", help="First index every session anew.")] = False,
) -> None:
    """Check coverage, pointers, the index and each installed plugin. Exits 0 when all hold."""
    faults = sum(_tell(f"DSH profile {profile.name}", install_faults(profile)) for profile in installed_profiles())
    hosts = [host for host in PLUGIN_HOSTS.values() if host.is_installed]
    faults += sum(_tell(f"{host.title} plugin", host.faults()) for host in hosts)
    try:
        home = Home.of(context)
    except BackscrollError as error:
        if not faults:
            raise
        complain(f"error: {error}")
        raise typer.Exit(1) from None
    of_plugins = [] if home.named_db else [Path(setup.database) for host in hosts if (setup := host.setup())]
    databases = list(dict.fromkeys([*home.databases, *filter(Path.exists, of_plugins)]))
    if not databases:
        show(f"{home.db}: no database yet")
    for path in databases:
        with closing(connect_to(path)) as db:
            if rebuild_index:
                health.rebuild_index(db)
            faults += _tell(str(path), health.faults_of(db))
    if faults:
        raise typer.Exit(1)


def forget(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="This session.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Every family of sessions idle for this long: 30d, 12h, 8w.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    owner: Owner = None,
) -> None:
    """Remove sessions from the database's bytes, for good. An agent's own logs are not touched."""
    if (session, older_than, owner) == (None, None, None) or None not in (session, older_than):
        raise InvalidInput("pass either --session ID or --older-than AGE; or --owner KEY alone, for all its sessions")
    before = math.inf if older_than is None else time.time() - _seconds_in(older_than)
    with ExitStack() as stack:
        dbs = [stack.enter_context(closing(connect_to(path))) for path in Home.of(context, owner).databases]
        chosen = {db: _named_or_idle(db, session, before, owner) for db in dbs}
        names = [store.name for stores in chosen.values() for store in stores]
        if names and not yes:
            _confirm(names)
        if session is not None and not names and any(privacy.is_unfinished(db, session) for db in dbs):
            names = [session]
        for db, stores in chosen.items():
            if stores or not db.is_read_only:
                privacy.forget(db, stores)  # with none too: that finishes one that was interrupted
    if session is not None and not names:
        raise NotFound(f"there is no session {session!r}; `backscroll sessions` lists them")
    show(f"Forgot {counted(len(names), 'session')}.")


def _named_or_idle(db: Connection, name: str | None, before: float, owner: str | None) -> list[SessionStore]:
    with db.reading():
        return idle_since(every_session(db, owner), before) if name is None else privacy.family_named(db, name, owner)


def _confirm(names: list[str]) -> None:
    complain("\n".join(names))
    if not sys.stdin.isatty():
        raise InvalidInput(f"pass --yes to forget {counted(len(names), 'session')} for good")
    typer.confirm(f"Forget {counted(len(names), 'session')} for good?", abort=True, err=True)


def _seconds_in(age: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", age.strip())
    if not match:
        raise InvalidInput(f"--older-than takes a number and s, m, h, d or w, such as 30d; not {age!r}")
    return float(match[1]) * _SECONDS[match[2]]


def _tell(subject: str, faults: Iterable[str]) -> int:
    found: list[str] = []
    try:
        found.extend(faults)
    except StoreError as error:
        found.append(str(error))
    show(f"{subject}: {counted(len(found), 'problem') if found else 'ok'}")
    for fault in found:
        show(f"  {fault}")
    return len(found)
