"""An OpenAI Agents SDK agent whose conversation outgrows its window, and loses nothing.

OPENAI_API_KEY=... OPENAI_MODEL=... python examples/openai_agents_example.py

OPENAI_BASE_URL chooses another server. The conversation is kept in ./agent.db.
"""

import asyncio
import os

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner
from openai import AsyncOpenAI

from backscroll.integrations.openai_agents import BackscrollSession, recall_tool

WINDOW = 8000  # small, so that a few turns fill it


async def main() -> None:
    model = OpenAIChatCompletionsModel(os.environ["OPENAI_MODEL"], AsyncOpenAI())
    agent = Agent(name="Assistant", instructions="Answer in one line.", model=model, tools=[recall_tool])
    session = BackscrollSession("demo", "agent.db", context_window=WINDOW, summary_model=model, summary_window=WINDOW)
    config = session.run_config(RunConfig(tracing_disabled=True))

    logs = ["\n".join(f"day {day} crate {n}: {day * n % 97} kg" for n in range(150)) for day in range(1, 11)]
    for prompt in [*(f"File this log:\n{log}" for log in logs), "What did crate 42 weigh on day 1? Look it up."]:
        result = await Runner.run(agent, prompt, session=session, run_config=config)
        print(result.final_output)
    await session.close()


if __name__ == "__main__":
    asyncio.run(main())
