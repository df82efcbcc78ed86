"""The pi coding agent, whose extension is in `bundle`. Its own commands install the folder as a local package."""

import os
from pathlib import Path

from backscroll.hosts.plugin import EngineHost, Json


class Pi(EngineHost):
    name, title, program = "pi", "pi", "pi"

    @property
    def home(self) -> Path:
        return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().absolute()

    def package(self) -> Json:
        return {"pi": {"extensions": ["./pi/bundle/index.js"]}}

    def register(self) -> None:
        self.run("install", str(self.folder))

    def unregister(self) -> None:
        if self.is_enabled():
            self.run("remove", str(self.folder))

    def is_enabled(self) -> bool:
        return str(self.folder) in self.run("list")
