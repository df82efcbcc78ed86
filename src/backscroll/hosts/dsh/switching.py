"""Switching from another compaction plugin: finding it, and reading its settings as ours. Theirs are only read."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from backscroll.errors import InvalidInput
from backscroll.hosts.dsh.packaging import manifest_of, read_json
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.settings import OLD_KEYS

_MODEL_PAIRS = (("provider", "model"), ("summarizationProvider", "summarizationModel"))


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


@dataclass
class Offer:
    values: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # the package that each value comes from
    left_out: list[str] = field(default_factory=list)


def offer_for(profile: Path, current: PluginSettings) -> Offer:
    """What carrying over would change. It is valid as a whole, and leaves alone what the user has set here."""
    offer, found = Offer(), dict[str, tuple[str, Any]]()
    for package in (STOCK, WEAVE, LOSSLESS, SAVIOUR):
        try:
            for config in _configs(package, profile):
                values, unknown = _translated(config, package)
                found |= {name: (package, value) for name, value in values.items()}
                offer.left_out += [f"{key} of {package} has no counterpart" for key in unknown]
        except InvalidInput as error:
            offer.left_out.append(f"the settings of {package} cannot be read ({error})")

    # An install writes `mode` by itself, so that may change too, but only together with something else.
    found = {name: one for name, one in found.items() if name == "mode" or name not in current.model_fields_set}
    before = after = current.model_dump(mode="json")
    taken = set()
    for name in [*found, *found]:  # twice, since one value may be valid only beside another
        with suppress(InvalidInput):
            after = PluginSettings.of({**after, name: found[name][1]}).model_dump(mode="json")
            taken.add(name)
    offer.left_out += [f"the {name} of {found[name][0]} is not valid here" for name in found if name not in taken]
    changed = [name for name in found if after[name] != before[name]]
    if changed != ["mode"] or "mode" not in current.model_fields_set:
        offer.values = {name: after[name] for name in changed}
        offer.sources = {name: found[name][0] for name in changed}
    return offer


def _configs(package: str, profile: Path) -> Iterator[Mapping[str, Any]]:
    """Each place where the package keeps settings; a later one outranks an earlier one."""
    home = profile.parents[1]
    # A row's config replaces that of an earlier row with its id whole.
    configs = {row.get("id"): row["config"] for row in rows_of(package, profile) if "config" in row}
    for config in configs.values():
        config = config.get("engine") if package == WEAVE and isinstance(config, dict) else config
        if isinstance(config, dict):
            yield config
    if package == WEAVE:
        yield read_json(home / "storages" / WEAVE / "summary-config.json")
    if package == LOSSLESS:
        yield read_json(home.parent / "plugins" / LOSSLESS / "config.json")


def _translated(config: Mapping[str, Any], package: str) -> tuple[dict[str, Any], list[str]]:
    """The values under our names, and the keys for which we have none."""
    rest = {key: value for key, value in config.items() if value not in (None, "") and key != "schemaVersion"}
    values: dict[str, Any] = {}
    if isinstance(rest.get("summaryModel"), dict):
        rest |= rest.pop("summaryModel")
    for pair in _MODEL_PAIRS:
        provider, model = (str(rest.pop(key, "")).strip() for key in pair)
        if provider or model:
            values["summary_model"] = f"{provider}/{model}"
    enabled = rest.pop("enabled", None)
    if package == SAVIOUR:  # its switch covers only automatic compaction, and it rescues unless told otherwise
        values |= {"mode": rest.pop("mode", "rescue"), "automatic": enabled is not False}
    if package == LOSSLESS and rest.get("retainTokens") == 0:  # its way to say "use the ratio"
        del rest["retainTokens"]
    if rest.get("rotationMode") == "notify":  # we always note a long session's size
        rest["rotationMode"] = "off"
    if isinstance(rest.get("modelPoliciesJson"), str):
        with suppress(ValueError):
            rest["modelPoliciesJson"] = json.loads(rest["modelPoliciesJson"])

    names = {**OLD_KEYS, "automatic": "automatic"}
    values |= {names[key]: value for key, value in rest.items() if key in names}
    unknown = [str(key) for key in rest if key not in names]
    policies = values.get("model_policies")
    if isinstance(policies, list) and all(isinstance(policy, dict) for policy in policies):
        values["model_policies"] = []
        for policy in policies:
            target = {key: policy.get(key) for key in ("provider", "model")}
            overrides, more = _translated({key: policy[key] for key in policy if key not in target}, STOCK)
            values["model_policies"].append(target | overrides)
            unknown += more
    return values, list(dict.fromkeys(unknown))
