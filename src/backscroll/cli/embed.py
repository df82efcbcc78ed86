"""The `embed` command, and how the other commands get ready to search by meaning."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Annotated

import typer

from backscroll.cli.options import Assignments, Home, Owner
from backscroll.cli.output import complain, counted, progress_bar, show
from backscroll.errors import InvalidInput, NotFound
from backscroll.recall.semantic import loading
from backscroll.recall.semantic.embedding import embed as embed_session
from backscroll.recall.semantic.embedding import events_left
from backscroll.record.catalogue import every_session, find_session
from backscroll.record.logs.host_log import catch_up
from backscroll.record.opening import connect_to
from backscroll.record.record import Record
from backscroll.settings import Settings, parse_assignments
from backscroll.store.session import SessionStore

_SECONDS_BEFORE_SEARCH = 3


def embed(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Default: every session.")] = None,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Make the vectors that search by meaning still lacks."""
    home = Home.of(context, owner)
    encoder = loading.load(reader_settings(home, assignments).semantic_model)
    with _writable_sessions(home, session) as stores, progress_bar() as bar:
        left = {store: events_left(store, encoder) for store in stores}
        task = bar.add_task("Embedding", total=sum(left.values()))
        for store in stores:
            try:
                for done in embed_session(store, encoder):
                    bar.advance(task, done)
            except NotFound as error:
                complain(f"warning: {error}")
                del left[store]
    show(f"{counted(sum(left.values()), 'event')} embedded")


def model_for_search(home: Home, assignments: Sequence[str] | None) -> str | None:
    if model := reader_settings(home, assignments).embedding_model:
        loading.check_extra()
    return model


def embed_before_search(home: Home, session: str | None, assignments: Sequence[str] | None) -> str | None:
    """A command has no background, so it embeds for a few seconds first. Returns the model, if there is one to use."""
    if (model := model_for_search(home, assignments)) is None:
        return None
    if not loading.is_on_disk(model):
        complain(f"Fetching {model}, which is needed only once.")
    try:
        encoder = loading.load(model)
    except InvalidInput as error:
        complain(f"warning: search goes by words alone: {error}")
        return None
    deadline, left = time.monotonic() + _SECONDS_BEFORE_SEARCH, 0
    with _writable_sessions(home, session) as stores:
        for store in stores:
            with suppress(NotFound):  # the search will say that its log is gone
                sum(embed_session(store, encoder, lambda: time.monotonic() > deadline))
                left += events_left(store, encoder)
    if left:
        complain(f"warning: {counted(left, 'event')} can be found only by words so far; run `backscroll embed`")
    return model


def reader_settings(home: Home, assignments: Sequence[str] | None) -> Settings:
    """Read only the settings for search and masking, so that a fault in the others cannot stop a search."""
    config = {name: value for name, value in home.config().items() if name.startswith(("semantic", "redact"))}
    return Settings.of({**config, **parse_assignments(assignments or [])})


@contextmanager
def _writable_sessions(home: Home, session: str | None) -> Iterator[list[SessionStore]]:
    with ExitStack() as stack:
        stores = []
        for path in home.databases if session is None else [home.holding(session)]:
            db = stack.enter_context(closing(connect_to(path)))
            if not db.is_read_only:
                stores += every_session(db, home.owner) if session is None else [find_session(db, session, home.owner)]
        for store in stores:
            with suppress(NotFound):
                catch_up(Record(store))
        yield stores
