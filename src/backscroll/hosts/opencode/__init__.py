"""OpenCode. Its own command adds the plugin to its settings, but it has none that takes one out."""

import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from backscroll.errors import BackscrollError
from backscroll.formats.logs.opencode import sessions_in
from backscroll.hosts.opencode.handover import compaction_for
from backscroll.hosts.plugin import EngineHost, Json

logger = logging.getLogger("backscroll")

_NOT_HANDED_OVER = (
    "warning: OpenCode cannot run in %r, so session %r did not get its checkpoint. If that session is too long for "
    "OpenCode, mend the project's settings, and then install and uninstall once more."
)
_HALVES = ("opencode", "tui")  # each has a file of settings by this name


class OpenCode(EngineHost):
    name, title, program = "opencode", "OpenCode", "opencode"

    @property
    def home(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")

    @property
    def log(self) -> Path:
        data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "opencode")
        return data / (os.environ.get("OPENCODE_DB") or "opencode.db")

    def package(self) -> Json:
        return {"exports": {f"./{half}": f"./opencode/bundle/{half}.js" for half in ("server", "tui")}}

    def register(self) -> None:
        self.run("plugin", str(self.folder), "--global", "--pure")

    def unregister(self) -> None:
        self._hand_over()
        for path in (path for half in _HALVES for path in self._settings_naming_us(half)):
            entry = re.escape(self._entry)
            # It goes with one comma. Line ends stay, since one may close a comment.
            with_comma = rb"%s\s*,|,(\s*)%s(?!\s*,)|%s" % (entry, entry, entry)
            path.write_bytes(re.sub(with_comma, rb"\1", path.read_bytes()))

    def is_enabled(self) -> bool:
        return all(any(self._settings_naming_us(half)) for half in _HALVES)

    @property
    def _entry(self) -> bytes:
        return json.dumps(str(self.folder), ensure_ascii=False).encode()

    def _settings_naming_us(self, half: str) -> Iterator[Path]:
        paths = (self.home / f"{half}.{suffix}" for suffix in ("json", "jsonc"))
        return (path for path in paths if path.is_file() and self._entry in path.read_bytes())

    def _hand_over(self) -> None:
        """Have the host record each session's checkpoint, since it cannot summarise a log that is past its window."""
        for session in sessions_in(self.log) if self.log.exists() else ():
            # The host moves an imported session to the folder in which the command runs.
            if (project := Path(session.labels.project)).is_dir() and (rows := compaction_for(self.log, session)):
                (file := self.folder / "handover.json").write_text(json.dumps(rows))
                try:
                    self.run("import", str(file), "--pure", cwd=project)
                except BackscrollError:
                    logger.warning(_NOT_HANDED_OVER, str(project), session.id)
