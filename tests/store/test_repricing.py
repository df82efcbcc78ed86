"""Format 2 counted 1,600 tokens for any image or document."""

import json
import sqlite3
from contextlib import closing

import pytest

import backscroll
from backscroll.store import blobs
from tests.formats.test_media_prices import document, pdf
from tests.store.test_migrations import FROZEN, thaw
from tests.support.talk import user

BODY = blobs.compress(json.dumps(user([document(pdf(40))])).encode())
NEWEST = """(SELECT max(events.id) FROM events JOIN sessions ON sessions.id = events.id >> 32
             WHERE name = 'summarised' AND state = 'live')"""


def tokens_in(location):
    with backscroll.connect(location) as db:
        return db.session("summarised", context_window=1_000_000).compact().tokens_before


@pytest.mark.sqlite_only
def test_a_stored_document_is_priced_by_its_pages_after_the_migration(tmp_path):
    with closing(sqlite3.connect(path := thaw(2, tmp_path))) as raw, raw:
        raw.execute(f"UPDATE bodies SET body = ? WHERE id = {NEWEST}", (BODY,))
        raw.execute(f"UPDATE events SET tokens = 1610 WHERE id = {NEWEST}")
    assert tokens_in(path) > 100_000


@pytest.mark.sqlite_only
def test_so_is_one_on_postgres(postgres):
    postgres.sql((FROZEN / "2.postgres.sql").read_text(encoding="utf-8").replace("format_2", "repriced"))
    url = f"{postgres.url}?schema=repriced"
    postgres.sql(f"UPDATE bodies SET body = decode('{BODY.hex()}', 'hex') WHERE id = {NEWEST}", url)
    postgres.sql(f"UPDATE events SET tokens = 1610 WHERE id = {NEWEST}", url)
    assert tokens_in(url) > 100_000
