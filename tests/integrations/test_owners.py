"""One agent serves several customers, through each adapter, and through MCP and the explorer."""

import json
from urllib.request import urlopen

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent

import backscroll
from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.integrations.openai_agents.session import BackscrollSession
from backscroll.integrations.pydantic_ai.capability import Backscroll
from tests.explorer.conftest import exploring
from tests.integrations import test_langchain, test_pydantic_ai
from tests.integrations.test_langchain import no_tracing  # noqa: F401 (a fixture)
from tests.integrations.test_mcp import call, client
from tests.integrations.test_pydantic_ai import offline  # noqa: F401 (a fixture)
from tests.support.talk import user

agents.set_tracing_disabled(True)


async def assert_kept_apart(db, server, say, forget):
    await say("acme")
    for owner in ("globex", ""):
        with pytest.raises(backscroll.InvalidInput, match="owner"):
            await say(owner)
    assert len(server.requests) == 1
    with pytest.raises(backscroll.NotFound):
        await forget("globex")
    assert [(one.id, one.owner, one.events) for one in db.sessions()] == [("t", "acme", 2)]
    await forget("acme")
    await say("globex")
    with pytest.raises(backscroll.InvalidInput, match="another owner"):
        await say("acme")


@pytest.mark.parametrize("is_async", [False, True])
async def test_through_langchain(db, location, server, is_async):
    async def say(owner):
        arguments = {"messages": [user("Hi.")]}, {"configurable": {"thread_id": "t", "customer": owner}}
        await agent.ainvoke(*arguments) if is_async else agent.invoke(*arguments)

    middleware = BackscrollMiddleware(location, context_window=8000, owner=lambda run: run["configurable"]["customer"])
    agent = create_agent(test_langchain.chat(server), middleware=[middleware])
    await assert_kept_apart(db, server, say, lambda owner: middleware.aforget("t", owner=owner))
    with pytest.raises(backscroll.InvalidInput, match="found no owner"):
        await say(None)
    assert middleware.session("t").messages()
    await middleware.aclose()


async def test_through_pydantic_ai(db, location, server):
    capability = Backscroll(location, context_window=8000, session_id="t", owner=lambda run: run.deps)
    agent = pydantic_ai.Agent(test_pydantic_ai.chat(server), deps_type=str, capabilities=[capability])
    await assert_kept_apart(
        db, server, lambda owner: agent.run("Hi.", deps=owner), lambda owner: capability.forget(owner=owner)
    )
    await capability.close()


async def test_through_openai_agents(db, location, server):
    def session_of(owner):
        made.append(BackscrollSession("t", location, context_window=8000, owner=owner))
        return made[-1]

    async def say(owner):
        session = session_of(owner)
        await agents.Runner.run(agent, "Hi.", session=session, run_config=session.run_config())

    made = []
    async with openai.AsyncOpenAI(base_url=server.url, api_key="none") as api:
        agent = agents.Agent(name="A", model=agents.OpenAIResponsesModel("agent", api))
        await assert_kept_apart(db, server, say, lambda owner: session_of(owner).forget())
    for session in made:
        await session.close()


@pytest.fixture
def shop(db, location):
    for id, owner in [("a", "acme"), ("g", "globex"), ("n", None)]:
        db.session(id, owner=owner).append(user(f"The vault code is {id}-7741."))
    return location


@pytest.mark.parametrize(("flags", "own"), [(["--owner", "acme"], "a"), ([], "n")])
async def test_an_agent_on_mcp_reaches_no_other_owners(shop, flags, own):
    async with client(shop, "--all-sessions", *flags) as mcp:
        for reply in (await call(mcp, query="vault"), await call(mcp), await call(mcp, "lcm_sessions")):
            assert (reply.count("-7741"), f"{own}-7741" in reply) == (1, True)
        assert "there is no session" in await call(mcp, session="g", seq=0)


@pytest.mark.sqlite_only
def test_the_explorer_shows_one_owners(shop):
    def ask(url, **request):
        with urlopen(url, json.dumps(request).encode()) as reply:
            return json.load(reply)

    with exploring(shop, "--owner", "acme") as (_, url):
        for request in ({"ask": "sessions"}, {"ask": "searchAll", "query": "vault"}):
            assert [row["session"] for row in ask(url, **request)["rows"]] == ["a"]
        assert "there is no session" in ask(f"{url}&session=g", ask="overview")["error"]
