"""Real deep agents and their subagents, against the scripted server."""

import itertools

import pytest
from deepagents import create_deep_agent
from deepagents.backends.utils import create_file_data
from langchain.agents.middleware import TodoListMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.record.opening import reading_sessions
from tests.support.server import Reply
from tests.support.talk import assert_covered, prose, turns, user

FACT = "The vault code is zebra-7741."
THREAD = {"configurable": {"thread_id": "t"}}
WINDOW = 16_000


@pytest.fixture
def path(location):
    return location


@pytest.fixture
def build(server, model, path, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
    server.windows["agent"] = WINDOW
    profile = {"max_input_tokens": WINDOW}
    chat = ChatOpenAI(model="agent", base_url=server.url, api_key="none", max_retries=0, profile=profile)

    def build(name="SummarizationMiddleware", middleware=(), **options):
        memory = build.memory = BackscrollMiddleware(path, context_window=WINDOW, summary_model=model, name=name)
        clerk = {"name": "clerk", "description": "Files.", "system_prompt": "File it.", "middleware": [memory]}
        return create_deep_agent(
            chat, middleware=[memory, *middleware], subagents=[clerk], checkpointer=InMemorySaver(), **options
        )

    yield build
    build.memory.close()


def script(server, *replies):
    queue = iter(replies)
    server.on_turn = lambda request: next(queue, Reply("ok"))


def parents(path):
    with reading_sessions([path]) as stores:
        return {store.name: store.row().parent for store in stores}


@pytest.mark.parametrize("name", [None, "SummarizationMiddleware"])
def test_every_original_stays_searchable_and_is_stored_once(build, server, db, path, name):
    pages, theirs = itertools.count(), []

    def work(request):
        if "tools" not in request.body:
            theirs.append(request)
            return Reply(f"Their summary, number {len(theirs)}.")
        if request.tool_results:
            return Reply(f"Saved {next(pages)}.")
        page = next(pages)
        return Reply(calls=[("write_file", {"file_path": f"/{page}.txt", "content": prose(page, 400)})])

    server.on_turn, agent = work, build(name)
    for turn in range(20):
        messages = agent.invoke({"messages": [f"Step {turn}: {prose(-turn, 600)}" if turn else FACT]}, THREAD)[
            "messages"
        ]
    session = db.session("t")
    assert bool(theirs) == (name is None) and not server.refused
    assert session.search("zebra-7741", origin="user")[0].seq == 0
    assert session.messages()[1]["tool_calls"][0]["args"]["content"] == prose(0, 400)
    assert_covered(path, "t")
    assert session.append(user("Counted.")) == len(messages) == 20 * 4


@pytest.mark.parametrize("subagent", ["general-purpose", "clerk"])
def test_a_subagent_recalls_from_its_own_session_and_is_forgotten_with_its_thread(build, server, path, subagent):
    script(
        server,
        Reply(calls=[("task", {"description": FACT, "subagent_type": subagent})]),
        Reply(calls=[("lcm_recall", {"query": "vault code"})]),
    )
    agent = build()
    agent.invoke({"messages": ["Hand it over."]}, THREAD)
    assert "zebra-7741" in server.requests[2].tool_results[0]
    assert sorted(parents(path).values(), key=str) == [None, "t"]
    agent.invoke({"messages": ["Hello."]}, {"configurable": {"thread_id": "other"}})
    build.memory.forget("t")
    assert parents(path) == {"other": None}


def test_the_to_do_list_and_skills_outlive_a_compaction(build, server):
    files = {
        f"/skills/{name}/SKILL.md": create_file_data(f"---\nname: {name}\ndescription: A skill.\n---\n{rule}")
        for name, rule in {"deploy": "Drain the canary first.", "style": "Indent with three spaces."}.items()
    }
    script(
        server,
        Reply(calls=[("write_todos", {"todos": [{"content": "Rotate the keys", "status": "pending"}]})]),
        Reply(calls=[("read_file", {"file_path": "/skills/deploy/SKILL.md"})]),
    )
    agent = build(middleware=[TodoListMiddleware()], skills=["/skills/"])
    agent.invoke({"messages": ["Get ready."], "files": files, "pinned_skills": ["style"]}, THREAD)
    agent.invoke({"messages": [*turns(50), user("Go on.")]}, THREAD)
    sent = [request for request in server.requests if not request.is_summary][-1]
    state = sent.text.partition("<working-state>")[2].partition("</working-state>")[0]
    for kept in ("Rotate the keys", "Drain the canary first.", "Indent with three spaces."):
        assert kept in state
