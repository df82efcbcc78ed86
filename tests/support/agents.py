"""The real Claude Code and Codex, each in a home of its own, against the scripted model on loopback."""

import json
import os
import queue
import shutil
import signal
import site
import subprocess
import threading
import venv
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

import backscroll
from tests.support.server import Reply

CACHE = Path(__file__).resolve().parents[2] / ".agents_cache"
SUMMARY = "<summary>Some work was done.</summary>"


def from_npm(package, program):
    """The program of a package at a pinned version, installed once into the tests' own folder."""
    if not shutil.which("npm") and not os.environ.get("CI"):
        pytest.skip(f"npm is needed to install {package}")
    (folder := CACHE / package.replace("/", "-")).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            subprocess.run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", package], check=True)
            (folder / "installed").touch()
    return folder / "node_modules" / ".bin" / program


class Agent:
    """A user's machine: a home, a project, a Python that has this checkout, and one agent."""

    name: str
    package: str
    program_name: str

    def __init__(self, folder, server):
        if os.name != "posix":
            pytest.skip("only POSIX has the links and process groups that keep an agent apart")
        self.program, self.server = from_npm(self.package, self.program_name), server
        self.home, self.project, tools = folder / "a home", folder / "shop", folder / "bin"
        for made in (self.home, self.project, tools):
            made.mkdir()
        # Nothing else is on the PATH, so that no agent of the machine's can be found.
        for tool in ("node", "sh", "bash", "git"):
            (tools / tool).symlink_to(shutil.which(tool))
        (tools / self.program_name).symlink_to(self.program)
        venv.create(python := self.home / "python", symlinks=True)
        paths = [str(Path(backscroll.__file__).parents[1]), *site.getsitepackages()]
        (next(python.glob("lib/*/site-packages")) / "checkout.pth").write_text("\n".join(paths))
        self.python = python / "bin" / "python"
        # The scripted server refuses to be a proxy, so nothing can leave the machine.
        proxies = {"HTTPS_PROXY": server.url, "HTTP_PROXY": server.url, "NO_PROXY": "127.0.0.1"}
        self.env = {"HOME": str(self.home), "PATH": str(tools), **proxies}
        server.window, server.on_turn = 1_000_000, self._obey

    def backscroll(self, *arguments):
        command = [self.python, "-Pm", "backscroll", *arguments]
        return subprocess.run(command, env=self.env, cwd=self.project, capture_output=True, text=True, timeout=120)

    @contextmanager
    def _running(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen([self.program, *arguments], env=self.env, cwd=self.project, **pipes) as process:
            self._process, self._lines = process, queue.Queue()
            threading.Thread(target=lambda: [*map(self._lines.put, process.stdout)], daemon=True).start()
            try:
                yield
            finally:
                process.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _exchange(self, message, is_end):
        print(json.dumps(message), file=self._process.stdin, flush=True)
        while not is_end(answer := json.loads(self._lines.get(timeout=60))):
            pass
        return answer

    def call(self, tool, **arguments):
        """Have the model call one of our tools, and return what it is given."""
        self._next_call = tool, arguments
        self.say("Look it up.")
        return self.server.requests[-1].tool_results[-1]

    def fill_window(self):
        """Have the model call a tool and report a full window, so that the host compacts inside the turn."""
        self._next_usage = self.full_window
        self._next_call = "lcm_sessions", {}

    _next_call = _next_usage = None

    def _obey(self, request):
        if not (self._next_call and request.body.get("tools")):
            return Reply(SUMMARY)
        (tool, arguments), usage = self._next_call, self._next_usage
        self._next_call = self._next_usage = None
        return Reply(reasoning="I look.", calls=[(self.tool_prefix + tool, arguments)], input_tokens=usage)


class ClaudeCode(Agent):
    name, package, program_name = "claude-code", "@anthropic-ai/claude-code@2.1.358", "claude"
    tool_prefix, full_window = "mcp__plugin_backscroll_backscroll__", 90_000
    own_setting = "claude-sonnet-4-5"

    def __init__(self, folder, server):
        super().__init__(folder, server)
        self.env |= {
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000",
        }
        self.settings = self.home / ".claude" / "settings.json"
        self.settings.parent.mkdir()
        self.settings.write_text(json.dumps({"model": self.own_setting}))

    @contextmanager
    def talking(self):
        streams = ("--input-format", "stream-json", "--output-format", "stream-json")
        with self._running("-p", "--verbose", *streams, "--allowedTools", self.tool_prefix.rstrip("_")):
            yield

    def say(self, text):
        message = {"type": "user", "message": {"role": "user", "content": text}}
        result = self._exchange(message, lambda line: line["type"] == "result")
        assert not result["is_error"], result
        self.session = result["session_id"]

    def start_again(self):
        self.say("/clear")


class Codex(Agent):
    name, package, program_name = "codex", "@openai/codex@0.177.3", "codex"
    tool_prefix, full_window = "mcp__backscroll.", 95_000
    own_setting = "# My own model."

    def __init__(self, folder, server):
        super().__init__(folder, server)
        self.env |= {"CODEX_HOME": str(self.home / "codex"), "SCRIPTED_KEY": "dummy"}
        self.settings, self._ids = self.home / "codex" / "config.toml", count()
        self.settings.parent.mkdir()
        self.settings.write_text(f"""{self.own_setting}
model = "scripted"
model_provider = "scripted"
model_context_window = 100000
mcp_optional_startup_grace_ms = 10000
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ apps = false, remote_plugin = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{server.url}"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
""")

    def _ask(self, method, **params):
        id = next(self._ids)
        answer = self._exchange({"id": id, "method": method, "params": params}, lambda line: line.get("id") == id)
        assert "result" in answer, answer
        return answer["result"]

    @contextmanager
    def talking(self):
        """Trust the hooks, as the user is told to, and start a thread."""
        with self._running("app-server"):
            self._ask("initialize", clientInfo={"name": "tests", "version": "1"})
            hooks = self._ask("hooks/list", cwds=[str(self.project)])["data"][0]["hooks"]
            trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}
            edit = {"keyPath": "hooks.state", "value": trust, "mergeStrategy": "upsert"}
            self._ask("config/batchWrite", edits=[edit], reloadUserConfig=True)
            self.start_again()
            yield

    def say(self, text):
        params = {"threadId": self.session, "input": [{"type": "text", "text": text}]}
        message = {"id": next(self._ids), "method": "turn/start", "params": params}
        end = self._exchange(message, lambda line: line.get("method") == "turn/completed")
        assert end["params"]["turn"]["status"] == "completed", end

    def start_again(self):
        self.session = self._ask("thread/start", cwd=str(self.project))["thread"]["id"]
