"""Mnesis in its bring-your-own-model mode: `record`, then `context_for_next_turn`. It has no search."""

import asyncio
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import litellm
import structlog
from mnesis import CompactionConfig, MessagePart, MnesisConfig, MnesisSession, TextPart, ToolPart
from mnesis.models.message import ToolStatus

from backscroll.history.events import Message
from benchmarks.fidelity import RESERVE, WINDOW, Agent
from benchmarks.rivals.tool import Tool
from tests.support.talk import prose

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))  # it logs to stdout
litellm.telemetry = False

CONFIG = MnesisConfig(
    model_overrides={"context_limit": WINDOW, "max_output_tokens": RESERVE},
    # The default of 20,000 is refused at this window. The least it allows leaves the most room for the view.
    compaction=CompactionConfig(compaction_output_budget=1000),
)
SECTIONS = 8  # in a condensed summary
TERSE_WORDS = 150  # its second-level prompts ask for a few lines, and name no length


class Filler(litellm.CustomLLM):
    def __init__(self) -> None:
        super().__init__()
        self.prompts: list[str] = []

    async def acompletion(self, *_: Any, messages: list[Message], **__: Any) -> litellm.ModelResponse:
        self.prompts.append(prompt := "\n".join(message["content"] for message in messages))
        if asked := re.search(r"Length: aim for about (\d+) tokens", prompt):
            words = int(asked[1])  # a filler word is one token
        elif asked := re.search(r"at most (\d+) bullets per section, each at most about (\d+) words", prompt):
            words = SECTIONS * int(asked[1]) * int(asked[2])
        else:
            words = TERSE_WORDS
        reply = {"role": "assistant", "content": prose(len(self.prompts), words)}
        return litellm.ModelResponse(choices=[{"message": reply, "finish_reason": "stop"}])


def reply_parts(reply: Message, results: dict[str, str]) -> list[MessagePart]:
    parts: list[MessagePart] = [TextPart(text=reply["content"])] if reply.get("content") else []
    for call in reply.get("tool_calls", ()):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        try:
            given = json.loads(arguments)
        except ValueError:
            given = arguments
        parts.append(
            ToolPart(
                tool_name=name,
                tool_call_id=call["id"],
                input=given if isinstance(given, dict) else {"input": given},
                output=results.get(call["id"]),
                status=ToolStatus(state="completed"),
            )
        )
    return parts


@contextmanager
def opened(path: Path) -> Iterator[Tool]:
    filler = Filler()
    litellm.custom_provider_map = [{"provider": "filler", "custom_handler": filler}]
    litellm.utils.custom_llm_setup()
    system: list[Message] = []
    unanswered: list[Message] = []  # only whole exchanges can be recorded, so the caller holds these
    session: MnesisSession | None = None

    async def record(messages: list[Message]) -> MnesisSession:
        nonlocal session
        if session is None:  # the system prompt is fixed at creation, and comes with the first messages
            if messages[0]["role"] == "system":
                system.append(messages[0])
            prompt, messages = system[0]["content"] if system else "", messages[len(system) :]
            session = await MnesisSession.create(
                model="filler/filler", config=CONFIG, system_prompt=prompt, db_path=str(path)
            )
        results = {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"}
        for message in messages:
            if message["role"] == "assistant":
                asked: list[MessagePart] = [TextPart(text=one["content"] or "") for one in unanswered]
                unanswered.clear()
                await session.record(asked, reply_parts(message, results))
                while session.compaction_in_progress:  # noqa: ASYNC110 (it has no public way to wait)
                    await asyncio.sleep(0.001)
            elif message["role"] != "tool":
                unanswered.append(message)
        return session

    async def step(messages: list[Message]) -> list[Message]:
        context = await (await record(messages)).context_for_next_turn()
        return [*system, *context, *unanswered]

    with asyncio.Runner() as runner:
        try:
            yield Tool(
                lambda messages: runner.run(record(messages)),
                Agent(lambda messages: runner.run(step(messages)), filler.prompts),
                None,
            )
        finally:
            if session:
                runner.run(session.close())
