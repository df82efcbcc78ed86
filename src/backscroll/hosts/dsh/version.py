"""Which DSH will load a profile, and whether the plugin supports it."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from backscroll.errors import InvalidInput
from backscroll.hosts.dsh import dsh_home, packaging
from backscroll.hosts.dsh.profile import DESKTOP

COMMAND = "dsh"
# Where the app's installers put it, on Windows and on macOS.
APP_RESOURCES = [
    Path(os.path.expandvars(folder)).expanduser()
    for folder in (
        "$LOCALAPPDATA/Programs/DeepSeek Harness/resources",
        "$PROGRAMFILES/DeepSeek Harness/resources",
        "/Applications/DeepSeek Harness.app/Contents/Resources",
        "~/Applications/DeepSeek Harness.app/Contents/Resources",
    )
]
_ANSWER_SECONDS = 20


def check_host(profile: str) -> None:
    """Refuse a host that would skip the plugin. One whose version cannot be found passes."""
    host, found = _desktop_app() if profile.lower() == DESKTOP else _command()
    supported: str = packaging.manifest_of(packaging.SOURCE)["engines"]["dsh"]
    # npm's `<1.0.0-0` is Python's `<1.0.0`: neither admits a prerelease of 1.0.0.
    bounds = SpecifierSet(",".join(bound.removesuffix("-0") for bound in supported.split()), prereleases=True)
    with suppress(InvalidVersion):
        if Version(found) not in bounds:
            raise InvalidInput(f"{host} is DSH {found}, and this plugin needs DSH {supported}; nothing was changed")


def _desktop_app() -> tuple[str, str]:
    """The app has a DSH of its own. The manifest's copy under `dsh-runtimes` may be from before an update."""
    for resources in APP_RESOURCES:
        with suppress(InvalidInput, OSError):
            if found := packaging.read_json(resources / "runtime/primary-runtime/runtime.json").get("desktopVersion"):
                return "the desktop app", str(found)
    return "", ""


def _command() -> tuple[str, str]:
    if path := shutil.which(COMMAND):
        env = os.environ | {"DSH_HOME": str(dsh_home())}  # the command that pip installs has no default
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(
                [path, "--version"], input=b"", capture_output=True, check=True, env=env, timeout=_ANSWER_SECONDS
            )
            return path, done.stdout.decode(errors="replace").strip()
    return "", ""
