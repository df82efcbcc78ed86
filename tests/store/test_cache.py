import time
from contextlib import closing

import pytest

from backscroll.record.catalogue import open_session
from backscroll.store import connect_to
from backscroll.store.graph import SummaryCache


@pytest.fixture
def connection(location):
    with closing(connect_to(location)) as opened:
        for name in "abcdef":
            open_session(opened, name, None)
        with opened.writing():
            yield opened


def fill(cache, entries):
    for number in range(entries):
        cache.save(f"key{number}", "text", hold_seconds=60)


def test_running_job_keeps_its_entries_and_a_finished_one_the_newest_128(connection):
    cache = SummaryCache(connection, 1)
    fill(cache, 200)
    SummaryCache(connection, 2).release()
    assert len(cache.hold(60)) == 200
    cache.release()
    assert set(cache.hold(60)) == {f"key{number}" for number in range(72, 200)}


def test_all_sessions_share_512_entries(connection):
    caches = [SummaryCache(connection, session) for session in range(1, 7)]
    for cache in caches:
        fill(cache, 100)
        cache.release()
    assert sum(len(cache.hold(60)) for cache in caches) == 512


def test_old_and_oversized_entries_are_not_kept(connection, monkeypatch):
    cache = SummaryCache(connection, 1)
    cache.save("small", "text", 60)
    cache.save("large", "x" * (128 * 1024 + 1), 60)
    assert cache.hold(60) == {"small": "text"}
    later = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert cache.hold(60) == {}
