"""Writing the `dsh-backscroll` bundle: the shipped JavaScript, and what only Python knows."""

import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from backscroll.errors import InvalidInput
from backscroll.hosts.core.contract import PROTOCOL
from backscroll.hosts.shell import command_line

PACKAGE = "dsh-backscroll"
ROW = "backscroll"
SOURCE = Path(__file__).parent / "bundle"
_RUNTIME = Path(__file__).parents[1] / "js"

_PROJECT = """\
[build-system]
requires = ["hatchling>=1.27"]
build-backend = "hatchling.build"

[project]
name = "backscroll"
version = "{version}"
dependencies = {dependencies}
optional-dependencies.redact = {redact}
optional-dependencies.semantic = {semantic}

[tool.hatch.build.targets.wheel]
ignore-vcs = true
"""


def interpreter() -> str:
    """Not resolved: a virtual environment's python is a link, and its target has none of our packages."""
    return os.path.abspath(sys.executable)  # noqa: PTH100


def requirements_of(extra: str) -> list[str]:
    """What the extra adds, each with the marker that says where it can be installed, and without the extra's own."""
    found = []
    for line in requires("backscroll") or []:
        if own := re.search(rf"""(;| and) extra == ['"]{extra}['"]$""", line):
            found.append(line[: own.start()].strip())
    return found


def install_command(extra: str) -> str:
    """An environment that uv made has no pip."""
    python = sys.executable
    installer = [python, "-m", "pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "--python", python]
    return command_line([*installer, *requirements_of(extra)])


def write_folder(folder: Path, settings: Mapping[str, Any], python: str | None = None) -> None:
    """Replace `folder` whole, so that no file of an older version stays.

    With no `python`, the bundle carries the engine's source and sets up an environment at its first start.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        new = shutil.copytree(SOURCE, Path(scratch, "new"))
        shutil.copytree(_RUNTIME, new / "runtime")
        (new / "host" / "runtime.js").write_text('export * from "../runtime/index.js";\n', encoding="utf-8")
        row = {"id": ROW, "name": PACKAGE, "config": dict(settings)}
        source = {"python": python} if python else {"project": "python"}
        write_json(new / "package.json", {**manifest_of(SOURCE), "version": version("backscroll")})
        write_json(new / "cordis.patch.yml", [{"insert": [row]}])
        write_json(new / "engine.json", {"protocol": PROTOCOL, **source})
        if not python:
            _write_project(new / "python")
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def write_archive(path: Path, settings: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(path, "w:gz") as archive:
        write_folder(Path(scratch, "package"), settings)
        archive.add(Path(scratch, "package"), "package")


def check_replaceable(folder: Path) -> None:
    # A clone of the repository has the same name, but no engine.json at its top.
    is_bundle = manifest_of(folder).get("name") == PACKAGE and (folder / "engine.json").exists()
    if folder.exists() and any(folder.iterdir()) and not is_bundle:
        raise InvalidInput(f"{folder} is not empty, and is not an earlier bundle; choose another --output")


def _write_project(folder: Path) -> None:
    """The installed package as a project that pip can build. A wheel keeps no pyproject.toml, only its metadata."""
    shutil.copytree(SOURCE.parents[2], folder / "src" / "backscroll", ignore=shutil.ignore_patterns("__pycache__"))
    marked = [requirement.partition(";") for requirement in requires("backscroll") or []]
    project = _PROJECT.format(
        version=version("backscroll"),
        dependencies=json.dumps(["".join(parts) for parts in marked if "extra" not in parts[2]]),
        redact=json.dumps(requirements_of("redact")),
        semantic=json.dumps(requirements_of("semantic")),
    )
    (folder / "pyproject.toml").write_text(project, encoding="utf-8")


def manifest_of(folder: Path) -> dict[str, Any]:
    return read_json(folder / "package.json")


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InvalidInput(f"{path}: not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"{path}: not a JSON object")
    return value


def write_json(path: Path, value: Any) -> None:
    replace_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def replace_text(path: Path, text: str) -> None:
    """At once, since a running host watches these files."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).chmod(path.stat().st_mode if path.exists() else 0o644)
    Path(file.name).replace(path)
