"""The commands for the DeepSeek Harness plugin: `dsh install`, `dsh uninstall` and `dsh bundle`."""

import json
from collections.abc import Container
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.options import Assignments
from backscroll.cli.output import complain, show
from backscroll.hosts.dsh import packaging, plugin_database
from backscroll.hosts.dsh.profile import DESKTOP, Profile
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.hosts.dsh.switching import offer_for, removals
from backscroll.hosts.dsh.version import check_host
from backscroll.hosts.shell import command_line
from backscroll.settings import parse_assignments

app = typer.Typer(no_args_is_help=True, help="The DeepSeek Harness plugin. Honours DSH_HOME.")

ProfileName = Annotated[str, typer.Option("--profile", metavar="NAME", help="The DSH profile.")]
CarryOver = Annotated[
    bool, typer.Option("--carry-over", help="Take the settings of the stock engine and of other compaction plugins.")
]


@app.command()
def install(profile: ProfileName = "web", assignments: Assignments = None, carry_over: CarryOver = False) -> None:
    """Install the plugin, upgrade it, or change its settings. Saved settings are kept."""
    target = Profile(profile)
    changes = parse_assignments(assignments or [])
    check_host(profile)
    settings = _switch(target, target.install(changes), carry_over=carry_over, given=changes)
    show(f"Installed in {target.folder}, in {settings.mode} mode. Restart DSH if it is running.")
    show(_who_pays(settings))
    show(f"Database: {plugin_database()}")
    if Profile(DESKTOP).folder.exists() and not Profile(DESKTOP).is_installed:
        show(f"This does not reach the desktop app. For that: backscroll dsh install --profile {DESKTOP}")


@app.command()
def uninstall(profile: ProfileName = "web") -> None:
    """Go back to stock compaction. Logs, the database and saved settings stay."""
    target = Profile(profile)
    if not target.is_installed:
        complain(f"The plugin is not installed in {target.folder}.")
        return
    target.uninstall()
    show(f"Removed from {target.folder}. Restart DSH if it is running.")


@app.command()
def bundle(
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder, or a .tgz file.")] = Path("dsh-backscroll"),
    profile: ProfileName = "web",
    assignments: Assignments = None,
) -> None:
    """Write the plugin as a portable package, for `dsh plugin add` or the desktop app's plugin page."""
    values = {name: value for name, value in parse_assignments(assignments or []).items() if value is not None}
    settings, target, output = PluginSettings.of(values), Profile(profile), output.absolute()
    if output.name.endswith((".tgz", ".tar.gz")):
        packaging.write_archive(output, values)
    else:
        packaging.check_replaceable(output)
        packaging.write_folder(output, values)
    show(str(output))
    adding = command_line(["dsh", "plugin", "--profile", profile, "add", f"file:{output}"])
    command = "" if profile == DESKTOP else f", or with: {adding}"
    complain(f"Add it on the desktop app's plugin page{command}")
    if target.has_saved_settings:
        complain(f"The profile {profile} has saved settings, and they replace all of the package's.")
        complain(f"To change them: backscroll dsh install --profile {profile} --set KEY=VALUE")
        complain(_who_pays(target.settings()))
    else:
        complain(f"Where no settings are saved: {_who_pays(settings)}")


def _who_pays(settings: PluginSettings) -> str:
    if settings.summary_model:
        return f"Summaries are paid for by {settings.summary_model}."
    if settings.mode == "direct":
        return "Summaries are paid for by each session's own model. To change that: --set summary_model=PROVIDER/MODEL"
    return "No summary model is set: rescue spends no quota, and has only the digest."


def _switch(profile: Profile, settings: PluginSettings, *, carry_over: bool, given: Container[str]) -> PluginSettings:
    """Name the plugins to remove, and offer or take their settings, except the `given`. Returns those in force."""
    for removal in removals(profile.folder):
        show(f"{removal}.")
    offer = offer_for(profile.folder, settings)
    values = {name: value for name, value in offer.values.items() if name not in given}
    if carry_over:
        settings = profile.install(values) if values else settings
        show("Carried over:" if values else "There are no settings to carry over.")
    elif values:
        show(f"To carry these settings over, run `backscroll dsh install --profile {profile.name} --carry-over`:")
    for name, value in values.items():
        show(f"  {name}={json.dumps(value, ensure_ascii=False)} (from {offer.sources[name]})")
    if offer.left_out and (values or carry_over):
        show("Left out:\n" + "\n".join(f"  {reason}" for reason in offer.left_out))
    return settings
