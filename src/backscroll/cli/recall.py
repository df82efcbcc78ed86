"""The commands that read what is stored: `search`, `expand`, `describe` and `sessions`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.embed import embed_before_search, reader_settings
from backscroll.cli.options import AsJson, Assignments, Home, Owner, SessionId
from backscroll.cli.output import complain, counted, show, show_json
from backscroll.errors import InvalidInput
from backscroll.history.events import Origin
from backscroll.history.times import minute
from backscroll.masking import Mask, Reader
from backscroll.recall import describe as describing
from backscroll.recall import expand as expanding
from backscroll.recall.across import search_across
from backscroll.recall.query import Query
from backscroll.recall.search import Hit, Listing, find
from backscroll.recall.tool import EARLIER, Arguments
from backscroll.record.catalogue import by_prefix, info, listed
from backscroll.record.logs.host_log import reading_caught_up
from backscroll.store.index import Scope

OriginFilter = Annotated[Origin | None, typer.Option(help="Only events from this origin.")]
Tool = Annotated[str | None, typer.Option(help="Only this tool's calls and results.")]
Seq = Annotated[int | None, typer.Option(min=0)]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="From this day or time, such as 2026-03-14.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="To the end of this day, or up to this time.")]
Project = Annotated[str | None, typer.Option(help="A project's folder, or its name. `.` is the current folder.")]
Newest = Annotated[bool, typer.Option("--newest", help="Newest first.")]
Subagents = Annotated[bool, typer.Option(help="Whether the sessions of subagents count.")]


def search(
    context: typer.Context,
    query: Annotated[str | None, typer.Argument(help="Words, a name, a path or a question. Default: list.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Default: every session.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 10,
    origin: OriginFilter = None,
    tool: Tool = None,
    first_seq: Seq = None,
    last_seq: Seq = None,
    since: Since = None,
    until: Until = None,
    project: Project = None,
    newest: Newest = False,
    subagents: Subagents = True,
    offset: Annotated[int, typer.Option(min=0, help="Where a list across sessions goes on.")] = 0,
    as_json: AsJson = False,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Search events and summaries, or with no query list events."""
    scope = _scope(origin=origin, tool=tool, first_seq=first_seq, last_seq=last_seq, since=since, until=until)
    home = Home.of(context, owner)
    if offset and session is not None:
        raise InvalidInput("--offset is for a list across sessions; in one, go on with --first-seq or --last-seq")
    session = session and home.full_id(session)
    model = embed_before_search(home, session, assignments) if query else None
    if session is None:
        with reading_caught_up(home.databases, owner=owner, read_only=False) as (stores, outdated):
            reader = Reader(model, redact=reader_settings(home, assignments).redact)
            hits, problems = search_across(
                stores, query, scope, limit,
                newest=newest, project=project_folder(project), subagents=subagents, offset=offset, reader=reader,
            )  # fmt: skip
        problems += outdated if stores else [home.no_sessions]
    else:
        with home.reading(session) as store:
            hits, problems = find(store, query, scope, limit, newest=newest, reader=Reader(model)), []
    if as_json:
        show_json([asdict(hit) for hit in hits])
    else:
        for hit in hits:
            show(_heading(hit))
            if session is None and (about := _about(hit.parent, hit.project, hit.title)):
                show(f"  {about}")
            show(f"    {' '.join(hit.snippet.split())}")
        if not hits:
            complain("no matches")
        elif query and Query.parse(query).is_quoted and not any(hit.exact for hit in hits):
            complain("that phrase was not found; these come closest")
    for problem in problems:
        complain(f"warning: {problem}")
    if isinstance(hits, Listing) and hits.next_seq is not None:
        complain(f"there is more: --{'last' if newest else 'first'}-seq {hits.next_seq}")
    if hits.next_offset is not None:
        complain(f"there is more: --offset {hits.next_offset}")
    if hits.scan_stopped_at is not None:
        complain(f"warning: the scan inside words stopped early; go on with --last-seq {hits.scan_stopped_at}")


