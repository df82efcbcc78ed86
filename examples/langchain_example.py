"""A LangChain agent that reads more than its window holds, and can still look up what it was told.

Needs `pip install ".[langchain]" langchain-openai` and OPENAI_API_KEY. OPENAI_BASE_URL and OPENAI_MODEL are optional.
"""

import os
import uuid

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from backscroll.integrations.langchain import BackscrollMiddleware

WINDOW = 8000  # small, so that compaction comes soon


def read_log(day: int) -> str:
    """Read the deployment log of one day."""
    return "\n".join(f"day {day}, job {job}: shipped build {day * 1000 + job * 7} to staging" for job in range(100))


model = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-5-mini"))
memory = BackscrollMiddleware("agent.db", context_window=WINDOW, summary_model=model, summary_window=32_000)
agent = create_agent(model, tools=[read_log], middleware=[memory], checkpointer=InMemorySaver())

config = {"configurable": {"thread_id": str(uuid.uuid4())}}
questions = [f"Read the log of day {day}. Did anything fail?" for day in range(1, 9)]
for question in [*questions, "Which build did job 42 ship on day 1? Recall it; do not read the log again."]:
    state = agent.invoke({"messages": [question]}, config)
    print(f"> {question}\n{state['messages'][-1].text}")
memory.close()
