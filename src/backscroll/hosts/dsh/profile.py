"""A DSH profile on disk, edited as `dsh plugin` would, but with no pnpm."""

import io
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq, TaggedScalar
from ruamel.yaml.error import YAMLError

from backscroll.errors import InvalidInput
from backscroll.hosts.core.contract import PROTOCOL
from backscroll.hosts.dsh import dsh_home, packaging
from backscroll.hosts.dsh.packaging import PACKAGE, ROW
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.hosts.dsh.switching import removals

_PROBE = "from backscroll.hosts.core.contract import PROTOCOL; print(PROTOCOL)"
# The host makes its shipped profiles on first use, from these bundles; any other name gets the base alone.
_SHIPPED = {
    "acp": ["base", "acp-app"],
    "headless": ["base", "headless"],
    "sdk": ["base", "sdk-app"],
    "sdk-minimal": ["sdk-minimal"],
    "web": ["base", "web-app"],
}
DESKTOP = "desktop"  # the app makes this one, and never repairs a manifest that it finds there
_COPY = f"bundles/{PACKAGE}"  # what the dependency points at, so that a later pnpm run finds it again


class Profile:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", name) or name == "node_modules":
            raise InvalidInput(f"{name!r} is not a profile's name")
        self.name = name
        self.folder = dsh_home() / "profiles" / name
        self.bundle = self.folder / "node_modules" / PACKAGE
        self._patch = self.folder / "cordis.patch.yml"
        self._yaml = YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 4096

    @property
    def is_installed(self) -> bool:
        return PACKAGE in _bundles(packaging.manifest_of(self.folder))

    @property
    def code(self) -> Path:
        """The bundle's JavaScript, which lies deeper where the repository itself was added."""
        entry: str = packaging.manifest_of(self.bundle).get("exports", {}).get(".", "index.js")
        return (self.bundle / entry).parent

    @property
    def has_saved_settings(self) -> bool:
        return _our_row(self._rows()) is not None

    def install(self, changes: Mapping[str, Any]) -> PluginSettings:
        """Everything is checked before anything is written. A change to None unsets.

        Changes to an installed plugin alter no other setting, and leave a package that the host added in place.
        """
        manifest = packaging.manifest_of(self.folder)
        if self.name.lower() == DESKTOP and not manifest:
            raise InvalidInput(f"{self.folder} is made by the desktop app; open the desktop app once, then try again")
        rows, engine = self._rows(), packaging.read_json(self.code / "engine.json")
        only_changes = bool(changes) and self.is_installed
        row = _our_row(rows)
        if row is None:
            first = {} if self.is_installed else {"mode": "direct"}
            rows.append(row := {"id": ROW, "config": first | self._bundled_settings()})
        config = row["config"] = row.get("config") or {}
        python = config.get("python")
        is_recorded = python and python == engine.get("python")
        if is_recorded or not (only_changes or (python and shutil.which(str(python)))):
            config["python"] = packaging.interpreter()
        for name, value in changes.items():
            config[name] = value
            if value is None:
                del config[name]
        settings = _checked(config)

        self.folder.mkdir(parents=True, exist_ok=True)
        rows.fa.set_block_style()
        self._yaml.dump(rows, text := io.StringIO())
        packaging.replace_text(self._patch, text.getvalue())
        if not (only_changes and "project" in engine):
            self._add_bundle(manifest or self._new_manifest())
        return settings

    def uninstall(self) -> None:
        """The saved settings stay, for a later install. The host skips a row that names no plugin."""
        manifest = packaging.manifest_of(self.folder)
        manifest.get("dependencies", {}).pop(PACKAGE, None)
        _bundles(manifest)[:] = [name for name in _bundles(manifest) if name != PACKAGE]
        packaging.write_json(self.folder / "package.json", manifest)
        self._remove_link()
        for folder in (self.folder / _COPY, self.bundle):
            shutil.rmtree(folder, ignore_errors=True)

    def settings(self) -> PluginSettings:
        row = _our_row(self._rows())
        return _checked((row.get("config") or {}) if row else self._bundled_settings())

    def _add_bundle(self, manifest: dict[str, Any]) -> None:
        self._remove_link()
        for folder in (self.folder / _COPY, self.bundle):
            packaging.write_folder(folder, {}, packaging.interpreter())
        if not (workspace := self.folder / "pnpm-workspace.yaml").exists():
            packaging.write_json(workspace, {"packages": ["."], "nodeLinker": "hoisted", "autoInstallPeers": False})
        manifest.setdefault("dependencies", {})[PACKAGE] = f"file:{_COPY}"
        if PACKAGE not in _bundles(manifest):
            _bundles(manifest).append(PACKAGE)
        packaging.write_json(self.folder / "package.json", manifest)

    def _bundled_settings(self) -> dict[str, Any]:
        """Those that `dsh bundle --set` put in a bundle, which a row of the profile's would hide."""
        patch = self.code / "cordis.patch.yml"
        return dict(YAML(typ="safe").load(patch)[0]["insert"][0].get("config", {})) if patch.exists() else {}

    def _rows(self) -> CommentedSeq:
        try:
            rows = self._yaml.load(self._patch.read_text(encoding="utf-8-sig")) if self._patch.exists() else None
        except (YAMLError, UnicodeDecodeError) as error:
            raise InvalidInput(f"{self._patch}: not valid YAML in UTF-8 ({error})") from None
        if not isinstance(rows, CommentedSeq | None):
            raise InvalidInput(f"{self._patch}: not a list of rows")
        return CommentedSeq() if rows is None else rows

    def _new_manifest(self) -> dict[str, Any]:
        bundles = [f"@deepseek-ai/dsh-{name}" for name in _SHIPPED.get(self.name, ["base"])]
        return {"name": f"dsh-profile-{self.name}", "private": True, "dsh": {"profile": {"bundles": bundles}}}

    def _remove_link(self) -> None:
        """It is pnpm's, and what it points at is not ours. On Windows it is a junction, which `is_symlink` misses."""
        if self.bundle.parent.resolve() / PACKAGE != self.bundle.resolve():
            self.bundle.unlink()


def _bundles(manifest: dict[str, Any]) -> list[str]:
    bundles: list[str] = manifest.setdefault("dsh", {}).setdefault("profile", {}).setdefault("bundles", [])
    return bundles


def _our_row(rows: list[Any]) -> dict[str, Any] | None:
    return next(
        (row for row in reversed(rows) if isinstance(row, dict) and row.get("id") == ROW and "config" in row), None
    )


def _checked(config: Mapping[str, Any]) -> PluginSettings:
    # Only the host can work out a `!!js` value.
    return PluginSettings.of({name: value for name, value in config.items() if not isinstance(value, TaggedScalar)})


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
    if protocol.split()[-1:] != [str(engine.get("protocol", PROTOCOL)).encode()]:
        yield f"the bundle is from another version of Backscroll; {again}"
