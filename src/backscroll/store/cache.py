"""Finished summaries that no commit has made live yet."""

import time

from backscroll.store.connection import Connection
from backscroll.store.sessions import STILL_THERE

KEEP_SECONDS = 7 * 24 * 3600
SESSION_ENTRIES = 128
ALL_ENTRIES = 512
ENTRY_BYTES = 128 * 1024


class SummaryCache:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session = db, session

    def hold(self, seconds: float) -> dict[str, str]:
        """The session's entries, safe from eviction while its job may run."""
        self._db.lock("cache")  # or two evictions could each wait for the other's rows
        self._evict()
        query = "UPDATE cache SET held_until = ? WHERE session = ? RETURNING key, text"
        return dict(self._db.execute(query, (time.time() + seconds, self._session)))

    def save(self, key: str, text: str, hold_seconds: float) -> None:
        if len(text.encode()) <= ENTRY_BYTES:
            now = time.time()
            self._db.execute(
                f"""INSERT INTO cache SELECT ?1, ?2, ?3, ?4, ?5 WHERE {STILL_THERE}
                    ON CONFLICT (session, key) DO UPDATE SET text = excluded.text, created = ?4, held_until = ?5""",
                (self._session, key, text, now, now + hold_seconds),
            )

    def release(self) -> None:
        self._db.lock("cache")
        self._db.execute("UPDATE cache SET held_until = 0 WHERE session = ?", (self._session,))
        self._evict()

    def _evict(self) -> None:
        now = time.time()
        for among, kept in (("PARTITION BY session", SESSION_ENTRIES), ("", ALL_ENTRIES)):
            self._db.execute(
                f"""DELETE FROM cache WHERE held_until < ? AND (created < ? OR (session, key) IN (
                        SELECT session, key FROM (
                            SELECT session, key, row_number() OVER ({among} ORDER BY created DESC) AS age FROM cache
                        ) AS aged WHERE age > ?))""",
                (now, now - KEEP_SECONDS, kept),
            )
