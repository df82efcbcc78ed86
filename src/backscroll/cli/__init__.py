"""The `backscroll` command. Hooks start it often, so each subcommand's module is loaded only when it is needed."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from backscroll.errors import BackscrollError, ContextTooSmall, InvalidInput, NotFound

# Each is a function or a group of commands in a module of this package. Help lists them in this order.
_COMMANDS = {
    "install": "install:install",
    "uninstall": "install:uninstall",
    "compact": "compact:compact",
    "preview": "compact:preview",
    "undo": "compact:undo",
    "replay": "replay:replay",
    "import": "transfer:import_files",
    "export": "transfer:export",
    "copy": "transfer:copy",
    "search": "recall:search",
    "embed": "embed:embed",
    "expand": "recall:expand",
    "describe": "recall:describe",
    "outline": "outline:outline",
    "brief": "outline:brief",
    "sessions": "recall:sessions",
    "pin": "compact:pin",
    "explore": "serving:explore",
    "doctor": "care:doctor",
    "forget": "care:forget",
    "mcp": "serving:mcp",
    "hook": "hook:hook",
    "dsh": "dsh:app",
}
_PARSING = {
    "copy": {"allow_extra_args": True},  # or Typer's error would quote them, password and all
    "search": {"ignore_unknown_options": True},  # a query may be a flag, such as --dry-run
}
_BAD_INPUT = (InvalidInput, NotFound, ContextTooSmall, FileNotFoundError, NotADirectoryError, PermissionError)


class _LazyCommands(Mapping[str, Any]):
    """The commands by name, each imported when it is looked up."""

    def __getitem__(self, name: str) -> Any:
        module, _, attribute = _COMMANDS[name].partition(":")
        command, holder = getattr(import_module(f"{__name__}.{module}"), attribute), typer.Typer()
        if isinstance(command, typer.Typer):
            holder.add_typer(command, name=name)
        else:
            holder.command(name, context_settings=_PARSING.get(name))(command)
        return typer.main.get_group(holder).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _LazyCommands()
        super().__init__(**options)


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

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
    context.obj = db, config


def main() -> None:
    try:
        app(prog_name="backscroll")
    except (BackscrollError, OSError) as error:
        from backscroll.cli.output import complain

        complain(f"error: {error}")
        sys.exit(2 if isinstance(error, _BAD_INPUT) else 1)
