"""What the drivers of pi and OpenCode share. In both, Backscroll is the compaction engine."""

import json
from typing import NamedTuple

from tests.support.agents import Agent
from tests.support.cases import FACT, MODELS, RULE
from tests.support.host import obedient, wait_until
from tests.support.server import Reply
from tests.support.talk import prose

PROVIDER = "scripted"


class Turn(NamedTuple):
    finish_reason: str  # "completed", or what went wrong
    text: str


def is_ours(request):
    return "You condense transcripts" in request.system


class EngineAgent(Agent):
    """A subclass adds `start`, `stop`, `attempt`, `command`, `fork`, `notices`, `statuses` and `is_stock_summary`."""

    def __init__(self, folder, server):
        super().__init__(folder, server)
        server.windows.update({name: window for name, (window, _) in MODELS.items()})
        server.on_turn, self.on_turn = self._answer, obedient

    def _answer(self, request):
        request.is_summary = self.is_stock_summary(request)
        return (self.server.on_summary if request.is_summary else self.on_turn)(request)

    def install(self, **settings):
        self.configure(**settings)
        done = self.backscroll("install", self.name)
        assert done.returncode == 0, done.stderr
        return self

    def configure(self, **settings):
        (config := self.home / ".config" / "backscroll" / "config.toml").parent.mkdir(parents=True, exist_ok=True)
        lines = [f"[{self.name}]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items())]
        config.write_text("\n".join(lines))

    def say(self, prompt):
        turn = self.attempt(prompt)
        assert turn.finish_reason == "completed", (turn, self.notices)
        return turn.text

    def call(self, tool, /, **arguments):
        return self.say(f"CALL {tool} {json.dumps(arguments)}")

    def settle(self):
        wait_until(lambda: "Compacting" not in self.command("status") and not self.server.in_flight)

    def talk(self, turns, words=1500):
        for turn in turns:
            self.say(f"Turn {turn}. {prose(turn, words)}")
        self.settle()

    def long_session(self, **start):
        """A rule, a fact that only a tool's result holds, and then more than the small model's window."""
        self.start(**start).say(RULE)
        (self.project / "vault.txt").write_text(FACT)
        self.on_turn, on_turn = self.reading(["vault.txt"]), self.on_turn
        self.say("Look at the file.")
        self.on_turn = on_turn
        self.talk(range(14))
        self.say("Go on.")
        return self

    def reading(self, names):
        """A working model that reads these files, one in each step."""
        calls = iter([Reply(calls=[("read", {self.path_field: str(self.project / name)})]) for name in names])
        return lambda request: next(calls, Reply("Done."))

    @property
    def turns(self):
        """The requests of the working model."""
        return [request for request in self.server.requests if request.body.get("tools")]

    @property
    def sent(self):
        return self.turns[-1].text
