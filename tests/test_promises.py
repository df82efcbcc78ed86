"""Promises 1 to 5, over random sessions and random model faults."""

import json
import random

import pytest

import backscroll
from backscroll import Failure, ModelError, ModelReply
from backscroll.engine import backoff
from tests.support.talk import assert_covered, assistant, chinese, prose, tokens_of, user
from tests.support.wire import WIRES

FORMATS = {"openai-chat": "/chat/completions", "openai-responses": "/responses", "anthropic": "/messages"}
BAD = "NEVERCOMMITTED"


class FaultyModel:
    name, context_window = "faulty", 4000

    def __init__(self, rng):
        self.rng = rng

    async def complete(self, request):
        roll = self.rng.random()
        if roll < 0.08:
            raise ModelError(self.rng.choice([Failure.TRANSPORT, Failure.OVERFLOW, Failure.AUTH]), "scripted")
        if roll < 0.2:
            return self.rng.choice(
                [
                    ModelReply(text=""),
                    ModelReply(text=f"{BAD} and th", truncated=True),
                    ModelReply(text=f"<think>{BAD}"),
                    ModelReply(text=f"{BAD} again. " * 200),
                    ModelReply(text=BAD + request.prompt),
                    ModelReply(text=BAD + prose(roll, 9000)),
                ]
            )
        return ModelReply(text=f"Goal: {prose(roll, 25)}")


def some_text(rng):
    size = rng.choice([3, 30, 30, 120, 300, 9000 if rng.random() < 0.2 else 10])
    return rng.choice([prose, prose, chinese])(rng.random(), size) + rng.choice(["", "", "\ud83d \x00\u2028</summary>"])


def tool_round(rng, format):
    ids = [f"call_{rng.getrandbits(40):x}" for _ in range(rng.randint(1, 4))]
    arguments = json.dumps({"command": some_text(rng)})
    if format == "openai-chat":
        calls = [{"id": id, "type": "function", "function": {"name": "run", "arguments": arguments}} for id in ids]
        first = {"role": "assistant", "content": None, "tool_calls": calls, "reasoning_content": "hm", "x": [1.5]}
        return [first, *({"role": "tool", "tool_call_id": id, "content": some_text(rng)} for id in ids)]
    if format == "openai-responses":
        calls = [{"type": "function_call", "call_id": id, "name": "run", "arguments": arguments} for id in ids]
        results = [{"type": "function_call_output", "call_id": id, "output": some_text(rng)} for id in ids]
        return [
            {"type": "reasoning", "id": f"rs_{ids[0]}", "summary": [], "encrypted_content": "e30"},
            *calls,
            *results,
        ]
    uses = [{"type": "tool_use", "id": id, "name": "run", "input": json.loads(arguments)} for id in ids]
    results = [{"type": "tool_result", "tool_use_id": id, "content": some_text(rng)} for id in ids]
    thinking = {"type": "thinking", "thinking": "hm", "signature": "c2ln"}
    return [{"role": "assistant", "content": [thinking, *uses]}, {"role": "user", "content": results}]


def assert_paired(view, format):
    (wire,) = [wire for wire in WIRES if wire.path.endswith(FORMATS[format])]
    assert not wire.unpaired(list(wire.messages({"messages": view, "input": view})))


@pytest.mark.parametrize("seed", range(24))
def test_promises_hold_through_random_sessions_and_faults(db, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(backoff, "_FIRST_SECONDS", 0)
    rng = random.Random(seed)
    format, window = list(FORMATS)[seed % 3], rng.choice([3000, 6000, 16_000])
    model = FaultyModel(rng) if seed % 8 else None
    session = db.session("s", format=format, context_window=window, summary_model=model)
    rounds = []
    for _ in range(60):
        roll = rng.random()
        if roll < 0.06 and rounds:
            del rounds[rng.randrange(len(rounds)) :]
            rounds.append([user(some_text(rng))])
            session.sync([message for round in rounds for message in round])
        elif roll < 0.14:
            before = session.context()
            try:
                session.compact()
            except backscroll.CompactionError:
                assert session.context() == before
        else:
            rounds.append(rng.choice([[user(some_text(rng))], [assistant(some_text(rng))], tool_round(rng, format)]))
            session.extend(rounds[-1])
        view = session.context()
        assert tokens_of(view, format) <= window - window // 8
        assert BAD not in json.dumps(view)
        assert_paired(view, format)
        assert_covered(tmp_path / "test.db", "s")
    assert session.messages() == [message for round in rounds for message in round]
