"""The plugin for Codex, which runs a hook only once the user has trusted it."""

import json
import os
import subprocess
import threading
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from backscroll.errors import BackscrollError
from backscroll.hosts.plugin import COMMAND_SECONDS, NAME, PLUGIN_ID, Json, PluginHost, Setup


class Codex(PluginHost):
    name, title, program = "codex", "Codex", "codex"

    @property
    def home(self) -> Path:
        return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()

    @property
    def logs(self) -> Path:
        return self.home / "sessions"

    def files(self, setup: Setup) -> Mapping[str, Json]:
        plugins = [{"name": NAME, "source": {"source": "local", "path": "./plugin"}}]
        # The brief keeps to its own limit, and Codex's would cut out the middle of it.
        hook = self.hook(setup, in_shell=True) | {"additionalContextLimit": 0}
        # Codex hands a server only the variables that it names, and these say where our settings and models are.
        server = self.server(setup) | {"env_vars": ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME"]}
        return {
            ".agents/plugins/marketplace.json": {"name": NAME, "plugins": plugins},
            "plugin/.codex-plugin/plugin.json": self.manifest(),
            "plugin/hooks/hooks.json": {"hooks": {"SessionStart": [{"matcher": "compact", "hooks": [hook]}]}},
            "plugin/.mcp.json": {"mcpServers": {NAME: server}},
        }

    def register(self) -> None:
        self.run("plugin", "marketplace", "add", str(self.folder))
        self.run("plugin", "add", PLUGIN_ID)

    def unregister(self) -> None:
        self.run("plugin", "remove", PLUGIN_ID)
        if NAME in self._settings().get("marketplaces", {}):
            self.run("plugin", "marketplace", "remove", NAME)

    def is_enabled(self) -> bool:
        plugins = json.loads(self.run("plugin", "list", "--json"))["installed"]
        return any(plugin["pluginId"] == PLUGIN_ID and plugin["enabled"] for plugin in plugins)

    def obstacles(self) -> Iterator[str]:
        if not any(hook["enabled"] and hook["trustStatus"] == "trusted" for hook in self._hooks()):
            yield "open /hooks in Codex and trust Backscroll's hook; until then there is no brief"
        if NAME in self._settings().get("mcp_servers", {}):
            yield f"run `codex mcp remove {NAME}`; a server of that name in config.toml hides the plugin's"

    def caller(self, meta: Mapping[str, Any]) -> str | None:
        return meta.get("threadId")

    def _settings(self) -> Json:
        path = self.home / "config.toml"
        return tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    def _hooks(self) -> list[Json]:
        """Ask Codex about the plugin's hooks. Trust is a hash of its own making, so only it can tell."""
        requests = [
            {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": NAME, "version": "1"}}},
            {"id": 1, "method": "hooks/list", "params": {"cwds": [str(self.folder)]}},
        ]
        command, pipe = [self.find_program(), "app-server"], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=self.folder) as server:
            assert server.stdin and server.stdout
            (timer := threading.Timer(COMMAND_SECONDS, server.terminate)).start()
            try:
                server.stdin.write("".join(f"{json.dumps(request)}\n" for request in requests).encode())
                server.stdin.flush()  # it stays open, or the server would end before it answers
                answer: Json = next((line for line in map(json.loads, server.stdout) if line.get("id") == 1), {})
            finally:
                timer.cancel()
                server.terminate()
        if "result" not in answer:
            raise BackscrollError("Codex did not list its hooks; it may need an upgrade")
        return [hook for hook in answer["result"]["data"][0]["hooks"] if hook["key"].startswith(f"{PLUGIN_ID}:")]
