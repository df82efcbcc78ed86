"""The arithmetic behind the published bill."""

from contextlib import contextmanager

import pytest

from benchmarks.bill import strategies
from benchmarks.bill.meter import OVERHEAD, Meter, measure
from benchmarks.fidelity import real_tokens
from tests.support.talk import assistant, prose, tool_step, user


def test_only_the_prefix_shared_with_the_last_request_is_cached():
    first, second, changed, last = (user(prose(seed, 100)) for seed in range(4))
    meter = Meter()
    meter.request([first, second, last])
    meter.request([first, changed, last])
    meter.summary(uncached=50, output=10)
    cached = OVERHEAD + real_tokens([first])
    uncached = OVERHEAD + real_tokens([first, second, last, changed, last]) + 50
    assert meter.bill(0.1) == pytest.approx(0.1 * cached + uncached + 4 * 10)


def test_a_name_is_in_view_only_if_the_request_before_its_call_shows_it():
    @contextmanager
    def newest_message(window, meter):
        yield lambda messages: messages[-1:]

    log = [user("See old_name."), assistant(prose(0, 9000)), user("And new_name.")]
    log += tool_step("1", "grep", {"for": "old_name new_name unseen_name"}, "nothing")
    meter = measure(newest_message, 128_000, log)
    assert (meter.in_view("names"), meter.in_view("old names")) == (0.5, 0)


def test_the_rolling_summary_reads_its_span_from_the_cache():
    log = [speaker(prose(turn, 1000)) for turn in range(10) for speaker in (user, assistant)]
    counts = measure(strategies.rolling_summary, 32_000, log).counts
    assert (counts["summaries"], counts["overflows"]) == (1, 0)
    assert counts["uncached"] < OVERHEAD + real_tokens(log) + 8000  # the span, sent afresh, would add over 10,000
