"""The commands, and the options that they share."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli import care, compact, copy, dsh, embed, explore, mcp, pin, recall, transfer
from backscroll.cli.options import Home
from backscroll.store.location import location_of

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("backscroll"))
        raise typer.Exit


@app.callback()
def _shared(
    context: typer.Context,
    db: Annotated[
        str | None, typer.Option(envvar="BACKSCROLL_DB", metavar="PATH|URL", help="A file, or a postgresql:// URL.")
    ] = None,
    config: Annotated[Path | None, typer.Option(envvar="BACKSCROLL_CONFIG", help="A TOML file of settings.")] = None,
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Compact long agent sessions without losing any of them, and get any text back."""
    context.obj = Home(location_of(db) if db else None, config)


app.command("compact")(compact.compact)
app.command("preview")(compact.preview)
app.command("undo")(compact.undo)
app.command("import")(transfer.import_files)
app.command("export")(transfer.export)
app.command("copy", context_settings={"allow_extra_args": True})(copy.copy)  # Typer would quote them, password and all
# A query may be a flag, such as --dry-run.
app.command("search", context_settings={"ignore_unknown_options": True})(recall.search)
app.command("embed")(embed.embed)
app.command("expand")(recall.expand)
app.command("describe")(recall.describe)
app.command("sessions")(recall.sessions)
app.command("pin")(pin.pin)
app.command("explore")(explore.explore)
app.command("doctor")(care.doctor)
app.command("forget")(care.forget)
app.command("mcp")(mcp.mcp)
app.add_typer(dsh.app, name="dsh")
