"""`replay`: what a person's own logs would have cost under each way of compacting."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.options import AsJson, Assignments, FormatName, Home, Owner
from backscroll.cli.output import check_output, complain, progress_bar, show, show_json, write_file
from backscroll.errors import InvalidInput
from backscroll.formats.logs.folders import logs_under
from backscroll.formats.reader.files import NoMessages
from backscroll.models.prices import prices_of
from backscroll.replay import report
from backscroll.replay.comparison import Comparison
from backscroll.replay.page import page
from backscroll.replay.playing import OVERHEAD
from backscroll.replay.recording import Recording, recording_of, recordings_in
from backscroll.settings import Settings, parse_assignments


def replay(
    context: typer.Context,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="FILE...", help="Logs, or folders of them.")] = None,
    context_window: Annotated[int | None, typer.Option(help="The working model's window, in tokens.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="A stored session to play.")] = None,
    assignments: Assignments = None,
    model: Annotated[str | None, typer.Option(help="Whose prices to use. Default: each log's own model.")] = None,
    overhead: Annotated[int, typer.Option(min=0, help="The tokens of the system prompt and the tools.")] = OVERHEAD,
    format: FormatName = None,
    as_json: AsJson = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write an HTML report, with charts.")
    ] = None,
    owner: Owner = None,
) -> None:
    """Show what logs would have cost under each way of compacting. It calls no model, and stores nothing."""
    if not (paths or session):
        raise InvalidInput("pass logs or folders of them, or a stored --session")
    home = Home.of(context, owner, may_create=session is None)
    given = parse_assignments(assignments or []) | (
        {} if context_window is None else {"context_window": context_window}
    )
    settings = Settings.of({**dict(Settings.of({**home.config(), **given}).for_model(model)), **given})
    if settings.context_window is None:
        raise InvalidInput("the working model's window is unknown: pass --context-window")
    if model and not prices_of(model):
        complain(f"warning: no prices are known for {model}, so the bill is only a ratio")
    files = {
        file: path.is_dir() for path in paths or [] for file in (logs_under(path).logs if path.is_dir() else [path])
    }
    check_output(output, *files, home.db)
    found = Comparison(settings, model=model, overhead=overhead)

    def recordings(warned: set[str]) -> Iterator[Recording]:
        if session:
            with home.reading(home.full_id(session)) as store:
                stored = recording_of(store)
            yield stored
        for file, is_in_folder in files.items():
            yield from _read(file, format, is_in_folder, warned)

    # The logs are read twice, so that only one is in memory at a time.
    warned: set[str] = set()
    lifetimes: Counter[float] = Counter()
    models: Counter[str] = Counter()
    for recording in recordings(warned):
        lifetimes[found.prices_for(recording).cache_seconds] += len(recording.steps)
        models.update(filter(None, [recording.model]))
    if not lifetimes.total():
        raise InvalidInput("there is nothing to replay: no reply of a model's was found")
    if given.keys() <= {"context_window", "max_output_tokens"}:
        found.try_for(lifetimes.most_common(1)[0][0])
    with progress_bar() as bar:
        task = bar.add_task("Replaying", total=lifetimes.total() * len(found.results))
        for recording in recordings(warned):
            if recording.steps:
                usual = max(models, key=models.__getitem__, default="")  # for a log that names none
                found.add(replace(recording, model=recording.model or usual), lambda: bar.advance(task))
    if output:
        write_file(output, page(found))
    show_json(report.as_json(found)) if as_json else _print(found)


def _read(file: Path, format: str | None, is_in_folder: bool, warned: set[str]) -> Iterator[Recording]:
    """One bad file in a folder must not cost the rest."""
    warnings: list[str] = []
    try:
        yield from recordings_in(file, format, warnings)
    except InvalidInput as error:
        if not is_in_folder:
            raise
        warnings += [] if isinstance(error, NoMessages) else [f"{error}; it was left out"]
    for warning in warnings:
        if warning not in warned:
            warned.add(warning)
            complain(f"warning: {warning}")


def _print(found: Comparison) -> None:
    rows = report.table(found)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    show(f"{report.heading(found)}\n")
    for name, *cells in rows:
        show("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
    for note in report.notes(found):
        show(f"\n{textwrap.fill(note, min(shutil.get_terminal_size().columns, 110), break_on_hyphens=False)}")
