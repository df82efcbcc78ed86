"""Checking the plugin's installs."""

import subprocess
from collections.abc import Iterator

from backscroll.errors import InvalidInput
from backscroll.hosts.dsh import packaging
from backscroll.hosts.dsh.home import dsh_home
from backscroll.hosts.dsh.profile import Profile
from backscroll.hosts.dsh.switching import removals

_PROBE = "from backscroll.hosts.dsh.sidecar import PROTOCOL; print(PROTOCOL)"


def installed_profiles() -> list[Profile]:
    manifests = sorted(dsh_home().glob("profiles/*/package.json"))
    return [Profile(path.parent.name) for path in manifests if packaging.PACKAGE.encode() in path.read_bytes()]


def install_faults(profile: Profile) -> Iterator[str]:
    again = f"run `backscroll dsh install --profile {profile.name}`"
    try:
        engine, settings = packaging.read_json(profile.code / "engine.json"), profile.settings()
        yield from removals(profile.folder)
    except InvalidInput as error:
        yield str(error)
        return
    if not engine or not (profile.code / "index.js").exists():
        yield f"the bundle is missing from {profile.bundle}; {again}"
        return
    python = settings.python or engine.get("python")
    if not python:
        return  # the plugin sets up its own environment, and rebuilds one that is missing
    try:
        protocol = subprocess.run([python, "-P", "-c", _PROBE], capture_output=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        yield f"{python} cannot run the sidecar; {again}"
        return
    if protocol.split()[-1:] != [str(engine["protocol"]).encode()]:
        yield f"the bundle is from another version of Backscroll; {again}"
