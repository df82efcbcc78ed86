"""Reports for a diagnostics plugin. Every field is a fixed word or a number, so no text can leak through one."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from backscroll.errors import BackscrollError, CompactionError
from backscroll.hosts.dsh.rpc import Peer


class CodedError(BackscrollError):
    """A failure outside compaction, with a code from a closed set of ours."""

    code: str


@contextmanager
def reported(peer: Peer, event: str) -> Iterator[None]:
    started = time.monotonic()

    def report(level: str, state: str, **code: str) -> None:
        details = {"state": state, **code, "durationMs": round((time.monotonic() - started) * 1000)}
        peer.notify("diagnostic", level=level, event=event, details=details)

    try:
        yield
    except asyncio.CancelledError:
        report("info", "cancelled")
        raise
    except Exception as error:
        report(
            "error", "failed", code=error.code.upper() if isinstance(error, CompactionError | CodedError) else "OTHER"
        )
        raise
    report("info", "completed")
