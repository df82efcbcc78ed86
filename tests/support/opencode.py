"""The real OpenCode in a home of its own, served on loopback, against the scripted model."""

import json
import os
import platform
import queue
import re
import select
import signal
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress

from tests.support.cases import MODELS
from tests.support.engine_agent import EngineAgent, Turn

VERSION = "1.19.5"
# The program's own package: `opencode-ai` only links to it, by a script that npm no longer runs.
PACKAGE = f"opencode-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
_SWITCHES = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE", "CLAUDE_CODE")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class OpenCode(EngineAgent):
    name, package, program_name = "opencode", f"{PACKAGE}@{VERSION}", "opencode"
    path_field, own_installer = "filePath", ("plugin", "--global")

    def __init__(self, folder, server):
        super().__init__(folder, server)
        self.program = self.program.parents[1] / PACKAGE / "bin" / "opencode"
        (link := folder / "bin" / "opencode").unlink()
        link.symlink_to(self.program)
        self.env |= {f"OPENCODE_DISABLE_{switch}": "1" for switch in _SWITCHES}
        self.log = self.home / ".local/share/opencode/opencode.db"
        self.settings = self.home / ".config/opencode/opencode.json"
        # With these in place, the host does not go to npm at its start.
        (self.settings.parent / "node_modules").mkdir(parents=True)
        needs = {"dependencies": {"@opencode-ai/plugin": VERSION}}
        self.settings.with_name("package.json").write_text(json.dumps(needs))
        self.settings.with_name("package-lock.json").write_text(json.dumps({"packages": {"": needs}}))
        models = {name: {"limit": {"context": window, "output": cap}} for name, (window, cap) in MODELS.items()}
        options = {"baseURL": server.url, "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/anthropic", "options": options, "models": models}
        settings = {"provider": {"scripted": provider}, "enabled_providers": ["scripted"], "model": "scripted/small"}
        self.settings.write_text(json.dumps(settings | {"snapshot": False, "permission": "allow"}, indent=2))
        self.session = self._process = None

    @contextmanager
    def terminal(self):
        """The host's own screen. It gives a function that types keys, and waits for some text to be drawn."""
        import pty

        ours, its = pty.openpty()

        def press(keys, until):
            os.write(ours, keys.encode())
            drawn, deadline = b"", time.monotonic() + 90
            while until.encode() not in drawn:
                assert select.select([ours], [], [], max(0, deadline - time.monotonic()))[0], drawn[-2000:]
                drawn += os.read(ours, 65536)

        streams = {"stdin": its, "stdout": its, "stderr": its, "start_new_session": True}
        with subprocess.Popen([self.program], env=self.env | {"TERM": "xterm"}, cwd=self.project, **streams) as process:
            try:
                yield press
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                os.close(ours)
                os.close(its)

    def is_stock_summary(self, request):
        return not request.body.get("tools") and "the one word OK" not in request.text

    def start(self, model="small", *, stock=None, resume=()):
        """Start the host anew. It goes on with the session, if there is one."""
        self.stop()
        self.model = {"providerID": "scripted", "modelID": model}
        command = [self.program, "serve", "--hostname", "127.0.0.1", "--port", "0"]
        self._process = subprocess.Popen(
            command, env=self.env, cwd=self.project, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        self.url = next(found[0] for line in self._process.stdout if (found := re.search(r"http://[\d.:]+", line)))
        self.notices, self.statuses, self._answers = [], [], queue.Queue()
        threading.Thread(target=self._listen, args=[_direct.open(f"{self.url}/event")], daemon=True).start()
        self.session = self.session or self.new_session()
        return self

    def stop(self):
        if self._process:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self._process = None

    def _listen(self, stream):
        with suppress(Exception), stream:  # it ends when the host is killed
            for event in (json.loads(line[5:]) for line in stream if line.startswith(b"data:")):
                if event["type"] == "tui.toast.show":
                    self.notices.append(event["properties"]["message"])
                elif event["type"] == "tui.command.execute":
                    note = json.loads(event["properties"]["command"].partition(" ")[2])
                    if "status" in note:
                        self.statuses.append(note["status"])
                    elif "answer" in note and "id" in note:
                        self._answers.put(note["answer"])

    def ask(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"content-type": "application/json"}, method=method)
        with _direct.open(request, timeout=180) as response:
            return json.load(response)

    def post(self, action, **body):
        return self.ask("POST", f"/session/{self.session}/{action}", body)

    def new_session(self):
        return self.ask("POST", "/session", {"title": "The shop"})["id"]

    def messages(self):
        return self.ask("GET", f"/session/{self.session}/message")

    def attempt(self, prompt):
        reply = self.post("message", model=self.model, parts=[{"type": "text", "text": prompt}])
        info, text = reply["info"], "".join(part["text"] for part in reply["parts"] if part["type"] == "text")
        is_answered = info.get("finish") == "stop" and not info.get("error") and not info.get("summary")
        return Turn("completed" if is_answered else str(info.get("error")), text)

    def command(self, words):
        """Send what the terminal's half does for /backscroll, and return the answer."""
        note = {"session": self.session, "id": str(uuid.uuid4()), "command": words}
        event = {"type": "tui.command.execute", "properties": {"command": f"backscroll {json.dumps(note)}"}}
        self.ask("POST", "/tui/publish", event)
        return self._answers.get(timeout=60)

    def compact(self):
        assert self.post("summarize", **self.model)

    def fork(self):
        self.session = self.post("fork")["id"]
