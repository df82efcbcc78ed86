"""No text makes the work grow faster than its length. Times are CPU times, compared only with each other."""

import itertools
import re
import time
import tracemalloc
from collections import deque
from contextlib import suppress
from functools import cache

import pytest

import backscroll
from backscroll import redaction
from backscroll.compaction.chunks import Chunk
from backscroll.compaction.prompts import accept
from backscroll.formats.logs.dsh import unspilled
from backscroll.history.events import Content, Kind, Origin, Part
from backscroll.models.failures import classify
from backscroll.models.protocol import ModelReply
from tests.support.repetition import Repetition, package_patterns, repetitions
from tests.support.talk import assistant, prose, tool_step, turns, user

PATTERNS = package_patterns()
MOST_GROWTH = 35  # linear work grows 10 times, and quadratic work 100 times
KNOWN = [
    Repetition("", "A1-B2-"),
    Repetition("<", " "),
    Repetition("Done.", "\n", "Next."),
    Repetition("a", "\u0301\u0316"),  # Unicode normalisation sorts these
]


def seconds(work, text):
    started = time.process_time()
    work(text)
    return time.process_time() - started


def assert_linear(work, repetition, floor, chars=40_000):
    """A busy machine can spoil one measurement, so only three in a row count."""
    for _ in range(3):
        large = seconds(work, repetition.text(chars))
        if large < floor or large < MOST_GROWTH * seconds(work, repetition.text(chars // 10)):
            return
    pytest.fail(f"{repetition} took {large:.2f} s at {chars:,} characters")


def scan(pattern):
    return lambda text: deque(pattern.finditer(text), 0)


@cache
def slowest(pattern, chars=1500, tried=200):
    return sorted(repetitions(pattern, tried), key=lambda one: -seconds(scan(pattern), one.text(chars)))[:3]


def slowest_of_each():
    return [slowest(pattern)[0] for pattern in PATTERNS.values()]


@pytest.mark.parametrize("name", PATTERNS)
def test_pattern_is_linear(name):
    for repetition in slowest(PATTERNS[name]):
        assert_linear(scan(PATTERNS[name]), repetition, floor=0.01)


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, and so on Debian 12, Python gets `(?:…)*+` wrong. `(?>(?:…)*)` means the same."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]*\})\+")
    assert [name for name, pattern in PATTERNS.items() if possessive.search(str(pattern.pattern))] == []


def test_patterns_are_found_in_modules_and_in_their_collections():
    assert {"backscroll.history.quoting._OUR_TAGS", "backscroll.history.tokens._SCRIPTS[2]"} <= set(PATTERNS)


class Replying:
    name, context_window = "summariser", 200_000

    def __init__(self, text):
        self.text = text

    async def complete(self, request):
        return ModelReply(text=self.text)


@pytest.mark.slow
@pytest.mark.parametrize("by_model", [False, True])
def test_session_is_linear_from_append_to_search(db, by_model):
    names = map(str, itertools.count())

    def work(text):
        options = {"summary_model": Replying(text), "summary_tokens": 8000, "transport_retries": 0} if by_model else {}
        session = db.session(next(names), context_window=16_000, **options)
        session.extend([user(text), *tool_step("c", "bash", {"command": text}, text), assistant(text), *turns(12)])
        with suppress(backscroll.ModelError):  # the reply is checked, and seldom passes
            assert session.compact().events >= 4
        session.recall({"query": text[: len(text) // 5]})

    # The patterns share out the two ways to compact, since the rest of the path is the same.
    for repetition in slowest_of_each()[by_model::2]:
        assert_linear(work, repetition, floor=0.2, chars=12_000)
    for repetition in KNOWN:
        assert_linear(work, repetition, floor=0.4)


@pytest.mark.parametrize("work", [redaction.redact, lambda text: classify(400, text)], ids=["redact", "classify"])
def test_redaction_and_errors_are_linear(work):
    for repetition in [*KNOWN, *slowest_of_each()]:
        assert_linear(work, repetition, floor=0.1, chars=8000)


def test_no_text_is_far_slower_to_redact_than_prose():
    """The detector's own patterns are not linear, and run on windows. So it is the cost of a window that counts."""
    usual = max(seconds(redaction.redact, prose(0, 1000)[:4000]), 0.005)
    for pattern in redaction.patterns():
        repetition = slowest(pattern, 300, 80)[0]
        assert any(seconds(redaction.redact, repetition.text(4000)) < 50 * usual for _ in range(3)), repetition


def test_run_of_keys_is_linear_to_redact():
    assert_linear(redaction.redact, Repetition("", "AKIA"), floor=0.1, chars=200_000)


@pytest.mark.parametrize("unit", ["\n\n[...]\n\n", "\n[output truncated; full output: none]"])
def test_spill_notices_are_linear(tmp_path, unit):
    (file := tmp_path / "whole").write_text("other text")
    notice = f"\n\n(Omitted 1 bytes. Full formatted result stored at: {file}. Use read to see it.)"

    def work(text):
        assert unspilled(Content(Origin.TOOL, (Part(Kind.RESULT, text * 10 + notice),))) is None

    assert_linear(work, Repetition("", unit), floor=0.05)


def test_reply_far_beyond_its_cap_is_refused_in_little_memory():
    reply = " ".join(map(str, range(730_000)))  # 5 MB
    tracemalloc.start()
    try:
        with pytest.raises(backscroll.ModelError, match="cap of 8,000 tokens"):
            accept(reply, Chunk(()), 8000)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
