"""Bringing a session in line with a whole list of messages."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from backscroll.compaction.checkpoint.writer import TAG
from backscroll.errors import InvalidInput
from backscroll.history.events import Entry, Message
from backscroll.history.fold import pointer
from backscroll.sessions.record import Record, message_hash
from backscroll.sessions.rendering import NO_RESULT


class Change(NamedTuple):
    added: list[int]
    retracted: int


def sync(record: Record, entries: Iterable[Entry], *, keep_longer: bool = False, may_retract: bool = True) -> Change:
    """Keep the common start, retract from where the two differ, and add the rest.

    The list may be a view of ours with more after it. With `keep_longer`, a list that is only the
    start of the session changes nothing.
    """
    with record.store.db.writing():
        standing = record.store.events.standing()
        at = taken = 0
        rest, new = iter(entries), []
        for entry in rest:
            new = [entry]
            if (hash := _hash(entry.message)) is None:
                break
            if at < len(standing) and hash == standing[at][1]:
                at += 1
            else:
                encoded = json.dumps(entry.message)
                if TAG in encoded and (last := _last_covered(record, entry.message)) is not None:
                    while at < len(standing) and standing[at][0] <= last:
                        at += 1
                elif at < len(standing) and pointer(standing[at][0]) in encoded:
                    at += 1  # folded or quoted in the view
                elif not _is_placeholder(record, entry.message, encoded):
                    break
            taken, new = taken + 1, []
        retracted = len(standing) - at if new or not keep_longer else 0
        if retracted and not may_retract:
            raise InvalidInput(f"session {record.store.name!r} holds another conversation")
        if retracted:
            record.retract(standing[at][0])
        return Change(record.add(chain(new, rest), first_index=taken) if new else [], retracted)


def _hash(message: Message) -> bytes | None:
    try:
        return message_hash(message)
    except (TypeError, ValueError, RecursionError):
        return None  # no message at all, as `add` will say


def _last_covered(record: Record, message: Message) -> int | None:
    return record.store.graph.last_covered_by(record.store.format.read(message).text)


def _is_placeholder(record: Record, message: Message, encoded: str) -> bool:
    return NO_RESULT in encoded and all(part.text == NO_RESULT for part in record.store.format.read(message).parts)
