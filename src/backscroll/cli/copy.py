"""`copy`."""

import re
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.options import Owner
from backscroll.cli.output import complain, counted, progress_bar, show
from backscroll.errors import InvalidInput, NotFound
from backscroll.record.catalogue import checked_owner
from backscroll.record.copying import Clash, Fate, chosen_sessions, copy_session, copy_tombstones
from backscroll.store import connect_to
from backscroll.store.location import Location, location_of

_LEFT = "not copied"


def copy(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file, or a postgresql:// URL. It is only read.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="Likewise. It is made if need be.")],
    names: Annotated[
        list[str] | None,
        typer.Option("--session", metavar="ID", help="This one and its descendants; repeatable. Default: all."),
    ] = None,
    owner: Owner = None,
) -> None:
    """Copy sessions whole to another store. Nothing there is overwritten, so it is safe to run again."""
    if context.args:
        raise InvalidInput("copy takes one SOURCE and one TARGET; choose sessions with --session ID")
    origin, destination = _locations(source, target)
    tally: Counter[str] = Counter()
    warnings, linked = [], 0
    with ExitStack() as stack:
        reader = stack.enter_context(closing(connect_to(origin, read_only=True)))
        rows = chosen_sessions(reader, names or [], checked_owner(owner))
        writer = stack.enter_context(closing(connect_to(destination)))
        for row in stack.enter_context(progress_bar(is_shown=len(rows) > 1)).track(rows, description="Copying"):
            try:
                fate = copy_session(reader, writer, row.name, even_if_forgotten=bool(names))
            except Clash as clash:
                tally[_LEFT] += 1
                warnings.append(f"session {row.name!r} was not copied: {clash}")
            else:
                tally[fate] += 1
                linked += fate is Fate.COPIED and row.log is not None
        if not (names or owner):
            copy_tombstones(reader, writer)
    if linked:
        warnings.append(f"the text of {counted(linked, 'linked session')} stays in DSH's logs, which the copy needs")
    for warning in warnings:  # only now, or they would break into the bar
        complain(f"warning: {warning}")
    show(f"{counted(len(rows), 'session')}: {', '.join(f'{count:,} {fate}' for fate, count in tally.items())}")
    if tally[_LEFT]:
        raise typer.Exit(1)


def _locations(source: str, target: str) -> tuple[Location, Location]:
    origin, destination = _location(source, "SOURCE"), _location(target, "TARGET")
    if not origin.exists():
        raise NotFound(f"{origin}: there is no such file")
    if origin.resolve() == destination.resolve():
        raise InvalidInput(f"{origin} is both the source and the target")
    return origin, destination


def _location(text: str, role: str) -> Location:
    """A mistyped URL must not become the name of a file, with its password in it."""
    if isinstance(location := location_of(text, role), Path) and re.search(r"://|\bpassword=", text):
        raise InvalidInput(f"{role} must be a file's path, or a URL that begins with postgresql://")
    return location
