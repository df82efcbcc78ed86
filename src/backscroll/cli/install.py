"""The commands that set an agent up and take that back: `install HOST` and `uninstall HOST`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli import dsh
from backscroll.cli.embed import reader_settings
from backscroll.cli.options import Home
from backscroll.cli.output import complain, show
from backscroll.errors import InvalidInput
from backscroll.hosts import PLUGIN_HOSTS
from backscroll.hosts.plugin import BRIEF_CHARS, EngineHost, PluginHost, Setup
from backscroll.record.opening import connect_to

install = typer.Typer(no_args_is_help=True, help="Set an agent up to use Backscroll. It is safe to run again.")
uninstall = typer.Typer(no_args_is_help=True, help="Take an agent's set-up back. The database stays.")

_LEAST_BRIEF_CHARS = 2000


def _install(host: PluginHost, home: Home, brief_chars: int) -> None:
    if not isinstance(home.db, Path):
        raise InvalidInput("the plugin needs a database file, since a server's address would stand in its commands")
    host.find_program()
    reader_settings(home, None)  # a mistake in the settings shows now, and not inside the host
    with closing(connect_to(home.db)):
        config = str(home.named_config.absolute()) if home.named_config else None
        host.install(Setup(sys.executable, str(home.db.absolute()), config, brief_chars))
    show(f"Installed the plugin `backscroll` in {host.title}. Restart {host.title} if it is running.")
    if isinstance(host, EngineHost):
        show(f"{host.title} keeps the messages. Their summaries and search index go in {home.db}.")
    else:
        show(f"Backscroll will keep a searchable copy of the logs under {host.logs}, old and new, in {home.db}.")
        show(f"The copy outlives {host.title}'s own clean-up. `backscroll forget` removes sessions from it.")
    for line in host.advice():
        show(line)
    for obstacle in host.obstacles():
        show(f"Left for you to do: {obstacle}.")


def _uninstall(host: PluginHost) -> None:
    if not host.is_installed:
        complain(f"The plugin is not installed in {host.home}.")
        return
    setup = host.setup()
    host.uninstall()
    show(f"Removed the plugin from {host.title}. Restart {host.title} if it is running.")
    if setup:
        kept = "The summaries and the index stay" if isinstance(host, EngineHost) else "The copy of its logs stays"
        show(f"{kept} in {setup.database}.")


def _add_commands(host: PluginHost) -> None:
    size = typer.Option(min=_LEAST_BRIEF_CHARS, max=host.most_brief_chars, help="The most that a brief may hold.")

    def install_engine(context: typer.Context) -> None:
        _install(host, Home.of(context, may_create=True), BRIEF_CHARS)

    def install_host(context: typer.Context, brief_chars: Annotated[int, size] = BRIEF_CHARS) -> None:
        _install(host, Home.of(context, may_create=True), brief_chars)

    if isinstance(host, EngineHost):
        install.command(host.name, help=f"Make Backscroll the compaction engine of {host.title}.")(install_engine)
    else:
        purpose = f"Give {host.title} recall, and a brief after each of its compactions."
        install.command(host.name, help=purpose)(install_host)

    @uninstall.command(host.name, help=f"Remove the plugin from {host.title}.")
    def uninstall_host() -> None:
        _uninstall(host)


for _host in PLUGIN_HOSTS.values():
    _add_commands(_host)
install.command("dsh")(dsh.install)
uninstall.command("dsh")(dsh.uninstall)
