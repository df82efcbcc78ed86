"""`import` and `export`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.options import Assignments, FormatName, Home, NewSessionId, Output, Owner, SessionId
from backscroll.cli.output import check_output, complain, counted, mode_of, progress_bar, show, show_json
from backscroll.errors import InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.logs.folders import SUFFIXES, logs_under
from backscroll.formats.reader.files import NoMessages
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.history.events import Message
from backscroll.record.logs.importing import import_file, was_forgotten
from backscroll.record.opening import connect_to
from backscroll.settings import Settings, parse_assignments
from backscroll.store.session import SessionStore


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
    with closing(connect_to(home.db)) as db, progress_bar(is_shown=len(files) > 1) as bar:
        for file, is_found in bar.track(files.items(), description="Importing"):
            if is_found and was_forgotten(db, file):
                tally["forgotten"] += 1
                continue
            try:
                imported = import_file(db, file, session, format, redact=settings.redact, owner=owner)
            except InvalidInput as error:
                # Agents keep settings and indexes among their logs.
                is_skipped = is_found and isinstance(error, NoMessages)
                tally["without messages" if is_skipped else "failed"] += 1
                if not is_skipped:
                    complain(f"error: {error}")
                continue
            tally["read" if imported.was_read else "unchanged"] += 1
            for warning in imported.warnings:
                complain(f"warning: {warning}")
            if imported.added or not is_found:
                lines.append(f"{imported.session}: {counted(imported.added, 'new event')}")
    for line in lines:  # only now, or they would break into the bar
        show(line)
    if len(files) > 1 or any(files.values()):
        fates = ", ".join(f"{count} {fate}" for fate, count in tally.items())
        complain(f"{counted(len(files), 'file')}: {fates}{passed_over}")
    if tally["failed"]:
        raise typer.Exit(2)


def _earlier_conversations(store: SessionStore) -> Iterator[Message]:
    """Each between two notes. They are marked as a host's, so that no reader takes them for the user's words."""
    format = store.format if isinstance(store.format, WireFormat) else OpenAIChat()
    for _, rows in groupby(store.events.earlier(), key=lambda row: row.conversation):
        yield format.user_message("<system-reminder>An earlier conversation begins here.</system-reminder>")
        yield from store.messages_of(list(rows))
        yield format.user_message("<system-reminder>The earlier conversation ends here.</system-reminder>")


def export(context: typer.Context, session: SessionId, output: Output = None, owner: Owner = None) -> None:
    """Write a session's original messages as a JSON list, after those of any earlier conversation."""
    home = Home.of(context, owner)
    check_output(output, home.db, *home.databases)
    with home.reading(session) as store:
        show_json([*_earlier_conversations(store), *store.messages()], output, mode_of(store.db.location))
