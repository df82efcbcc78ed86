"""Finding the other compaction plugins in a profile, and the rows that configure them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from backscroll.errors import InvalidInput
from backscroll.hosts.dsh.packaging import manifest_of

LOSSLESS, SAVIOUR, WEAVE = "dsh-lossless-context", "dsh-compact-saviour", "dsh-compaction-weave"
STOCK = "@deepseek-ai/dsh-compaction-basic"
_ROW_IDS = {
    LOSSLESS: "lossless-context-settings",
    SAVIOUR: "dsh-compact-saviour",
    WEAVE: "compaction-weave-gate",
    STOCK: "compaction-basic",
}


def removals(profile: Path) -> Iterator[str]:
    """What to remove from the profile in this folder, and how."""
    bundles = manifest_of(profile).get("dsh", {}).get("profile", {}).get("bundles", [])
    for package in (LOSSLESS, SAVIOUR, WEAVE):
        rows = rows_of(package, profile)
        if next((row["disabled"] for row in reversed(rows) if "disabled" in row), None) is True:
            continue
        steps = []
        if package in bundles:
            steps.append(f"run `dsh plugin --profile {profile.name} remove {package}`, or use DSH's plugin page")
        if names := sorted({str(row["name"]) for row in rows if "name" in row}):
            steps.append(f"take the rows named {' and '.join(names)} out of cordis.patch.yml")
        if steps:
            yield f"{package} also compacts, and Backscroll stands aside while it is loaded; {'; and '.join(steps)}"


def rows_of(package: str, profile: Path) -> list[dict[str, Any]]:
    """The user's rows for a plugin, those inside presets included. A later row outranks an earlier one."""
    patches = [_read(folder / "cordis.patch.yml") for folder in (profile, profile.parents[1])]
    return [row for row in _mappings(patches) if _is_for(package, row)]


def _read(patch: Path) -> object:
    try:
        return YAML().load(patch.read_text(encoding="utf-8-sig")) if patch.exists() else None
    except (YAMLError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{patch}: not valid YAML in UTF-8 ({error})") from None


def _is_for(package: str, row: dict[str, Any]) -> bool:
    return row.get("id") == _ROW_IDS[package] or f"{row.get('name')}/".startswith(f"{package}/")


def _mappings(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _mappings(item)
