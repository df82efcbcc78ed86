"""Sessions that get other compaction stuck. The tests assert on them, and a benchmark compares engines on them.

Each takes a host that has not started, and yields the result of every turn. Any host's driver will do that has:

- `server`, the `ScriptedServer`, with the models of `MODELS`;
- `start(model, stock=None, resume=())`, which starts or restarts the host, and with `resume` goes on with its session;
- `attempt(prompt)`, which runs one turn, and returns whether or not it fails.
"""

import math
from functools import partial

from tests.support.server import Reply
from tests.support.talk import chinese, prose

# The window and the output cap of each.
MODELS = {"small": (32_000, 2000), "large": (128_000, 8000), "huge": (1_000_000, 8000), "aux": (64_000, 4000)}
RULE = "Never touch the billing tables."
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
QUICK_SERVER_ERROR = Reply(status=500, headers={"retry-after-ms": "1"})  # or OpenCode waits a minute in each turn
EMPTY = Reply("")

HARD_SESSIONS = {
    **{
        f"{window}, 60 Chinese turns of {tokens:,} tokens, {rate} a character": partial(
            chinese_session, model=model, tokens=tokens, per_character=rate
        )
        for window, model, tokens in [("32K", "small", 1000), ("128K", "large", 3600)]
        for rate in (0.6, 1)
    },
    "a 150k-token message on 128K": oversized_message,
    "1M to 128K, holding 300k": switch_to_smaller_model,
    "45 turns, every summary truncated": partial(failing_summaries, reply=TRUNCATED),
    "45 turns, every summary a 500": partial(failing_summaries, reply=QUICK_SERVER_ERROR),
    "45 turns, every summary empty": partial(failing_summaries, reply=EMPTY),
}
