"""Search by meaning, through the command line, MCP, an adapter and DSH."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from backscroll.cli import embed
from backscroll.hosts.dsh.settings import check_settings
from backscroll.integrations.langchain.middleware import BackscrollMiddleware
from backscroll.recall.semantic import loading
from tests.hosts.dsh.conftest import host  # noqa: F401 (a fixture)
from tests.integrations.test_mcp import call, client
from tests.support.embedding import ANSWER, MODEL, QUESTION, TALK, semantic  # noqa: F401 (a fixture)
from tests.support.host import obedient, wait_until

pytestmark = pytest.mark.usefixtures("semantic")

FLAGS = ["--set", "semantic=true", "--set", f"semantic_model={MODEL}"]
SETTINGS = {"semantic": True, "semantic_model": MODEL}


@pytest.fixture
def imported(run, tmp_path, location):
    (tmp_path / "s.json").write_text(json.dumps(TALK))
    assert run("import", tmp_path / "s.json").code == 0
    return location


def test_search_command_takes_flags_or_the_config_file(run, imported, tmp_path):
    assert run("search", QUESTION, "--json").json == []
    assert run("search", QUESTION, "--json", *FLAGS).json[0]["snippet"] == ANSWER
    (config := tmp_path / "config.toml").write_text(f'semantic = true\nsemantic_model = "{MODEL}"')
    assert ANSWER in run("--config", config, "search", QUESTION, "--session", "s").out


def test_search_command_says_what_is_left_for_embed(run, imported, monkeypatch):
    monkeypatch.setattr(embed, "_SECONDS_BEFORE_SEARCH", -1)
    assert "5 events can be found only by words" in run("search", QUESTION, *FLAGS).err
    assert run("embed", *FLAGS).out == "5 events embedded\n"
    found = run("search", QUESTION, *FLAGS)
    assert (ANSWER in found.out, found.err) == (True, "")


@pytest.mark.parametrize("scope", [["--session", "s"], ["--all-sessions"]])
async def test_mcp_server_embeds_in_the_background(imported, scope):
    async with client(imported, *scope, *FLAGS) as mcp, asyncio.timeout(60):
        while ANSWER not in await call(mcp, query=QUESTION):  # noqa: ASYNC110 (it is another process)
            await asyncio.sleep(0.1)


def test_adapter_gives_its_tool_the_setting(location, server, db):
    server.on_turn = obedient
    middleware = BackscrollMiddleware(location, context_window=32_000, **SETTINGS)
    agent = create_agent(ChatOpenAI(model="m", base_url=server.url, api_key="none"), middleware=[middleware])
    thread = {"configurable": {"thread_id": "s"}}
    first = agent.invoke({"messages": TALK[-1:] + TALK[:1]}, thread)["messages"]
    db.session("s", **SETTINGS).embed()
    ask = {"role": "user", "content": f"CALL lcm_recall {json.dumps({'query': QUESTION})}"}
    assert ANSWER in agent.invoke({"messages": [*first, ask]}, thread)["messages"][-1].text
    middleware.close()


def test_dsh_recall_finds_by_meaning(host):  # noqa: F811
    host.install(**SETTINGS).start().say(ANSWER)
    wait_until(lambda: ANSWER in host.call("lcm_recall", query=QUESTION, last_seq=12), timeout=60)


def test_dsh_settings_give_the_command_for_a_missing_extra(monkeypatch):
    assert not check_settings(SETTINGS)["problems"]
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    (problem,) = check_settings(SETTINGS)["problems"]
    assert (problem["field"], problem["type"]) == ("semantic", "no_semantic_extra")
    assert "pip install" in problem["command"]
