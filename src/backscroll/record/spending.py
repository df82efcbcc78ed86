"""A session's total of summary calls, from every process. Both functions need a transaction."""

from dataclasses import asdict

from backscroll.models.protocol import Usage
from backscroll.store.session import SessionStore

_USAGE = "usage"  # a fact


def usage_of(store: SessionStore) -> Usage:
    return Usage(**store.facts.get(_USAGE, {}))


def add_usage(store: SessionStore, more: Usage) -> None:
    store.row()  # locks it, so that no other process adds between the read and the write
    store.facts.set(_USAGE, asdict(usage_of(store) + more))
