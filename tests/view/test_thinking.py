"""Signed thinking is sent exactly while the request before it is the one that it was signed under."""

import httpx2
import pytest

import backscroll
from tests.support.checker import NEW_TURN
from tests.support.server import Reply
from tests.support.talk import assistant, prose, user
from tests.support.turns import Turns
from tests.support.wire.thinking import blocks_of

PATHS = {"anthropic": "/v1/messages", "openai-chat": "/chat/completions"}


class Loop:
    """An agent whose model thinks before each call."""

    def __init__(self, db, server, model, format):
        self.server, self.format, self.summariser = server, format, model
        self.beside, self.options, self.history = {"tools": [{"name": "run"}]}, {}, []
        server.on_turn = lambda request: Reply(reasoning=prose(len(self.history), 20), calls=[("run", {})])
        self.open(db)
        self.add(user("Go."))

    def open(self, db, **options):
        self.session = db.session(
            "s",
            format=self.format,
            context_window=4000,
            summary_model=self.summariser,
            **{"clearing": "off", **options},
        )

    def add(self, *messages):
        self.history += messages
        self.session.extend(messages)

    def view(self):
        return self.session.context(**self.beside)

    def ask(self):
        body = {"model": "claude", "messages": self.view(), **self.beside, **self.options}
        response = httpx2.post(self.server.url + PATHS[self.format], json=body, trust_env=False)
        assert response.is_success, response.text
        reply = response.json()
        return assistant(reply["content"]) if self.format == "anthropic" else reply["choices"][0]["message"]

    def step(self, times=1, words=20):
        for _ in range(times):
            self.answer(self.ask(), words)

    def answer(self, reply, words=20):
        id = (reply.get("tool_calls") or reply["content"])[-1]["id"]
        self.add(reply, *Turns(self.format, 0).results([id], lambda: prose(id, words)))

    def thoughts(self):
        return [block for message in self.view() for block in blocks_of(message)]


@pytest.fixture(params=PATHS)
def loop(request, db, server, model):
    return Loop(db, server, model, request.param)


CHANGES = {
    "compaction": lambda loop: loop.session.compact(),
    "pin": lambda loop: loop.session.pin(text="Keep the ledger."),
    "tools": lambda loop: loop.beside.update(tools=[{"name": "walk"}]),
    "system": lambda loop: loop.beside.update(system="Be brief."),
}


def test_history_that_fits_comes_back_unchanged(loop):
    loop.step(3)
    assert loop.view() == loop.history


@pytest.mark.parametrize("change", CHANGES)
def test_change_drops_older_thinking_and_keeps_newer_across_a_restart(loop, change, location):
    loop.step(6, words=150)
    CHANGES[change](loop)
    assert loop.thoughts() == []
    loop.step()
    before = loop.view()
    loop.answer(loop.ask())
    with backscroll.connect(location) as db:
        loop.open(db)
        assert loop.view()[: len(before)] == before
        assert loop.thoughts() == [block for message in loop.history[-4:] for block in blocks_of(message)]
        assert loop.session.sync(loop.view()) == loop.session.sync(loop.history) == []
        assert loop.session.messages() == loop.history
        loop.step()


def test_reply_to_a_request_from_before_a_compaction_is_stale(loop):
    loop.step(6, words=150)
    reply = loop.ask()
    loop.session.compact()
    loop.answer(reply)
    assert loop.thoughts() == []


def test_thinking_before_a_fold_stays_and_thinking_after_it_goes_when_it_unfolds(loop):
    loop.step()
    loop.step(words=9000)
    assert len(loop.thoughts()) == 2
    loop.step(3)
    assert loop.session.sync(loop.view()) == []


def test_thinking_returns_when_a_change_is_undone(loop):
    loop.step(2)
    id = loop.session.pin(text="Keep the ledger.")
    assert loop.thoughts() == []
    loop.session.unpin(id)
    assert loop.view() == loop.history


def test_imported_history_keeps_its_thinking_up_to_the_first_repair(loop, db):
    loop.step(2)
    copy = db.session("copy", format=loop.format, context_window=4000)
    copy.extend([*loop.history[:2], user("Stop."), *loop.history[3:]])
    assert [block for message in copy.context() for block in blocks_of(message)] == blocks_of(loop.history[1])


def test_moving_a_cache_breakpoint_changes_nothing(loop):
    loop.step(2)
    marked = [user([{"type": "text", "text": "Go.", "cache_control": {"type": "ephemeral"}}]), *loop.history[1:]]
    loop.session.sync(marked)
    assert len(loop.thoughts()) == 2


@pytest.mark.parametrize("is_interleaved", [True, False])
def test_older_model_is_never_sent_a_tool_loop_that_opens_without_thinking(loop, is_interleaved):
    def work(request):
        thinks = is_interleaved or not request.tool_results
        return Reply(reasoning="hm" * thinks, calls=[("run", {})])

    loop.options, loop.server.on_turn = {"thinking": {"type": "enabled", "budget_tokens": 1024}}, work
    loop.step(16, words=200)
    assert loop.server.summaries
    assert loop.view().count(NEW_TURN) == 1


def test_another_familys_thinking_is_always_sent(loop, db):
    loop.open(db, model="deepseek/deepseek-v4")
    loop.step(2)
    loop.session.pin(text="Keep the ledger.")
    assert len(loop.thoughts()) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "redacted_thinking", "data": "c2ln"}]},
        {"content": None, "reasoning_details": [{"format": "anthropic-claude-v1", "signature": "c2ln"}]},
    ],
)
def test_message_of_nothing_but_stale_thinking_is_not_left_empty(db, fields):
    session = db.session("s", context_window=4000)
    session.extend([user("Go."), {"role": "assistant", **fields}, user("Well?")])
    session.pin(text="Keep the ledger.")
    assert session.context()[-2] == assistant("[Reasoning not shown.]")
    assert session.sync(session.context()) == []
