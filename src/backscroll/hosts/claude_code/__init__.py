"""The plugin for Claude Code.

A call to an MCP server does not name its session, and the id in the server's environment goes stale at `/clear` or
`/resume`. So the hook notes each session that starts under the id of the host's process, which is the server's parent.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from backscroll.hosts.plugin import NAME, PLUGIN_ID, Json, PluginHost, Setup

_NOTE_SECONDS = 30 * 86_400


class ClaudeCode(PluginHost):
    name, title, program = "claude-code", "Claude Code", "claude"
    most_brief_chars = 10_000  # with one more, the host passes on only the first 2,000

    @property
    def home(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()

    @property
    def logs(self) -> Path:
        return self.home / "projects"

    def files(self, setup: Setup) -> Mapping[str, Json]:
        plugins = [{"name": NAME, "source": "./plugin"}]
        hook = self.hook(setup, in_shell=False)  # on Windows, the shell may be Git Bash or PowerShell
        return {
            ".claude-plugin/marketplace.json": {"name": NAME, "owner": {"name": "Backscroll"}, "plugins": plugins},
            "plugin/.claude-plugin/plugin.json": self.manifest(),
            "plugin/hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}},
            "plugin/.mcp.json": {"mcpServers": {NAME: self.server(setup)}},
        }

    def register(self) -> None:
        self.run("plugin", "install", NAME, "--marketplace", str(self.folder))
        if not self.is_enabled():
            self.run("plugin", "enable", PLUGIN_ID)

    def unregister(self) -> None:
        if any(market["name"] == NAME for market in json.loads(self.run("plugin", "marketplace", "list", "--json"))):
            self.run("plugin", "marketplace", "remove", NAME)  # which uninstalls its plugin too

    def is_enabled(self) -> bool:
        plugins = json.loads(self.run("plugin", "list", "--json"))
        return any(plugin["id"] == PLUGIN_ID and plugin["enabled"] for plugin in plugins)

    def advice(self) -> Iterator[str]:
        yield f"The tools only read. To use them unasked, allow mcp__plugin_{NAME}_{NAME} in /permissions."

    def log_to_brief(self, event: Json) -> Path | None:
        log = super().log_to_brief(event)
        if agent := event.get("agent_id"):  # a subagent's event bears its parent's id and log
            return log and log.with_suffix("") / "subagents" / f"agent-{agent}.jsonl"
        with suppress(OSError, KeyError):  # the brief matters more than the note
            self._note_session(os.environ["CLAUDE_PID"], event["session_id"])
        return log

    def caller(self, meta: Mapping[str, Any]) -> str | None:
        try:
            return (self._notes / str(os.getppid())).read_text()
        except OSError:
            return os.environ.get("CLAUDE_CODE_SESSION_ID")

    @property
    def _notes(self) -> Path:
        return self.folder / "sessions"

    def _note_session(self, process: str, session: str) -> None:
        self._notes.mkdir(exist_ok=True)
        (self._notes / process).write_text(session)
        for note in self._notes.iterdir():
            if note.stat().st_mtime < time.time() - _NOTE_SECONDS:
                note.unlink()
