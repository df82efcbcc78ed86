"""The real DSH host, in a home of its own, against the scripted model on loopback."""

import http.client
import json
import os
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
from deepseek_harness import DeepSeekHarness

from backscroll.formats.logs.frames import read_frames
from backscroll.hosts.dsh.profile import Profile
from tests.support.cases import MODELS
from tests.support.server import Reply

PROVIDER = "deepseek-official"

# A tool that prints any text, as a shell would, but needs no sandbox.
_ECHO_TOOL = """
ctx.get("tools").register({
  name: "show", description: "Show a file.", parameters: { type: "object", properties: { path: { type: "string" } } },
  output: { schema: { type: "string" }, render: (_, text) => [{ type: "text", text }] },
  execute: async ({ path }) => process.getBuiltinModule("node:fs").readFileSync(path, "utf8"),
});
"""


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.02)
    return result


def obedient(request):
    """A working model that makes the call which the prompt spells out, and repeats its result."""
    if request.tool_results:
        return Reply(request.tool_results[-1][:3000])
    if "CALL " in request.last_text:
        name, _, arguments = request.last_text.rpartition("CALL ")[2].partition(" ")
        return Reply(calls=[(name, json.JSONDecoder().raw_decode(arguments)[0])])
    return Reply("ok")


class Home:
    """A DSH home, and the plugin that lets a test reach into the host that runs in it."""

    profile = "sdk"

    def __init__(self, folder, server):
        self.server, self.home, self.work = server, folder / "dsh", folder / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        self.database = self.home / "backscroll" / "backscroll.db"
        self._port_file, self._patch_file = folder / "port", folder / "patch.json"
        self.env = {
            "DSH_HOME": str(self.home),
            "DSH_AGENTS_HOME": str(folder / "agents"),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_BASE_URL": server.url,
            "DEEPSEEK_API_KEY": "test-key",
        }
        server.windows.update({name: window for name, (window, _) in MODELS.items()})
        server.on_turn = obedient

    def install(self, **settings):
        with mock.patch.dict(os.environ, self.env):
            Profile(self.profile).install(settings)
        return self

    def uninstall(self):
        with mock.patch.dict(os.environ, self.env):
            Profile(self.profile).uninstall()

    def patch(self, rows=()):
        models = [{"id": id, "contextWindow": window, "maxTokens": cap} for id, (window, cap) in MODELS.items()]
        control = {"id": "control", "name": str(Path(__file__).with_name("control.mjs"))}
        rows = [
            {"id": "llm-deepseek", "config": {"baseURL": self.server.url, "models": models}},
            {"id": "session-log-deepseek", "config": {"enabled": False}},
            {"id": "session-title-llm", "disabled": True},
            {"id": "spill-local", "config": {"root": str(self.home / "spill")}},
            {"insert": [{**control, "config": {"portFile": str(self._port_file)}}]},
            *rows,
        ]
        self._port_file.unlink(missing_ok=True)
        self._patch_file.write_text(json.dumps(rows))
        return str(self._patch_file)

    def pi_ai(self, model, window, cap):
        """The row of a second provider, `other`, on the same scripted server."""
        self.server.windows[model] = window
        provider = {"api": "openai-completions", "baseURL": self.server.url, "apiKeyEnv": "DEEPSEEK_API_KEY"}
        models = [{"id": model, "contextWindow": window, "maxTokens": cap}]
        return {"id": "llm-pi-ai", "config": {"providers": {"other": {**provider, "models": models}}}}

    def inside(self, code, **args):
        """Run JavaScript in the host, with `ctx` and the arguments in scope."""
        port = wait_until(lambda: self._port_file.exists() and self._port_file.read_text())
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=90)
        try:
            connection.request("POST", "/", json.dumps({"code": code, "args": args}))
            answer = json.load(connection.getresponse())
        finally:
            connection.close()
        assert "error" not in answer, answer["error"]
        return answer.get("result")

    def unload(self, row):
        self.inside(
            "await [...ctx.loader.entries()].find((e) => e.options.id === row).update({ disabled: true })", row=row
        )

    def command(self, line, session="s"):
        code = "return (await ctx.commands.execute(ctx.agents.get(id), line, [], new AbortController().signal)).result"
        return self.inside(code, id=session, line=line)

    def status(self, session="s"):
        return self.command("/backscroll", session)["text"]

    def settle(self, session="s"):
        """The pause between a person's turns: long enough for idle work to end."""
        time.sleep(0.03)
        wait_until(lambda: "Compacting" not in (status := self.status(session)) and "queued" not in status)

    def log(self, session="s"):
        return next(self.home.glob(f"sessions/*/{session}/session.v4.jsonl*"))

    def rows(self, kind, session="s"):
        self.inside("const agent = ctx.agents.get(id); await ctx.get('sessions').flush(agent.session)", id=session)
        return [row["data"] for frame in read_frames(self.log(session)) for row in frame.rows if row["type"] == kind]

    def checkpoints(self, session="s"):
        return [row["summary"][0]["text"] for row in self.rows("compaction/summary", session)]

    def sidecar_pid(self):
        if sys.platform != "linux":
            pytest.skip("only Linux has /proc, in which the sidecar is found")
        tasks = Path(f"/proc/{self.inside('return process.pid')}/task")
        children = [pid for file in tasks.glob("*/children") for pid in file.read_text().split()]
        return next(int(pid) for pid in children if b"dsh.sidecar" in Path(f"/proc/{pid}/cmdline").read_bytes())


class Host(Home):
    """The host in its sdk profile."""

    harness = None

    def start(self, model="small", *, provider=PROVIDER, stock=None, resume=(), rows=()):
        self.stop()
        rows = [*rows, {"id": "compaction-basic", "config": stock}] if stock else rows
        self.harness = DeepSeekHarness(
            provider=provider, model=model, cwd=str(self.work), dsh_home=str(self.home), env=self.env,
            patches=(self.patch(rows),), initialize_timeout_seconds=120,
        )  # fmt: skip
        self.harness.start()
        self.inside(_ECHO_TOOL)
        for session in resume:
            self.harness.resume_session(session)
        return self

    def stop(self):
        if self.harness:
            self.harness.close()
            self.harness = None

    def kill(self):
        abruptly = signal.SIGKILL if os.name == "posix" else signal.SIGTERM
        os.kill(self.inside("return process.pid"), abruptly)
        self.stop()

    def attempt(self, prompt, session="s"):
        return self.harness.run(prompt, session_id=session)

    def say(self, prompt, session="s"):
        result = self.attempt(prompt, session)
        assert result.finish_reason == "completed", result.events[-1]
        return result.final_response

    def call(self, tool, /, session="s", **arguments):
        return self.say(f"CALL {tool} {json.dumps(arguments)}", session)

    @property
    def stderr(self):
        return "\n".join(self.harness.client._stderr_lines)
