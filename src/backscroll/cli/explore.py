"""`explore`."""

import sys
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from backscroll.cli.embed import embed_while_serving
from backscroll.cli.options import Assignments, Home, Owner
from backscroll.cli.output import complain
from backscroll.errors import InvalidInput
from backscroll.explorer.api import answer, answer_about_all
from backscroll.explorer.rows import Json
from backscroll.masking import Reader


def explore(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Default: choose one in the page.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free one.")] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Browse a session's timeline, summaries and exact text."""
    from backscroll.explorer.server import Server  # no other command needs an HTTP server

    home = Home.of(context, owner)
    if session is not None:
        home.holding(session)
    try:
        server = Server(port, partial(_respond, home, embed_while_serving(home, None, assignments)))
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
