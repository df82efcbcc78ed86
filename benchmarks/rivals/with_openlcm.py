"""OpenLCM: `compress` for the view, and the `lcm_grep` tool for search."""

import asyncio
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from openlcm import LCMConfig, LCMEngine, SummaryBackend
from openlcm.adapters.openai import OpenAIMessages

from backscroll.history.events import Message
from benchmarks.fidelity import RESERVE, WINDOW, Agent
from benchmarks.rivals.tool import Tool
from tests.support.talk import prose

logging.getLogger("openlcm").setLevel(logging.ERROR)  # it warns of each view over the cap, and the table counts those

# Its view has no cap by default, and at 16K grows without end: every summary stays in it and is summarised again.
CAPPED = {"reserve_tokens_floor": RESERVE}


class Filler(SummaryBackend):
    def __init__(self) -> None:
        self.prompts: list[str] = []

    async def summarize(self, prompt: str, max_tokens: int, model: str = "", timeout: float | None = None) -> str:
        self.prompts.append(prompt)
        tokens = int(re.findall(r"(?:Target ~|Maximum )(\d+) tokens", prompt)[0])
        return prose(len(self.prompts), tokens)  # a filler word is one token


@contextmanager
def opened(path: Path, sort: str = "recency", **settings: int) -> Iterator[Tool]:
    filler = Filler()
    engine = LCMEngine(backend=filler, config=LCMConfig(**settings), db_path=path)
    engine.bind_session("s", context_length=WINDOW)
    view: list[Message] = []

    def ingest(messages: list[Message]) -> None:
        # Only content is indexed, and this adapter puts tool calls there. Any tool call stores what it is given.
        view.extend(OpenAIMessages.to_lcm(messages))
        engine.handle_tool_call("lcm_status", {}, view)

    def step(messages: list[Message]) -> list[Message]:
        # No adapter here: with it, a compaction takes the tool results in the tail for orphans and drops them.
        view.extend(messages)
        if engine.should_compress_preflight(view):
            view[:] = runner.run(engine.compress(view))
        return list(view)

    def search(query: str, limit: int) -> list[int]:
        reply = json.loads(engine.handle_tool_call("lcm_grep", {"query": query, "limit": limit, "sort": sort}))
        return [hit["store_id"] - 1 for hit in reply["results"] if hit["type"] == "message"]

    with asyncio.Runner() as runner:
        yield Tool(ingest, Agent(step, filler.prompts), search)
    engine.end_session()
