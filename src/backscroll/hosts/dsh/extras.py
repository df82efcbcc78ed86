"""The package's extras, for a plugin whose Python environment the user never made and cannot name."""

import re
import sys
from importlib.metadata import requires
from importlib.util import find_spec


def requirements_of(extra: str) -> list[str]:
    """What the extra adds, each with the marker that says where it can be installed, and without the extra's own."""
    found = []
    for line in requires("backscroll") or []:
        if own := re.search(rf"""(;| and) extra == ['"]{extra}['"]$""", line):
            found.append(line[: own.start()].strip())
    return found


def install_command(extra: str) -> str:
    """An environment that uv made has no pip."""
    python = f'"{sys.executable}"'
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return " ".join([installer, *(f'"{name}"' for name in requirements_of(extra))])
