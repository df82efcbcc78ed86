"""Working with other plugins: a router's word on which models a session uses, and reports for diagnostics."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from backscroll.errors import BackscrollError, CompactionError
from backscroll.hosts.core.contract import HostSettings
from backscroll.hosts.core.peer import Peer


@dataclass(frozen=True)
class Route:
    snapshot: dict[str, Any]  # as the bridge sent it; it compares this with the route of the moment

    @classmethod
    def of(cls, snapshot: dict[str, Any] | None) -> Self | None:
        return cls(snapshot) if snapshot else None

    @property
    def owner(self) -> int:
        return int(self.snapshot["registration"])

    @property
    def context_model(self) -> str:
        return "{provider}/{model}".format_map(self.snapshot["context"])

    @property
    def max_output_tokens(self) -> int | None:
        return self.snapshot.get("maxOutputTokens")

    def applied_to(self, settings: HostSettings) -> HostSettings:
        target = self.snapshot["target"]
        changes = {
            "summary_model": "{provider}/{model}".format_map(target),
            "summary_window": None,
            "reasoning_effort": target.get("reasoningEffort"),
        }
        return settings.for_model(self.context_model).model_copy(update=changes)


class CodedError(BackscrollError):
    """A failure outside compaction, with a code from a closed set of ours."""

    code: str


@contextmanager
def reported(peer: Peer, event: str) -> Iterator[None]:
    """Every field of a report is a fixed word or a number, so no text can leak through one."""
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
