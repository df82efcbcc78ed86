"""The statements, alike for both stores, by which the migration to format 3 puts old rows right."""

import json
from typing import Any

from backscroll.store.connection import Connection

_MEASURED_SCALES = (0.4, 4.2)


def mend_rows(db: Connection) -> None:
    """Do all that needs no event to be read."""
    _mark_unread_logs(db)
    _drop_stubbed_calls(db)
    _keep_measured_scales(db)
    db.execute("UPDATE checkpoints SET notes = ?", (b"",))  # their shape has changed; the events give them again
    for session, _, header in _facts(db, "header"):
        _put(db, session, "tool tokens", header.get("tools", 0))
        _put(db, session, "header", {name: value for name, value in header.items() if name != "scale"})
    for session, _, error in _facts(db, "error"):
        wording = error.get("wording") or {"code": f"failure.{error['code']}", "values": {}}
        _put(db, session, "error", error | {"wording": wording})


def _mark_unread_logs(db: Connection) -> None:
    """Format 2 gave no times to the events of a log that was away, and only indexed them when it returned."""
    db.execute("UPDATE facts SET name = 'unread' WHERE name = 'unindexed'")
    db.execute(
        """INSERT INTO facts SELECT id, 'unread', 'true' FROM sessions WHERE log IS NOT NULL AND EXISTS (
               SELECT 1 FROM events
               WHERE time IS NULL AND id BETWEEN sessions.id << 32 AND ((sessions.id + 1) << 32) - 1
           ) ON CONFLICT DO NOTHING"""
    )


def _drop_stubbed_calls(db: Connection) -> None:
    """Format 2 put stubs into calls. Those batches are dropped, and the next view is cleared afresh."""
    db.execute("DELETE FROM clearings WHERE id IN (SELECT clearing FROM events WHERE origin = 'assistant')")
    db.execute("UPDATE events SET clearing = NULL WHERE clearing > 0 AND clearing NOT IN (SELECT id FROM clearings)")


def _keep_measured_scales(db: Connection) -> None:
    """Format 1 kept refusals in a window's scale too. Only a measured one is plausible, and has two decimals."""
    measured: dict[int, dict[str, float]] = {}
    for session, name, scale in _facts(db, "scale:%"):
        if _MEASURED_SCALES[0] <= scale <= _MEASURED_SCALES[1] and scale == round(scale, 2):
            measured.setdefault(session, {})[name.removeprefix("scale")] = scale  # for a model with no name
    learnt = {session: value for session, _, value in _facts(db, "calibration")}
    for session, scales in measured.items():
        if not learnt.get(session, {}).get("scales"):
            _put(db, session, "calibration", learnt.get(session, {}) | {"scales": scales})
    db.execute("DELETE FROM facts WHERE name LIKE ?", ("scale:%",))


def _facts(db: Connection, pattern: str) -> list[tuple[int, str, Any]]:
    rows = db.execute("SELECT session, name, value FROM facts WHERE name LIKE ? ORDER BY session, name", (pattern,))
    return [(session, name, json.loads(value)) for session, name, value in rows]


def _put(db: Connection, session: int, name: str, value: object) -> None:
    query = "INSERT INTO facts VALUES (?, ?, ?) ON CONFLICT (session, name) DO UPDATE SET value = excluded.value"
    db.execute(query, (session, name, json.dumps(value)))
