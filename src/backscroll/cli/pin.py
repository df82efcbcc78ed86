"""`pin`."""

from contextlib import closing
from dataclasses import asdict
from typing import Annotated, Any

import typer

import backscroll
from backscroll.cli.options import AsJson, Home, Owner, SessionId
from backscroll.cli.output import show, show_json
from backscroll.errors import InvalidInput
from backscroll.record import pins
from backscroll.record.catalogue import find_session
from backscroll.record.logs.host_log import catch_up
from backscroll.record.opening import connect_to
from backscroll.record.record import Record


def pin(
    context: typer.Context,
    session: SessionId,
    text: Annotated[str | None, typer.Argument(help="A note to pin.")] = None,
    seq: Annotated[int | None, typer.Option(help="An event to pin.")] = None,
    unpin: Annotated[int | None, typer.Option(metavar="PIN", help="Remove the pin with this id.")] = None,
    context_window: Annotated[int | None, typer.Option(help="The window that a new pin must fit, in tokens.")] = None,
    as_json: AsJson = False,
    owner: Owner = None,
) -> None:
    """Keep a note or an event in the model's view, word for word. With nothing to pin or unpin, list the pins."""
    if sum(given is not None for given in (text, seq, unpin)) > 1:
        raise InvalidInput("pass only one of a note, --seq and --unpin")
    home = Home.of(context, owner)
    if unpin is not None:
        with backscroll.connect(home.holding(session)) as database:
            database.session(session, owner=owner).unpin(unpin)
        show_json({"unpinned": unpin}) if as_json else show(f"Removed pin {unpin}.")
    elif text is not None or seq is not None:
        new = _pinned(home, session, context_window, seq, text)
        show_json(asdict(new)) if as_json else show(pins.line_of(new))
    else:
        with home.reading(session) as store:
            found = pins.listed(store)
        lines = "\n".join(map(pins.line_of, found)) or "Nothing is pinned."
        show_json([asdict(one) for one in found]) if as_json else show(lines)


def _pinned(home: Home, session: str, window: int | None, seq: int | None, text: str | None) -> backscroll.Pin:
    settings: dict[str, Any] = {**home.config(), "summary_model": None}
    if window is not None:
        settings["context_window"] = window
    path = home.holding(session)
    if settings.get("context_window") is None:
        raise InvalidInput("a pin must fit the working model's window, which is unknown: pass --context-window")
    with closing(connect_to(path)) as db:
        catch_up(Record(find_session(db, session, home.owner)))
    with backscroll.connect(path) as database:
        opened = database.session(session, owner=home.owner, **settings)
        id = opened.pin(seq=seq, text=text)
        return next(one for one in opened.pins() if one.id == id)
