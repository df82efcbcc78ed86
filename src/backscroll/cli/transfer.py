"""`import` and `export`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.options import FormatName, Home, NewSessionId, Output, SessionId
from backscroll.cli.output import check_output, complain, counted, show, show_json
from backscroll.errors import InvalidInput
from backscroll.record.importing import import_file
from backscroll.store.connection import Connection


def import_files(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Message lists or agent logs.")],
    session: NewSessionId = None,
    format: FormatName = None,
) -> None:
    """Import transcripts. Importing again adds only what is new."""
    if session and len(files) > 1:
        raise InvalidInput("--session names one session, and each file is one: import them one at a time")
    with closing(Connection(Home.of(context).db)) as db:
        for file in files:
            imported = import_file(db, file, session, format)
            for warning in imported.warnings:
                complain(f"warning: {warning}")
            show(f"{imported.session}: {counted(imported.added, 'new event')}")


def export(context: typer.Context, session: SessionId, output: Output = None) -> None:
    """Write a session's original messages as a JSON list."""
    home = Home.of(context)
    check_output(output, home.db)
    with home.reading(session) as store:
        show_json([store.message(row) for row in store.events.unretracted()], output)
