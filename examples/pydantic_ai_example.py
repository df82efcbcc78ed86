"""A Pydantic AI agent that reads more than its window holds, and is then asked about the start.

    pip install ".[pydantic-ai]" "pydantic-ai-slim[openai]"
    OPENAI_API_KEY=... OPENAI_MODEL=... python examples/pydantic_ai_example.py

OPENAI_BASE_URL picks another endpoint. The session is kept in ./pydantic-ai-example.db.
"""

import asyncio
import os

from pydantic_ai import Agent, ModelMessage
from pydantic_ai.models.openai import OpenAIChatModel

from backscroll.integrations.pydantic_ai import Backscroll


def read_log(day: int) -> str:
    """Read one day's delivery log."""
    return "\n".join(f"day {day}, van {van}: {(day * 37 + van * 11) % 90} parcels delivered" for van in range(150))


async def main() -> None:
    model = OpenAIChatModel(os.environ["OPENAI_MODEL"])
    # The window is small so that a short run is compacted.
    memory = Backscroll("pydantic-ai-example.db", context_window=8000, summary_model=model, summary_window=16_000)
    agent = Agent(model, instructions="Answer in one sentence.", tools=[read_log], capabilities=[memory])

    prompts = [f"Read the log of day {day}. Which van was busiest?" for day in range(1, 9)]
    history: list[ModelMessage] = []
    try:
        for prompt in [*prompts, "Without reading the log again: how many parcels did van 77 deliver on day 1?"]:
            result = await agent.run(prompt, message_history=history)
            history = result.all_messages()
            print(f"> {prompt}\n{result.output}")
    finally:
        await memory.close()


if __name__ == "__main__":
    asyncio.run(main())
