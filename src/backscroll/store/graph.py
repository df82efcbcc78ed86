"""A session's nodes and checkpoints."""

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
from backscroll.store.read_ahead import Lookup
from backscroll.store.sessions import STILL_THERE, id_range

_THINNING = 16
STANDING_NODE = Lookup("nodes", joined="JOIN checkpoints ON checkpoints.id = checkpoint AND standing = 1")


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
        """Returns the number under which to index it; None if a dropped checkpoint had made it already."""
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
        """Those that there are, in the same order."""
        query = "SELECT body FROM nodes WHERE session = ? AND name = ?"
        results = {name: self._db.execute(query, (self._session, name)) for name in names}
        return {name: node_from_json(blobs.unpack(body)) for name, result in results.items() for (body,) in result}

    def standing_node(self, number: int) -> Node | None:
        row = STANDING_NODE.row(self._db, self._base + number)
        return node_from_json(blobs.unpack(row[0])) if row else None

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
        """Newest first, with the dropped ones."""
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
        """From any session: the key hashes the sources, so only a fork can share it."""
        query = "SELECT body FROM offers WHERE key = ? ORDER BY session = ? DESC"
        row = self._db.execute(query, (key, self._session)).fetchone()
        return blobs.unpack(row[0]) if row else None

    def reject(self, checkpoint: int) -> None:
        """Unlike one that a retraction dropped, it does not come back with its events."""
        self._db.execute("UPDATE checkpoints SET standing = -1 WHERE id = ?", (checkpoint,))

    def was_rejected(self, checkpoint: int) -> bool:
        query = "SELECT 1 FROM checkpoints WHERE id = ? AND standing = -1"
        return bool(self._db.execute(query, (checkpoint,)).fetchone())

    def drop_from(self, seq: int) -> list[int]:
        """Drop the checkpoints that cover this seq or a later one."""
        query = "UPDATE checkpoints SET standing = 0 WHERE session = ? AND standing = 1 AND last_seq >= ? RETURNING id"
        return [id for (id,) in self._db.execute(query, (self._session, seq))]
