"""The right to summarise a session, which one process holds at a time.

It only saves money. A commit compares and swaps, so two holders at once could do no harm.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from backscroll.errors import CompactionError, Failure, NotFound, StoreError
from backscroll.models.protocol import Usage
from backscroll.record.catalogue import add_usage
from backscroll.store.session import SessionStore
from backscroll.store.state import LEASE, Holding
from backscroll.store.worker import Worker

LEASE_SECONDS = 10.0
_RENEWALS = 5  # in that time
_CLOCK_SKEW_SECONDS = 60.0
_POLL_SECONDS = 0.1


class LeaseLost(CompactionError):
    def __init__(self) -> None:
        super().__init__(Failure.STALE, "another process has taken over the summary")


class Lease:
    def __init__(self, worker: Worker, store: SessionStore) -> None:
        self._worker = worker.lane()  # or a renewal would wait behind the reading of a huge span
        self._store = store
        self._holders: dict[asyncio.AbstractEventLoop, str] = {}  # a loop runs one job of a session at a time
        self._seen: tuple[Holding | None, float] = (None, 0.0)  # the lease, and since when we have seen it so

    @asynccontextmanager
    async def held(self) -> AsyncIterator[bool]:
        """Take it and keep it renewed. Yields False at once if another has it."""
        if not await self._worker.read(self._is_free):
            yield False
            return
        loop, holder = asyncio.get_running_loop(), uuid.uuid4().hex
        self._holders[loop] = holder
        taking = asyncio.create_task(self._take(holder))
        renewing = asyncio.create_task(self._keep_renewed(holder))
        try:
            yield await asyncio.shield(taking)
        finally:
            renewing.cancel()
            self._holders.pop(loop, None)
            await asyncio.shield(self._release(holder, taking))

    async def wait(self) -> None:
        """Until it is released, or expires."""
        while not await self._worker.read(self._is_free):  # noqa: ASYNC110 (no event reaches another process)
            await asyncio.sleep(_POLL_SECONDS)

    @property
    def holder(self) -> str | None:
        """The name under which this loop's job took it."""
        return self._holders.get(asyncio.get_running_loop())

    def renew(self, holder: str | None) -> None:
        """Raises `LeaseLost` if it is no longer that holder's. Needs a write transaction."""
        if not self._is_held_by(holder):
            raise LeaseLost
        self._stamp(holder)

    async def _take(self, holder: str) -> bool:
        def take() -> bool:
            self._store.row()
            if is_free := self._is_free():
                self._stamp(holder)
            return is_free

        try:
            return await self._worker.write(take)
        except (StoreError, NotFound):
            return True  # the job meets the same fault and deals with it; `renew` stops it before any call

    async def _keep_renewed(self, holder: str) -> None:
        with suppress(LeaseLost, NotFound):
            while True:
                await asyncio.sleep(LEASE_SECONDS / _RENEWALS)
                with suppress(StoreError):  # there is time for another try
                    await self._worker.write(lambda: self.renew(holder))

    async def _release(self, holder: str, taking: asyncio.Task[bool]) -> None:
        def release() -> None:
            if self._is_held_by(holder):
                self._store.put(LEASE, None)

        if await taking:
            with suppress(StoreError, NotFound):  # it will expire
                await self._worker.write(release)

    def _is_held_by(self, holder: str | None) -> bool:
        self._store.row()  # locks it
        lease = self._store.get(LEASE)
        return bool(lease and lease.holder == holder)

    def _stamp(self, holder: str | None) -> None:
        self._store.put(LEASE, Holding(holder, time.time()))

    def _is_free(self) -> bool:
        """We time a holder's silence ourselves. Its clock is believed only about a lease that is long dead."""
        lease = self._store.get(LEASE)
        if lease is None or self._is_on_a_stopped_loop(lease.holder):
            return True
        if lease != self._seen[0]:
            self._seen = lease, time.monotonic()
        silence = max(time.monotonic() - self._seen[1], time.time() - lease.renewed - _CLOCK_SKEW_SECONDS)
        return bool(silence > LEASE_SECONDS)

    def _is_on_a_stopped_loop(self, holder: str | None) -> bool:
        return any(name == holder and not loop.is_running() for loop, name in self._holders.copy().items())


class StoredMeter:
    """Records a job's model calls as they happen, so that a crash loses none, and renews the lease before each."""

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
