"""The arithmetic behind a replay's bill."""

from backscroll.replay import strategies
from backscroll.replay.meter import Meter, Tokens
from backscroll.replay.playing import Player
from backscroll.replay.recording import Recording, Step
from backscroll.settings import Settings
from tests.support.talk import assistant, prose, tokens_of, user


def test_only_the_prefix_shared_with_the_last_request_is_cached():
    first, second, changed, last = (user(prose(seed, 100)) for seed in range(4))
    meter = Meter(overhead=1000, cache_seconds=300)
    meter.send([first, second, last])
    assert meter.send([first, changed, last]).was_compacted
    fresh = 1000 + tokens_of([first, second, last, changed, last])
    assert meter.turns == Tokens(cached=1000 + tokens_of([first]), fresh=fresh)


def test_rolling_summary_reads_its_span_from_the_cache():
    log = [speaker(prose(turn, 600)) for turn in range(10) for speaker in (user, assistant)]
    steps = [Step(log[max(at - 2, 0) : at], log[at], time=1) for at in range(1, 20, 2)]
    player = Player(Recording("log", steps, "", has_times=False), overhead=8000, cache_seconds=300)
    meter = player.play(strategies.rolling_summary, Settings(context_window=32_000))
    assert meter.summary_calls == 1 and max(request.tokens for request in meter.requests) < 32_000
    assert meter.turns.fresh < player.floor.fresh + 8000  # the span, sent afresh, would add over 10,000
