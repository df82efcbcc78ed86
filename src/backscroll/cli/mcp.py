"""`mcp`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from backscroll.cli.options import Home
from backscroll.errors import InvalidInput


def mcp(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Serve this session alone.")] = None,
    all_sessions: Annotated[bool, typer.Option("--all-sessions", help="List and search every session.")] = False,
) -> None:
    """Serve lcm_recall to an MCP client, read-only, on standard input and output."""
    if (session is not None) == all_sessions:
        raise InvalidInput("pass either --session ID or --all-sessions")
    if find_spec("mcp") is None:
        raise InvalidInput('the MCP server needs its extra: in the clone, run pip install ".[mcp]"')
    from backscroll.integrations.mcp import serve

    home = Home.of(context)
    if session is not None:
        home.holding(session, read_only=True)
    serve(lambda: home.databases, session)