def expand(
    context: typer.Context,
    session: SessionId,
    seq: Annotated[int | None, typer.Option(help="An event.")] = None,
    node: Annotated[str | None, typer.Option(metavar="ID", help="All that is under a summary.")] = None,
    query: Annotated[str | None, typer.Option(help="The best match.")] = None,
    offset: Annotated[int | None, typer.Option(min=0, help="Where to start, in characters.")] = None,
    around: Annotated[int, typer.Option(min=0, metavar="N", help="Also show N events on each side.")] = 0,
    origin: OriginFilter = None,
    tool: Tool = None,
    first_seq: Seq = None,
    last_seq: Seq = None,
    since: Since = None,
    until: Until = None,
    newest: Newest = False,
    as_json: AsJson = False,
    owner: Owner = None,
) -> None:
    """Show exact text, a page at a time."""
    scope = _scope(origin=origin, tool=tool, first_seq=first_seq, last_seq=last_seq, since=since, until=until)
    home = Home.of(context, owner)
    with home.reading(home.full_id(session)) as store:
        page = expanding.expand(
            store, seq=seq, node=node, query=query, offset=offset, around=around, scope=scope, newest=newest
        )
    if as_json:
        show_json(asdict(page))
        return
    for one in (*page.before, page, *page.after):
        if page.before or page.after:
            end = one.offset + len(one.text)
            part = f" ({one.offset:,}-{end:,} of {one.total:,} characters)" * (len(one.text) < one.total)
            show(f"--- #{one.seq} {one.origin}{part} ---")
        show(one.text)
    if page.next_offset is not None:
        target = f"--node {page.node}" if page.node else f"--seq {page.seq}"
        complain(f"{page.next_offset:,} of {page.total:,} characters; next: {target} --offset {page.next_offset}")


def describe(
    context: typer.Context,
    session: SessionId,
    node: Annotated[str | None, typer.Argument(help="Default: the whole DAG.")] = None,
    as_json: AsJson = False,
    owner: Owner = None,
) -> None:
    """Show a session's summaries, or one of them."""
    from backscroll.engine.backoff import backoff_of  # a search must not wait for the engine to load

    home = Home.of(context, owner)
    with home.reading(home.full_id(session)) as store:
        backoff, mask = backoff_of(store), Mask(store)
        if not as_json:
            show(describing.describe(store, node) + (f"\n{backoff}" if backoff and not node else ""))
        elif node:
            show_json(asdict(mask.node(store.node(node))))
        else:
            checkpoint = store.graph.current()
            roots = [asdict(mask.node(root)) for root in checkpoint.roots] if checkpoint else []
            live = [row.seq for row in store.events.in_view()]
            show_json({**asdict(info(store)), "roots": roots, "live": live, "backoff": backoff and asdict(backoff)})


def sessions(
    context: typer.Context,
    project: Project = None,
    parent: Annotated[str | None, typer.Option(metavar="ID", help="Only this session's subagents.")] = None,
    since: Since = None,
    until: Until = None,
    subagents: Subagents = True,
    as_json: AsJson = False,
    owner: Owner = None,
) -> None:
    """List the sessions, newest first, with their titles, their sizes and what their summary calls took."""
    home, scope = Home.of(context, owner), _scope(since=since, until=until)
    with home.reading_all() as stores:
        if parent and not listed(stores, parent=parent) and (meant := by_prefix(stores, parent)):
            parent = meant.name
        chosen = listed(
            stores,
            project=project_folder(project),
            parent=parent,
            since=scope.since,
            until=scope.until,
            subagents=subagents,
        )
        found = [info(store) for store in chosen]
    if as_json:
        show_json([{"session": session.id, **asdict(session)} for session in found])
    elif not found:
        complain("no session passes those filters" if stores else home.no_sessions)
    else:
        spent = f"{'CALLS':>6} {'TOKENS IN':>11} {'OUT':>9}"
        show(f"{'EVENTS':>8} {'~TOKENS':>11} {'KIB':>8} {spent}  {'LAST ACTIVE':16}  {'FORMAT':16}  SESSION")
        for one in found:
            sizes = f"{one.events:8,} {one.tokens:11,} {-(-one.bytes // 1024):8,}"
            spent = f"{one.usage.calls:6,} {one.usage.input_tokens:11,} {one.usage.output_tokens:9,}"
            format = one.format + " (linked)" * bool(one.log)
            owned = one.owner and f"(owner: {one.owner})"
            forked = one.forked_from and f"(fork of {one.forked_from})"
            about = "  ".join(filter(None, [one.id, owned, forked, _about(one.parent, one.project, one.title)]))
            show(f"{sizes} {spent}  {minute(one.updated.timestamp())}  {format:16}  {about}")


def _heading(hit: Hit) -> str:
    when, earlier = minute(hit.time.timestamp()) if hit.time else None, f"({EARLIER})" * hit.earlier
    copies = f"(also in {counted(len(hit.copies), 'other session')})" * bool(hit.copies)
    return " ".join(filter(None, [hit.session, hit.node or f"#{hit.seq}", hit.origin, hit.tool, when, earlier, copies]))


def _about(parent: str | None, project: str | None, title: str | None) -> str:
    return "  ".join(filter(None, [parent and f"(subagent of {parent})", project and f"[{project}]", title]))


def _scope(**filters: object) -> Scope:
    return Arguments.of(filters).scope


def project_folder(project: str | None) -> str | None:
    return str(Path(project).resolve()) if project and Path(project).parts[:1] in ((), ("..",)) else project
