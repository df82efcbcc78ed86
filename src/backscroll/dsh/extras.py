"""The package's extras, for a plugin whose Python environment the user never made and cannot name."""

import sys
from importlib.metadata import requires
from importlib.util import find_spec


def requirements_of(extra: str) -> list[str]:
    marked = (requirement.partition(";") for requirement in requires("backscroll") or [])
    return [name.strip() for name, _, marker in marked if extra in marker]


def install_command(extra: str) -> str:
    """An environment that uv made has no pip."""
    python = f'"{sys.executable}"'
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return " ".join([installer, *(f'"{name}"' for name in requirements_of(extra))])
