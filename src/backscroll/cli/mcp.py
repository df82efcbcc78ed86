"""`mcp`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.embed import embed_while_serving, reader_settings
from backscroll.cli.options import Assignments, Home, Owner
from backscroll.cli.output import complain
from backscroll.errors import InvalidInput
from backscroll.record.logs.watching import Watcher


def mcp(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Serve this session alone.")] = None,
    all_sessions: Annotated[
        bool, typer.Option("--all-sessions", help="List and search the --owner's sessions, or those with none.")
    ] = False,
    watch: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER...", help="Keep importing these folders of logs. Alone, it serves every session."),
    ] = None,
    more_folders: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="FOLDER")] = None,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Serve lcm_recall to an MCP client, on standard input and output. Its tools only read."""
    if more_folders and not watch:
        raise InvalidInput(f"to keep up with {more_folders[0]}, put --watch before it")
    if (session is not None and all_sessions) or (session is None and not (all_sessions or watch)):
        raise InvalidInput("pass either --session ID or --all-sessions")
    if find_spec("mcp") is None:
        raise InvalidInput('the MCP server needs its extra: in the clone, run pip install ".[mcp]"')
    from backscroll.integrations.mcp import serve

    home = Home.of(context, owner, may_create=bool(watch))
    model = embed_while_serving(home, session, assignments)
    redact = reader_settings(home, assignments).redact
    if watch:
        folders = [folder.expanduser() for folder in (*watch, *(more_folders or ()))]  # a client starts no shell
        watcher = Watcher(home.db, folders, redact=redact, warn=lambda text: complain(f"warning: {text}"), owner=owner)
        with watcher:
            serve(lambda: home.databases, session, watcher.catch_up, model, owner, redact)
        return
    if session is not None:
        home.holding(session, read_only=True)
    serve(lambda: home.databases, session, semantic_model=model, owner=owner, redact=redact)
