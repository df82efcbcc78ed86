"""The commands that change what a model is shown: `compact`, `preview`, `undo` and `pin`."""

import os
from contextlib import closing
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import backscroll
from backscroll.cli.options import AsJson, Assignments, FormatName, Home, NewSessionId, Output, Owner, SessionId
from backscroll.cli.output import check_output, complain, counted, mode_of, progress_bar, show, show_json
from backscroll.compaction.model_calls import check_summary_room
from backscroll.compaction.summary_calls import Progress
from backscroll.errors import InvalidInput
from backscroll.history.budget import Budget
from backscroll.record import pins
from backscroll.record.catalogue import find_session
from backscroll.record.logs.host_log import catch_up
from backscroll.record.logs.importing import import_file
from backscroll.record.opening import check_exists, connect_to
from backscroll.record.record import Record
from backscroll.settings import Settings, parse_assignments


class Api(StrEnum):
    OPENAI = "openai"
    ANTHROPIC = "anthropic"


File = Annotated[Path | None, typer.Argument(help="A message list or an agent's log. Default: the stored --session.")]
Window = Annotated[int | None, typer.Option(help="The working model's window, in tokens.")]
Focus = Annotated[str | None, typer.Option(help="What the summary should give most room to.")]
SummaryModel = Annotated[str | None, typer.Option(help="Default: none, which writes a digest.")]
SummaryWindow = Annotated[int | None, typer.Option(help="The summary model's window, in tokens.")]
BaseUrl = Annotated[str | None, typer.Option(help="Default: the provider's own.")]
ApiName = Annotated[Api, typer.Option(help="The protocol that the summary model speaks.")]
KeyName = Annotated[str | None, typer.Option(metavar="VAR", help="The variable that holds the key.")]
ModelName = Annotated[str | None, typer.Option(metavar="PROVIDER/MODEL", help="Picks from model_policies.")]


def compact(
    context: typer.Context,
    file: File = None,
    context_window: Window = None,
    session: NewSessionId = None,
    output: Output = None,
    format: FormatName = None,
    focus: Focus = None,
    summary_model: SummaryModel = None,
    summary_window: SummaryWindow = None,
    base_url: BaseUrl = None,
    api: ApiName = Api.OPENAI,
    api_key_env: KeyName = None,
    model: ModelName = None,
    assignments: Assignments = None,
    owner: Owner = None,
) -> None:
    """Import a transcript, compact it, and write the view as a JSON list of messages."""
    home = Home.of(context, owner, may_create=file is not None)
    flags = {"context_window": context_window, "summary_model": summary_model, "summary_window": summary_window}
    settings = _settings(home, flags, assignments, model)
    summariser = _summariser(settings, api, base_url, api_key_env)
    check_output(output, *filter(None, [file]), home.db)
    name = _stored(home, file, session, format, settings)
    options: dict[str, Any] = {**dict(settings), "summary_model": summariser, "owner": owner}
    later: list[backscroll.Report] = []  # writing the view can clear it, as any turn can
    with backscroll.connect(home.db) as database:
        opened = database.session(name, **options)
        report = _with_bar(opened, focus) if summariser else opened.compact()
        if summariser:  # a model that was named and fails is an error, and never quietly a digest
            options["last_resort"] = False
        show_json(database.session(name, on_compaction=later.append, **options).context(), output, mode_of(home.db))
    for told in [*filter(_did_something, [report, *later])] or [report]:
        complain(f"{name}: {_told(told)}")


def preview(
    context: typer.Context,
    file: File = None,
    context_window: Window = None,
    session: NewSessionId = None,
    format: FormatName = None,
    focus: Focus = None,
    summary_model: SummaryModel = None,
    summary_window: SummaryWindow = None,
    base_url: BaseUrl = None,
    api: ApiName = Api.OPENAI,
    api_key_env: KeyName = None,
    model: ModelName = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    owner: Owner = None,
) -> None:
    """Show the checkpoint that `compact` would write, and commit nothing. `compact` then reuses the work."""
    home = Home.of(context, owner, may_create=file is not None)
    flags = {"context_window": context_window, "summary_model": summary_model, "summary_window": summary_window}
    settings = _settings(home, flags, assignments, model)
    summariser = _summariser(settings, api, base_url, api_key_env)
    name = _stored(home, file, session, format, settings)
    options: dict[str, Any] = {**dict(settings), "summary_model": summariser, "owner": owner}
    with backscroll.connect(home.db) as database:
        shown = database.session(name, **options).preview(focus=focus)
    show_json(asdict(shown)) if as_json else show(shown.text)
    complain(f"{name}: {_told(shown.report)}; not committed")


