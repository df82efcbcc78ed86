"""Recording one job's model calls as they happen, so that a failure or a crash loses none of them."""

import asyncio
from contextlib import suppress

from backscroll.engine.lease import Lease
from backscroll.errors import CompactionError, Failure, NotFound, StoreError
from backscroll.models.protocol import Usage
from backscroll.record.spending import add_usage
from backscroll.store.session import SessionStore
from backscroll.store.worker import Worker


class StoredMeter:
    """A `Meter` that adds to the session's usage."""

    def __init__(self, worker: Worker, store: SessionStore, lease: Lease | None) -> None:
        self.session = store.name
        self._worker, self._store, self._lease = worker, store, lease
        self._writes: list[asyncio.Task[None]] = []

    async def before_call(self) -> None:
        """Count it, unless the session is no longer ours to pay for."""
        holder = self._lease.holder if self._lease else None

        def count() -> None:
            if self._lease:
                self._lease.renew(holder)
            add_usage(self._store, Usage(calls=1))

        try:
            await self._worker.write(count)
        except NotFound:
            raise CompactionError(Failure.STALE, "the session was forgotten while it was being summarised") from None

    def after_reply(self, tokens: Usage) -> None:
        async def add() -> None:
            with suppress(NotFound, StoreError):  # saving the summary meets the same fault, and reports it
                await self._worker.write(lambda: add_usage(self._store, tokens))

        if tokens != Usage():
            self._writes.append(asyncio.create_task(add()))

    async def settle(self) -> None:
        """Wait until all is stored."""
        if self._writes:
            await asyncio.wait(self._writes)
