import asyncio

import pytest

from backscroll.compaction.summary_calls import all_of


async def test_call_that_waits_for_a_slot_never_starts_after_a_failure():
    slot, started = asyncio.Semaphore(1), []

    async def call(number):
        async with slot:
            started.append(number)
            await asyncio.sleep(0)
            raise LookupError(number)

    with pytest.raises(LookupError, match="0"):
        await all_of(map(call, range(3)))
    assert started == [0]
