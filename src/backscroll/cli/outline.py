"""The commands that tell what happened, with no model: `outline` and `brief`."""

from contextlib import closing
from typing import Annotated, Any

import typer

from backscroll.cli.embed import reader_settings
from backscroll.cli.options import AsJson, Assignments, Home, Owner, SessionId
from backscroll.cli.output import complain, show, show_json
from backscroll.cli.recall import Project, Since, Until, project_folder
from backscroll.errors import NotFound
from backscroll.history.times import parse_bound
from backscroll.masking import OWN_READER, Reader
from backscroll.recall.outline import Line, OutlinePage, Request, outline_page
from backscroll.record import brief as briefs
from backscroll.record.catalogue import find_session, listed
from backscroll.record.logs.host_log import catch_up, reading_caught_up
from backscroll.record.opening import connect_to
from backscroll.record.record import Record
from backscroll.store.session import SessionStore


def outline(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Default: every session, newest first.")] = None,
    project: Project = None,
    since: Since = None,
    until: Until = None,
    offset: Annotated[int, typer.Option(min=0, help="How many requests to skip.")] = 0,
    tokens: Annotated[int, typer.Option(min=400, help="The size of a page.")] = 6000,
    as_json: AsJson = False,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Show each request with how it ended, the files changed, commits, open failures and rules."""
    home, start, end = Home.of(context, owner), parse_bound(since, "since"), parse_bound(until, "until")

    def page_of(stores: list[SessionStore], reader: Reader) -> OutlinePage:
        chosen = listed(stores, project=project_folder(project))
        if stores and not chosen:
            raise NotFound(f"no session is in the project {project!r:.200}")
        return outline_page(chosen, since=start, until=end, offset=offset, tokens=tokens, reader=reader)

    if session is None:
        with reading_caught_up(home.databases, owner=owner, read_only=False) as (stores, outdated):
            page = page_of(stores, Reader(is_foreign=True, redact=reader_settings(home, assignments).redact))
        problems = outdated if stores else [home.no_sessions]
    else:
        with home.reading(home.full_id(session)) as store:
            page, problems = page_of([store], OWN_READER), []
    if as_json:
        show_json({"requests": list(map(_as_json, page.requests)), "next_offset": page.next_offset})
    else:
        show(page.text)
    for problem in problems:
        complain(f"warning: {problem}")
    if page.next_offset is not None:
        complain(f"there is more: --offset {page.next_offset}")


def brief(
    context: typer.Context,
    session: SessionId,
    max_chars: Annotated[int, typer.Option(min=1, help="It is never longer.")] = briefs.BRIEF_CHARS,
    owner: Owner = None,
) -> None:
    """Show what an agent must still know after a compaction: rules, the request, to-dos, failures, files and pins."""
    home = Home.of(context, owner)
    with closing(connect_to(home.holding(session := home.full_id(session)))) as db:
        store = find_session(db, session, home.owner)
        if not db.is_read_only:
            catch_up(Record(store))
        briefs.keep_notes(store)
        with store.reading():
            show(briefs.brief(store, max_chars))


def _as_json(request: Request) -> dict[str, Any]:
    def plain(value: object) -> object:
        if isinstance(value, Line):
            return value._asdict()
        return list(map(plain, value)) if isinstance(value, list) else value

    return {name: plain(value) for name, value in vars(request).items()}
