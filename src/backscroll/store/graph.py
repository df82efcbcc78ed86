"""A session's summaries: its nodes and checkpoints, and the drafts that are not committed yet."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from backscroll.history.nodes import Mark, Node, NodeKind, Source
from backscroll.history.view import Checkpoint
from backscroll.limits import SEQ_LIMIT
from backscroll.store import blobs
from backscroll.store.connection import Connection
from backscroll.store.sessions import STILL_THERE, id_range

_THINNING = 16
KEEP_SECONDS = 7 * 24 * 3600
SESSION_ENTRIES = 128
ALL_ENTRIES = 512
ENTRY_BYTES = 128 * 1024


class CheckpointRow(NamedTuple):
    id: int
    created: float
    report: dict[str, Any]


def node_from_json(fields: dict[str, Any]) -> Node:
    sources = tuple(Source(*source) for source in fields["sources"])
    fields = {**fields, "marks": tuple(Mark(*mark) for mark in fields.get("marks", ()))}
    return Node(
        **{**fields, "kind": NodeKind(fields["kind"]), "children": tuple(fields["children"]), "sources": sources}
    )


def text_hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]


class Graph:
    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session = db, session
        self._base = session << 32

    def add_node(self, node: Node, checkpoint: int) -> int | None:
        """Store a node, and return its number in the index, or None if a dropped checkpoint had made it already."""
        query = "UPDATE nodes SET checkpoint = ? WHERE session = ? AND name = ?"
        if self._db.execute(query, (checkpoint, self._session, node.id)).rowcount:
            return None
        (last,) = self._db.execute(
            "SELECT max(id) FROM nodes WHERE id BETWEEN ? AND ?", id_range(self._session)
        ).fetchone()
        number: int = last - self._base + 1 if last else SEQ_LIMIT
        row = (self._base + number, self._session, node.id, checkpoint, blobs.pack(asdict(node)))
        self._db.execute("INSERT INTO nodes VALUES (?, ?, ?, ?, ?)", row)
        return number

    def node(self, name: str) -> Node | None:
        return self.named([name]).get(name)

    def named(self, names: Iterable[str]) -> dict[str, Node]:
        """Read the nodes that have these names, in the same order. An unknown name is left out."""
        query = "SELECT body FROM nodes WHERE session = ? AND name = ?"
        results = {name: self._db.execute(query, (self._session, name)) for name in names}
        return {name: node_from_json(blobs.unpack(body)) for name, result in results.items() for (body,) in result}

    def numbered(self, numbers: Iterable[int]) -> dict[int, Node]:
        """Read nodes by their numbers in the index. Seqs, and the nodes of dropped checkpoints, are left out."""
        if not (ids := [self._base + number for number in numbers if number >= SEQ_LIMIT]):
            return {}
        query = f"""SELECT nodes.id, nodes.body FROM nodes JOIN checkpoints ON checkpoints.id = checkpoint
                    WHERE standing = 1 AND nodes.id IN ({self._db.dialect.numbers})"""
        rows = self._db.execute(query, (json.dumps(ids),))
        return {id - self._base: node_from_json(blobs.unpack(body)) for id, body in rows}

    def nodes(self) -> Iterator[tuple[int, Node]]:
        for id, body in self._db.execute(
            "SELECT id, body FROM nodes WHERE session = ? ORDER BY name", (self._session,)
        ):
            yield id - self._base, node_from_json(blobs.unpack(body))

    def reopen_refused_digests(self) -> None:
        """Format 2 took a spend limit for a content filter, so a model gets another try at whatever it refused."""
        for number, node in list(self.nodes()):
            if node.refused:
                body = blobs.pack(asdict(node) | {"refused": False})
                self._db.execute("UPDATE nodes SET body = ? WHERE id = ?", (body, self._base + number))

    def made_by(self, checkpoint: int) -> list[Node]:
        query = "SELECT body FROM nodes WHERE session = ? AND checkpoint = ? ORDER BY name"
        return [node_from_json(blobs.unpack(body)) for (body,) in self._db.execute(query, (self._session, checkpoint))]

    def add_checkpoint(self, checkpoint: Checkpoint, last_seq: int, notes: Any, report: dict[str, Any]) -> int:
        body = {**vars(checkpoint), "roots": [root.id for root in checkpoint.roots]}
        (id,) = self._db.execute(
            """INSERT INTO checkpoints (session, last_seq, hash, created, report, body, notes)
               VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id""",
            (self._session, last_seq, text_hash(checkpoint.text), time.time(), json.dumps(report),
             blobs.pack(body), b"" if notes is None else blobs.pack(notes)),
        ).fetchall()[0]  # fmt: skip
        self._thin_notes()
        return int(id)

    def current(self) -> Checkpoint | None:
        query = "SELECT max(id) FROM checkpoints WHERE session = ? AND standing = 1"
        (id,) = self._db.execute(query, (self._session,)).fetchone()
        return self.checkpoint(id) if id else None

    def checkpoint(self, id: int) -> Checkpoint | None:
        row = self._db.execute(
            "SELECT body FROM checkpoints WHERE id = ? AND session = ?", (id, self._session)
        ).fetchone()
        if not row:
            return None
        fields = blobs.unpack(row[0])
        nodes = self.named(fields["roots"])
        roots = tuple(nodes[name] for name in fields["roots"] if name in nodes)
        return Checkpoint(**{**fields, "roots": roots, "id": id})

    def nearest_notes(self, checkpoint: int) -> tuple[Any, list[int]]:
        """The newest notes kept at or before a standing checkpoint, or None; and the checkpoints after them, to it."""
        query = """SELECT id, notes FROM checkpoints
                   WHERE session = ? AND standing = 1 AND id <= ? AND length(notes) > 0 ORDER BY id DESC LIMIT 1"""
        id, notes = self._db.execute(query, (self._session, checkpoint)).fetchone() or (0, None)
        query = "SELECT id FROM checkpoints WHERE session = ? AND standing = 1 AND id > ? AND id <= ? ORDER BY id"
        later = [id for (id,) in self._db.execute(query, (self._session, id, checkpoint))]
        return notes and blobs.unpack(notes), later

    def _thin_notes(self) -> None:
        """Keep the notes of the last two standing checkpoints, of the last two 16th ones, 256th ones, and so on."""
        query = "SELECT id FROM checkpoints WHERE session = ? AND standing = 1 ORDER BY id"
        ids = [id for (id,) in self._db.execute(query, (self._session,))]
        kept: list[int] = []
        while ids:
            kept += ids[-2:]
            ids = ids[_THINNING - 1 :: _THINNING]
        self._db.execute(
            f"""UPDATE checkpoints SET notes = ?
               WHERE session = ? AND length(notes) > 0 AND id NOT IN ({self._db.dialect.numbers})""",
            (b"", self._session, json.dumps(kept)),
        )

    def history(self) -> list[CheckpointRow]:
        query = "SELECT id, created, report FROM checkpoints WHERE session = ? AND standing = 1 ORDER BY id"
        rows = self._db.execute(query, (self._session,))
        return [CheckpointRow(id, created, json.loads(report)) for id, created, report in rows]

    def stands(self, checkpoint: int) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM checkpoints WHERE id = ? AND standing = 1", (checkpoint,)).fetchone()
        )

    def dropped(self) -> list[tuple[int, int]]:
        """The id and last seq of each dropped checkpoint, newest first."""
        query = "SELECT id, last_seq FROM checkpoints WHERE session = ? AND standing = 0 ORDER BY id DESC"
        return self._db.execute(query, (self._session,)).fetchall()

    def checkpoint_ids(self) -> list[int]:
        """List all checkpoints, dropped ones too, newest first."""
        query = "SELECT id FROM checkpoints WHERE session = ? ORDER BY id DESC"
        return [id for (id,) in self._db.execute(query, (self._session,))]

    def with_text(self, text: str) -> Checkpoint | None:
        """The newest checkpoint that has this text, whether it stands or was dropped."""
        query = "SELECT max(id) FROM checkpoints WHERE session = ? AND hash = ?"
        (id,) = self._db.execute(query, (self._session, text_hash(text))).fetchone()
        return self.checkpoint(id) if id else None

    def offer(self, key: bytes, draft: Any, *, taken: bool = False) -> None:
        """A session has one job at a time, so a new offer ends any that the host did not take."""
        self._db.execute("DELETE FROM offers WHERE session = ? AND (taken = 0 OR key = ?)", (self._session, key))
        self._db.execute(
            f"INSERT INTO offers SELECT ?2, ?1, ?3, ?4 WHERE {STILL_THERE}",
            (self._session, key, int(taken), blobs.pack(draft)),
        )

    def offered(self, key: bytes) -> Any:
        """Find an offered draft in any session. The key hashes its sources, so only a fork can share it."""
        query = "SELECT body FROM offers WHERE key = ? ORDER BY session = ? DESC"
        row = self._db.execute(query, (key, self._session)).fetchone()
        return blobs.unpack(row[0]) if row else None

    def reject(self, checkpoint: int) -> None:
        """Drop a checkpoint for good. One that a retraction dropped would come back with its events."""
        self._db.execute("UPDATE checkpoints SET standing = -1 WHERE id = ?", (checkpoint,))

    def erase_dropped(self, checkpoint: int) -> None:
        """Remove a dropped checkpoint whose nodes have passed to one that was committed in its place."""
        self._db.execute("DELETE FROM checkpoints WHERE id = ? AND standing = 0", (checkpoint,))

    def was_rejected(self, checkpoint: int) -> bool:
        query = "SELECT 1 FROM checkpoints WHERE id = ? AND standing = -1"
        return bool(self._db.execute(query, (checkpoint,)).fetchone())

    def drop_from(self, seq: int) -> list[int]:
        """Drop the checkpoints that cover this seq or a later one."""
        query = "UPDATE checkpoints SET standing = 0 WHERE session = ? AND standing = 1 AND last_seq >= ? RETURNING id"
        return [id for (id,) in self._db.execute(query, (self._session, seq))]


class SummaryCache:
    """Finished summaries that no commit has made live yet."""

    def __init__(self, db: Connection, session: int) -> None:
        self._db, self._session = db, session

    def hold(self, seconds: float) -> dict[str, str]:
        """Return the session's entries, and keep them from eviction while its job may run."""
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