def undo(context: typer.Context, session: SessionId, owner: Owner = None) -> None:
    """Go back to the view before the last compaction or clearing, with all later messages."""
    with closing(connect_to(Home.of(context, owner).holding(session))) as db, db.writing():
        cleared = Record(find_session(db, session, owner)).undo()
    if cleared is None:
        show(f"Undid the last compaction of {session}.")
    else:
        show(f"Undid the last clearing of {session}, which had saved about {cleared.saved:,} tokens.")


def _settings(home: Home, flags: dict[str, Any], assignments: list[str] | None, model: str | None) -> Settings:
    given = {**parse_assignments(assignments or []), **{name: v for name, v in flags.items() if v is not None}}
    settings = Settings.of({**dict(Settings.of({**home.config(), **given}).for_model(model)), **given})
    if settings.context_window is None:
        raise InvalidInput("the working model's window is unknown: pass --context-window")
    Budget.of(settings, overhead=0)
    return settings


def _stored(home: Home, file: Path | None, session: str | None, format: str | None, settings: Settings) -> str:
    """The session to work on, once the file is imported."""
    if file is None:
        if session is None:
            raise InvalidInput("pass a file, or the --session that holds it")
        check_exists(home.db)
        with closing(connect_to(home.db)) as db, db.reading():
            if (store := find_session(db, session, home.owner)).row().log:
                raise InvalidInput(f"{store.format.host} owns the view of session {session!r}: compact it there")
        return session
    with closing(connect_to(home.db)) as db:
        imported = import_file(db, file, session, format, redact=settings.redact, owner=home.owner)
    for warning in imported.warnings:
        complain(f"warning: {warning}")
    return imported.session


def _summariser(settings: Settings, api: Api, base_url: str | None, key_name: str | None) -> backscroll.Model | None:
    if not settings.summary_model:
        if base_url or key_name:
            raise InvalidInput("--base-url and --api-key-env are for a summary model: pass --summary-model too")
        return None
    if settings.summary_window is None:
        raise InvalidInput("the summary model's window is unknown: pass --summary-window")
    if key_name and not os.environ.get(key_name):
        # The value is not repeated: people paste the key itself here.
        shown = key_name if key_name.isidentifier() and key_name.isupper() else "that --api-key-env names"
        raise InvalidInput(f"the environment variable {shown} is not set")
    client = backscroll.AnthropicModel if api is Api.ANTHROPIC else backscroll.OpenAIChatModel
    key = os.environ[key_name] if key_name else None
    model = client(settings.summary_model, context_window=settings.summary_window, base_url=base_url, api_key=key)
    check_summary_room(model, settings)
    return model


def _with_bar(session: backscroll.Session, focus: str | None) -> backscroll.Report:
    with progress_bar() as bar:
        task = bar.add_task("Summarising", total=None, visible=False)

        def draw(progress: Progress) -> None:
            doing = "Merging" if progress.phase == "merging" else "Summarising"
            bar.update(task, description=doing, completed=progress.done, total=progress.total, visible=True)

        report = session.compact(focus=focus, on_progress=draw)
        while report.partial:
            report = _added(report, session.compact(focus=focus, on_progress=draw))
        return report


def _added(first: backscroll.Report, then: backscroll.Report) -> backscroll.Report:
    counts = ("events", "refused", "calls", "reused", "input_tokens", "output_tokens", "seconds")
    sums = {name: getattr(first, name) + getattr(then, name) for name in counts}
    return replace(then, tokens_before=first.tokens_before, **sums)


def _did_something(report: backscroll.Report) -> bool:
    return bool(report.model or report.digest or report.cleared)


def _told(report: backscroll.Report) -> str:
    if not _did_something(report):
        return f"nothing to compact; about {report.tokens_before:,} tokens (estimated)"
    sizes = f"about {report.tokens_before:,} -> {report.tokens_after:,} tokens (estimated)"
    if report.cleared:
        return f"{sizes}, by clearing old tool output"
    if report.digest:
        return f"{sizes}, by a digest, as no --summary-model was given; {report.seconds:.1f} s"
    usage = f"{report.input_tokens:,} tokens in, {report.output_tokens:,} out"
    if report.refused:
        usage += f"; a digest stands in for {counted(report.refused, 'event')} that the model refused"
    return f"{sizes}; {counted(report.calls, 'call')}, {report.reused} cached; {usage}; {report.seconds:.1f} s"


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
