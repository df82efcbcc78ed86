"""Copying sessions to another store, in which nothing is overwritten or merged."""

import os
from collections.abc import Sequence
from enum import StrEnum

from backscroll.errors import InvalidInput, NotFound
from backscroll.record import privacy
from backscroll.record.catalogue import OtherOwner, find_session, join_family
from backscroll.record.indexing import index_session
from backscroll.store import copying
from backscroll.store.connection import Connection
from backscroll.store.session import SessionStore
from backscroll.store.sessions import SessionRow, Sessions
from backscroll.store.state import StateKey

_COPIED_AS: StateKey[list[float]] = StateKey("copied as", list[float], [])  # the `_state` of the source at the time


class Clash(InvalidInput):
    """The target holds something else in the session's place."""


class Fate(StrEnum):
    COPIED = "copied"
    PRESENT = "already there"
    FORGOTTEN = "forgotten"


def chosen_sessions(source: Connection, names: Sequence[str], owner: str | None = None) -> list[SessionRow]:
    """List the named sessions and their descendants, or else all, oldest first. An owner gets only its own."""
    with source.reading():
        if names:
            rows = {find_session(source, name, owner).row() for name in names}
            rows |= {*Sessions(source).descendants(names)}
        else:
            rows = {*Sessions(source).every(owner)}
    if not rows:
        raise NotFound(f"there are no sessions{f' of {owner!r}' if owner else ''} in {source.location}")
    return sorted(rows, key=lambda row: row.id)


def copy_session(source: Connection, target: Connection, name: str, *, even_if_forgotten: bool = False) -> Fate:
    """Copy a session as it is at one moment, all or nothing."""
    with source.reading(), target.writing():
        copying.begin_snapshot(source)
        if (row := Sessions(source).find(name)) is None:
            return Fate.FORGOTTEN
        if Sessions(target).find(name) is None:
            if not even_if_forgotten and _was_forgotten(source, target, row):
                return Fate.FORGOTTEN
            _check_ancestors(source, target, row)
            if copying.copy_session(source, target, row):
                copy = find_session(target, name)
                _keep_owner(copy, row)
                copy.put(_COPIED_AS, _state(row))
                index_session(copy)
                return Fate.COPIED
        there = find_session(target, name)
        if _state(row) in (_state(there.row()), there.get(_COPIED_AS)):
            _keep_owner(there, row)  # the source's may have got one since
            return Fate.PRESENT
        if there.row().created == row.created:
            raise Clash("the target has it from before its last change in the source")
        raise Clash("the target has a different session of that name")


def copy_tombstones(source: Connection, target: Connection) -> None:
    """Keep the target from taking in the logs that the source has forgotten."""
    with source.reading(), target.writing():
        copying.copy_store_facts(source, target, privacy.TOMBSTONE)


def _keep_owner(copy: SessionStore, row: SessionRow) -> None:
    try:
        join_family(copy, owner=row.owner)
    except OtherOwner:
        raise Clash("in the target it, its parent or a descendant belongs to another owner") from None


def _state(row: SessionRow) -> list[float]:
    return [row.created, row.updated, row.revision, row.next_seq]


def _was_forgotten(source: Connection, target: Connection, row: SessionRow) -> bool:
    logs = [*([row.name] if row.log else []), *map(os.fsdecode, Sessions(source).imported_files(row))]
    return any(privacy.is_forgotten(target, log) and not privacy.is_forgotten(source, log) for log in logs)


def _check_ancestors(source: Connection, target: Connection, row: SessionRow) -> None:
    """A parent is known by name. Under a stranger, a session would be searched and forgotten with it."""
    seen = {row.name}
    while row.parent and row.parent not in seen and (parent := Sessions(source).find(row.parent)):
        if (there := Sessions(target).find(parent.name)) and there.created != parent.created:
            raise Clash(f"it descends from {parent.name!r}, and the target has a different session of that name")
        seen.add((row := parent).name)
