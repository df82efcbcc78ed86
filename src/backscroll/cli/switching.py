"""What `dsh install` says about other compaction plugins and their settings."""

import json
from collections.abc import Container
from typing import TYPE_CHECKING, Annotated

import typer

from backscroll.cli.output import show
from backscroll.hosts.dsh.settings import PluginSettings

if TYPE_CHECKING:
    from backscroll.hosts.dsh.profile import Profile

CarryOver = Annotated[
    bool, typer.Option("--carry-over", help="Take the settings of the stock engine and of other compaction plugins.")
]


def switch(profile: "Profile", settings: PluginSettings, *, carry_over: bool, given: Container[str]) -> PluginSettings:
    """Say what to remove, and offer or take the earlier settings, but for those `given`. Returns those now in force."""
    from backscroll.hosts.dsh.switching import offer_for, removals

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
