"""Sessions that get other compaction stuck. The tests assert on them, and a benchmark compares engines on them.

Each takes a host that has not started, and yields the result of every turn.
"""

import math

from tests.support.server import Reply
from tests.support.talk import chinese, prose

FACT = "The vault code is HERON-7731."


def chinese_session(host, stock=None, *, model, tokens, per_character):
    host.server.count = lambda text: math.ceil(sum(0.25 if c.isascii() else per_character for c in text))
    host.start(model, stock=stock)
    for turn in range(60):
        yield host.attempt(chinese(turn, int(tokens / per_character)))


def oversized_message(host, stock=None):
    host.start("large", stock=stock)
    yield host.attempt(f"{prose(1, 44_000)} {FACT} {prose(2, 44_000)}")
    yield host.attempt("Are you still there?")


def switch_to_smaller_model(host, stock=None):
    host.start("huge", stock=stock)
    for turn in range(15):
        yield host.attempt(prose(turn, 11_700))
    host.start("large", stock=stock, resume=["s"])
    for turn in range(3):
        yield host.attempt(f"Question {turn}.")


def failing_summaries(host, stock=None, *, reply):
    host.server.on_summary = lambda request: reply
    host.start("small", stock=stock)
    for turn in range(45):
        yield host.attempt(prose(turn, 600))


TRUNCATED = Reply("Goal: half of", truncated=True)
SERVER_ERROR = Reply(status=500)
