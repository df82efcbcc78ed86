"""The commands that keep running to serve sessions: `explore` for a browser, and `mcp` for an agent."""

import sys
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.embed import model_for_search, reader_settings
from backscroll.cli.options import Assignments, Home, Owner
from backscroll.cli.output import complain
from backscroll.errors import InvalidInput
from backscroll.explorer.api import answer, answer_about_all
from backscroll.explorer.rows import Json
from backscroll.explorer.server import Server
from backscroll.hosts import PLUGIN_HOSTS
from backscroll.masking import Reader
from backscroll.recall.semantic.background import Embedder
from backscroll.record.logs.watching import Watcher


def explore(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Default: choose one in the page.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free one.")] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Browse a session's timeline, summaries and exact text."""
    home = Home.of(context, owner)
    if session is not None:
        home.holding(session := home.full_id(session))
    try:
        server = Server(port, partial(_respond, home, _embed_while_serving(home, None, assignments)))
    except OSError as error:
        raise InvalidInput(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from error
    with server, suppress(KeyboardInterrupt):
        print(url := server.url(session), flush=True)
        complain("Ctrl-C stops the explorer.")
        if not no_open and sys.stdout.isatty():
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.serve_forever()


def _respond(home: Home, semantic_model: str | None, session: str | None, request: Json) -> Json:
    if session is not None:
        with home.reading(session) as store:
            return answer(store, request, Reader(semantic_model))
    with home.reading_all() as stores:
        return answer_about_all(stores, request, Reader(semantic_model))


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
    host: Annotated[
        str | None, typer.Option(metavar="NAME", help="The agent that calls, so that its own conversation comes first.")
    ] = None,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Serve lcm_recall to an MCP client, on standard input and output. Its tools only read."""
    if more_folders and not watch:
        raise InvalidInput(f"to keep up with {more_folders[0]}, put --watch before it")
    if (session is not None and all_sessions) or (session is None and not (all_sessions or watch)):
        raise InvalidInput("pass either --session ID or --all-sessions")
    if host is not None and (host not in PLUGIN_HOSTS or session is not None):
        raise InvalidInput(f"--host is one of {', '.join(PLUGIN_HOSTS)}, and does not go with --session")
    from backscroll.integrations.mcp import serve

    home = Home.of(context, owner, may_create=bool(watch))
    model = _embed_while_serving(home, session, assignments)
    redact = reader_settings(home, assignments).redact
    caller = PLUGIN_HOSTS[host].caller if host else None
    if watch:
        folders = [folder.expanduser() for folder in (*watch, *(more_folders or ()))]  # a client starts no shell
        watcher = Watcher(home.db, folders, redact=redact, warn=lambda text: complain(f"warning: {text}"), owner=owner)
        with watcher:
            serve(lambda: home.databases, session, watcher.catch_up, model, owner, redact, caller)
        return
    if session is not None:
        home.holding(session, read_only=True)
    serve(lambda: home.databases, session, semantic_model=model, owner=owner, redact=redact, caller=caller)


def _embed_while_serving(home: Home, session: str | None, assignments: list[str] | None) -> str | None:
    """Embed in the background of a command that keeps running. Returns the model, if search goes by meaning."""
    model = model_for_search(home, assignments)
    Embedder(lambda: home.databases).watch(session, model)
    return model
