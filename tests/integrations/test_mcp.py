import json
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.support.talk import turns, user


@pytest.fixture
def database(tmp_path, run):
    (logs := tmp_path / "logs").mkdir()
    for number in range(30):
        opening = user(f"Work on ticket{number:02}. \ud83d" + " The vault code is 4471." * (number == 7))
        (logs / f"day{number:02}.json").write_text(json.dumps([opening, *turns(2)]))
    assert run("import", logs).code == 0
    return tmp_path / "test.db"


def client(database, *flags):
    return Client(
        StdioServerParameters(command=sys.executable, args=["-m", "backscroll", "--db", str(database), "mcp", *flags])
    )


async def call(mcp, name="lcm_recall", **arguments):
    result = await mcp.call_tool(name, arguments)
    assert result.is_error == result.content[0].text.startswith("Error")
    return result.content[0].text


async def test_one_session_is_all_that_it_serves_and_it_writes_nothing(database):
    before = database.read_bytes()
    async with client(database, "--session", "day07") as mcp:
        assert [(tool.name, tool.annotations.read_only_hint) for tool in (await mcp.list_tools()).tools] == [
            ("lcm_recall", True)
        ]
        assert "4471" in await call(mcp, query="vault code")
        assert "ticket07" in await call(mcp, action="expand", seq=0)
        assert "ticket08" not in await call(mcp, query="ticket08")
        assert "unknown name" in await call(mcp, query="ticket08", session="day08")
        assert "no tool" in await call(mcp, "lcm_sessions")
    assert database.read_bytes() == before


async def test_all_sessions_are_listed_searched_and_expanded(database, db):
    async with client(database, "--all-sessions") as mcp:
        assert "ticket29" in await call(mcp, "lcm_sessions")
        assert 'session="day07" seq="0"' in (await call(mcp, query="what is the vault code?")).split("\n")[1]
        assert 'session="day12"' in await call(mcp, query="cket12")
        assert "4471" in await call(mcp, action="expand", seq=0, session="day07")
        assert "a session to expand" in await call(mcp, action="expand", seq=0)
        db.session("later").append(user("A zeppelin."))
        assert 'session="later"' in await call(mcp, query="zeppelin")


@pytest.mark.parametrize("flags", [(), ("--session", "day07", "--all-sessions"), ("--session", "missing")])
def test_bad_usage_is_exit_2(database, run, flags):
    assert run("mcp", *flags).code == 2
