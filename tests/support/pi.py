"""The real pi, on a Node of its own and in a home of its own, against the scripted model on loopback."""

import json
from contextlib import ExitStack
from pathlib import Path

from tests.support.agents import from_npm
from tests.support.cases import MODELS
from tests.support.engine_agent import PROVIDER, EngineAgent, Turn


class Pi(EngineAgent):
    name, package, program_name = "pi", "@earendil-works/pi-coding-agent@1.11.0", "pi"
    path_field, own_installer = "path", ("install",)

    def __init__(self, folder, server):
        super().__init__(folder, server)
        (node := folder / "bin" / "node").unlink()
        node.symlink_to(from_npm("node@22.19.0", "node"))
        self.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        self.settings = self.home / ".pi" / "agent" / "settings.json"
        self.settings.parent.mkdir(parents=True)
        self.settings.write_text(json.dumps({"retry": {"baseDelayMs": 1}}))
        models = [{"id": id, "contextWindow": window, "maxTokens": cap} for id, (window, cap) in MODELS.items()]
        provider = {"baseUrl": server.url, "api": "anthropic-messages", "apiKey": "dummy", "models": models}
        self.settings.with_name("models.json").write_text(json.dumps({"providers": {PROVIDER: provider}}))
        self.events, self._open = [], ExitStack()

    def is_stock_summary(self, request):
        return "context summarization assistant" in request.system

    def start(self, model="small", *, stock=None, resume=(), arguments=()):
        """`stock` is pi's own compaction settings. With anything in `resume`, the last session goes on."""
        self.stop()
        if stock:
            self.settings.write_text(json.dumps(json.loads(self.settings.read_text()) | {"compaction": stock}))
        options = ["--mode", "rpc", "--provider", PROVIDER, "--model", model, *(["--continue"] if resume else [])]
        self._open.enter_context(self._running(*options, *arguments))
        self.ask("get_state")
        return self

    def stop(self):
        self._open.close()
        assert [event for event in self.events if event["type"] == "extension_error"] == []

    def _until(self, message, is_end):
        return self._exchange(message, lambda line: self.events.append(line) or is_end(line))

    def ask(self, command, **fields):
        return self._until({"type": command, **fields}, lambda line: line["type"] == "response")

    def attempt(self, prompt):
        def is_end(line):
            assert line.get("success", True) or line["type"] != "response", line
            return line["type"] == "agent_settled"

        first = len(self.events)
        self._until({"type": "prompt", "message": prompt}, is_end)
        last = [event["message"] for event in self.events[first:] if event["type"] == "turn_end"][-1]
        text = "".join(block.get("text", "") for block in last["content"])
        if self.turns[-1].max_tokens == 1:  # pi's way with a full window; a real model could say nothing in it
            return Turn("no room for a reply", text)
        return Turn("completed" if last["stopReason"] == "stop" else last.get("errorMessage", last["stopReason"]), text)

    def command(self, words):
        """Run /backscroll, and return what it showed."""
        first = len(self.notices)
        self.ask("prompt", message=f"/backscroll {words}")
        return "\n".join(self.notices[first:])

    def compact(self):
        assert self.ask("compact")["success"]

    def fork(self):
        assert self.ask("clone")["success"]

    @property
    def notices(self):
        return [event["message"] for event in self.events if event.get("method") == "notify"]

    @property
    def statuses(self):
        return [event.get("statusText") or "" for event in self.events if event.get("method") == "setStatus"]

    def rows(self, kind):
        log = Path(self.ask("get_state")["data"]["sessionFile"])
        return [row for row in map(json.loads, log.read_bytes().splitlines()) if row["type"] == kind]
