"""The commands that move sessions in and out of a database: `import`, `export` and `copy`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.options import Assignments, FormatName, Home, NewSessionId, Output, Owner, SessionId
from backscroll.cli.output import check_output, complain, counted, mode_of, show, show_json, tracked
from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.base import WireFormat
from backscroll.formats.logs.folders import SUFFIXES, logs_under
from backscroll.formats.reader.files import NoMessages
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.history.events import Message
from backscroll.record.catalogue import checked_owner
from backscroll.record.copying import Clash, Fate, chosen_sessions, copy_session, copy_tombstones
from backscroll.record.logs.databases import import_log
from backscroll.record.logs.importing import was_forgotten
from backscroll.record.opening import connect_to, connect_to_source
from backscroll.settings import Settings, parse_assignments
from backscroll.store.location import Location, location_of
from backscroll.store.session import SessionStore

_NOT_COPIED = "not copied"


def import_files(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Transcripts, or folders of agents' logs.")],
    session: NewSessionId = None,
    format: FormatName = None,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Import transcripts. Importing again reads only the files that changed, and adds only what is new."""
    home = Home.of(context, owner, may_create=True)
    settings = Settings.of({**home.config(), **parse_assignments(assignments or [])})
    found = {path: logs_under(path) for path in paths if path.is_dir()}
    files = {file: path in found for path in paths for file in (found[path].logs if path in found else [path])}
    others = sum(folder.passed_over for folder in found.values())
    passed_over = f"; {counted(others, 'other file')} passed over" if others else ""
    if not files:
        raise InvalidInput(f"no file under {', '.join(map(str, paths))} ends in {' or '.join(SUFFIXES)}{passed_over}")
    if session and len(files) > 1:
        raise InvalidInput("--session names one session, and each file is one: import them one at a time")
    tally: Counter[str] = Counter()
    lines = []
    with closing(connect_to(home.db)) as db, closing(tracked(files.items(), "Importing")) as each_file:
        for file, is_found in each_file:
            if is_found and was_forgotten(db, file):
                tally["forgotten"] += 1
                continue
            try:
                sessions = list(import_log(db, file, session, format, redact=settings.redact, owner=owner))
            except InvalidInput as error:
                # Agents keep settings and indexes among their logs.
                is_skipped = is_found and isinstance(error, NoMessages)
                tally["without messages" if is_skipped else "failed"] += 1
                if not is_skipped:
                    complain(f"error: {error}")
                continue
            tally["read" if any(imported.was_read for imported in sessions) else "unchanged"] += 1
            for imported in sessions:
                for warning in imported.warnings:
                    complain(f"warning: {warning}")
                if imported.added or (len(sessions) == 1 and not is_found):
                    lines.append(f"{imported.session}: {counted(imported.added, 'new event')}")
            if len(sessions) != 1 and not is_found and not any(imported.added for imported in sessions):
                lines.append(f"{counted(len(sessions), 'session')}: no new events")
    for line in lines:  # only now, or they would break into the bar
        show(line)
    if len(files) > 1 or any(files.values()):
        fates = ", ".join(f"{count} {fate}" for fate, count in tally.items())
        complain(f"{counted(len(files), 'file')}: {fates}{passed_over}")
    if tally["failed"]:
        raise typer.Exit(2)


def _earlier_conversations(store: SessionStore) -> Iterator[Message]:
    """Yield each earlier conversation between two notes, marked as a host's so that none is taken for the user's."""
    format = store.format if isinstance(store.format, WireFormat) else OpenAIChat()
    for _, rows in groupby(store.events.earlier(), key=lambda row: row.conversation):
        yield format.user_message("<system-reminder>An earlier conversation begins here.</system-reminder>")
        yield from store.messages_of(list(rows))
        yield format.user_message("<system-reminder>The earlier conversation ends here.</system-reminder>")


def export(context: typer.Context, session: SessionId, output: Output = None, owner: Owner = None) -> None:
    """Write a session's original messages as a JSON list, after those of any earlier conversation."""
    home = Home.of(context, owner)
    check_output(output, home.db, *home.databases)
    mode = mode_of(home.holding(session := home.full_id(session)))
    with home.reading(session) as store:
        show_json([*_earlier_conversations(store), *store.messages()], output, mode)


def copy(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file, or a postgresql:// URL. It is only read.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A file or a URL. It is made if need be.")],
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
        reader = stack.enter_context(closing(connect_to_source(origin)))
        rows = chosen_sessions(reader, names or [], checked_owner(owner))
        writer = stack.enter_context(closing(connect_to(destination)))
        for row in stack.enter_context(closing(tracked(rows, "Copying"))):
            try:
                fate = copy_session(reader, writer, row.name, even_if_forgotten=bool(names))
            except Clash as clash:
                tally[_NOT_COPIED] += 1
                warnings.append(f"session {row.name!r} was not copied: {clash}")
            else:
                tally[fate] += 1
                linked += fate is Fate.COPIED and row.log is not None
        if not (names or owner):
            copy_tombstones(reader, writer)
    if linked:
        warnings.append(
            f"the text of {counted(linked, 'linked session')} stays in the hosts' logs, which the copy needs"
        )
    for warning in warnings:  # only now, or they would break into the bar
        complain(f"warning: {warning}")
    show(f"{counted(len(rows), 'session')}: {', '.join(f'{count:,} {fate}' for fate, count in tally.items())}")
    if tally[_NOT_COPIED]:
        raise typer.Exit(1)


def _locations(source: str, target: str) -> tuple[Location, Location]:
    origin, destination = location_of(source, "SOURCE"), location_of(target, "TARGET")
    if not origin.exists():
        raise NotFound(f"{origin}: there is no such file")
    if origin.resolve() == destination.resolve():
        raise InvalidInput(f"{origin} is both the source and the target")
    return origin, destination
