"""Installing a host's plugin. For a host that compacts by itself, that is a hook that gives the brief afterwards, and
the MCP server. For one that lets us write its requests, it is an adapter that runs the whole engine.

The plugin is a folder in the host's home, which the host's own commands register. We edit none of its settings.
"""

import json
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from backscroll.errors import BackscrollError, InvalidInput, NotFound
from backscroll.hosts.shell import command_line

Json = dict[str, Any]

NAME = "backscroll"  # of the plugin, of its server, and of the marketplace that holds it
PLUGIN_ID = f"{NAME}@{NAME}"
BRIEF_CHARS = 10_000
COMMAND_SECONDS = 60
_HOOK_SECONDS = 15  # the hook gives up by itself well before the host would
_HOSTS = Path(__file__).parent


def default_database() -> Path:
    return platformdirs.user_data_path(NAME) / f"{NAME}.db"


def default_config() -> Path:
    return platformdirs.user_config_path(NAME) / "config.toml"


class Setup(NamedTuple):
    """What a plugin runs. Its paths are absolute, since a host passes on little of the user's environment."""

    python: str
    database: str
    config: str | None
    brief_chars: int

    def command(self, *arguments: str) -> list[str]:
        config = ["--config", self.config] if self.config else []
        # Without -P, a module in the user's project would be run in the place of ours.
        return [self.python, "-P", "-m", NAME, "--db", self.database, *config, *arguments]


class PluginHost(ABC):
    """What differs from one host to the next, and the steps that they share."""

    name: str  # as it is typed after `install`
    title: str
    program: str
    most_brief_chars: int | None = None

    @property
    @abstractmethod
    def home(self) -> Path:
        """The folder of the host's settings."""

    @property
    @abstractmethod
    def logs(self) -> Path:
        """The folder under which the host writes its logs."""

    @abstractmethod
    def files(self, setup: Setup) -> Mapping[str, Json]:
        """The files of the plugin and its marketplace, by their paths."""

    @abstractmethod
    def register(self) -> None:
        """Have the host take the folder up, or take it up anew."""

    @abstractmethod
    def unregister(self) -> None:
        """Have the host drop whatever it still has of the plugin."""

    @abstractmethod
    def is_enabled(self) -> bool:
        """Whether the host says that it loads the plugin."""

    @abstractmethod
    def caller(self, meta: Mapping[str, Any]) -> str | None:
        """In the MCP server, the session that a call with this `_meta` comes from."""

    def obstacles(self) -> Iterator[str]:
        """Yield what the user must do before the plugin works."""
        yield from ()

    def advice(self) -> Iterator[str]:
        """Yield what else the user should know after an install."""
        yield from ()

    def log_to_brief(self, event: Json) -> Path | None:
        """Take a hook's input, and name the log of the conversation if that has just been compacted."""
        return Path(event["transcript_path"]) if event["source"] == "compact" else None

    @property
    def folder(self) -> Path:
        return self.home / f"{NAME}-plugin"

    @property
    def is_installed(self) -> bool:
        return self.folder.is_dir()

    def setup(self) -> Setup | None:
        """Read what was installed, if it can be read."""
        try:
            return Setup(**json.loads((self.folder / "setup.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def prepare(self) -> None:
        """Make the folders that the plugin needs, before its files are written."""
        for folder in (self.home, self.logs):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def install(self, setup: Setup) -> None:
        was_installed = self.is_installed
        self.prepare()
        for name, content in {**self.files(setup), "setup.json": setup._asdict()}.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(content, indent=2))
        try:
            self.register()
        except BackscrollError:
            if not was_installed:
                shutil.rmtree(self.folder)
            raise

    def uninstall(self) -> None:
        if shutil.which(self.program):  # the user may have removed the host first
            self.unregister()
        shutil.rmtree(self.folder)

    def faults(self) -> Iterator[str]:
        """Yield each reason why the installed plugin would not work."""
        again, setup = f"run `backscroll install {self.name}` again", self.setup()
        if setup is None or not all((self.folder / name).is_file() for name in self.files(setup)):
            yield f"{self.folder} is incomplete: {again}"
            return
        for path in filter(None, (setup.python, setup.database, setup.config)):
            if not Path(path).exists():
                yield f"{path} is gone: {again}"
        try:
            if self.is_enabled():
                yield from self.obstacles()
            else:
                yield f"{self.title} does not load the plugin: {again}"
        except BackscrollError as error:
            yield str(error)

    def find_program(self) -> str:
        if path := shutil.which(self.program):
            return path
        raise NotFound(f"{self.title}'s command, `{self.program}`, is not on the PATH")

    def run(self, *arguments: str, cwd: Path | None = None) -> str:
        """Run one of the host's own commands, by default away from any project's settings, and return its output."""
        command, cwd = [self.find_program(), *arguments], cwd or self.folder
        try:
            done = subprocess.run(command, input=b"", capture_output=True, cwd=cwd, timeout=COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            raise BackscrollError(f"`{command_line(command)}` did not end in {COMMAND_SECONDS} seconds") from None
        if done.returncode:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise InvalidInput(f"`{command_line(command)}` failed: {said}")
        return done.stdout.decode(errors="replace")

    def manifest(self) -> Json:
        description = "Gives a brief after each compaction, and recalls exact text from any session."
        return {"name": NAME, "version": metadata.version(NAME), "description": description}

    def hook(self, setup: Setup, *, in_shell: bool) -> Json:
        words = setup.command("hook", self.name, "--chars", str(setup.brief_chars))
        command = {"command": command_line(words)} if in_shell else {"command": words[0], "args": words[1:]}
        return {"type": "command", **command, "timeout": _HOOK_SECONDS}

    def server(self, setup: Setup) -> Json:
        program, *arguments = setup.command("mcp", "--host", self.name, "--watch", str(self.logs))
        return {"command": program, "args": arguments}


class EngineHost(PluginHost):
    """A host whose compaction engine we are. Its adapter's JavaScript is in `hosts/NAME/bundle`."""

    @abstractmethod
    def package(self) -> Json:
        """The host's own fields of package.json."""

    @property
    def logs(self) -> Path:
        """Nothing is watched, since the adapter names each session's log."""
        return self.home

    def caller(self, meta: Mapping[str, Any]) -> str | None:
        return None

    def manifest(self) -> Json:
        description = "Folds old history into summaries, and recalls any exact text."
        return {**super().manifest(), "description": description, "type": "module", "private": True}

    def files(self, setup: Setup) -> Mapping[str, Json]:
        return {"package.json": {**self.manifest(), **self.package()}}

    def prepare(self) -> None:
        """Copy the code in the layout that it has here, so that its imports hold and no older file stays."""
        super().prepare()
        for part in self._code:
            shutil.rmtree(self.folder / part, ignore_errors=True)
            shutil.copytree(_HOSTS / part, self.folder / part)

    def faults(self) -> Iterator[str]:
        def is_copied(file: Path) -> bool:
            copy = self.folder / file.relative_to(_HOSTS)
            return copy.is_file() and copy.read_bytes() == file.read_bytes()

        if not all(is_copied(file) for part in self._code for file in (_HOSTS / part).rglob("*") if file.is_file()):
            yield f"{self.folder} is not this version's adapter: run `backscroll install {self.name}` again"
        yield from super().faults()

    @property
    def _code(self) -> tuple[str, str]:
        return "js", f"{self.name}/bundle"
