import json
import os
import re
import sys
from contextlib import closing
from datetime import datetime

import pytest
from mcp import Client, StdioServerParameters

from backscroll.record.logs.host_log import catch_up, link
from backscroll.store import connect_to
from tests.support.talk import turns, user


@pytest.fixture
def database(tmp_path, location, run):
    (logs := tmp_path / "logs").mkdir()
    for number in range(30):
        opening = user(f"Work on ticket{number:02}. \ud83d" + " The vault code is 4471." * (number == 7))
        (logs / f"day{number:02}.json").write_text(json.dumps([opening, *turns(2)]))
    assert run("import", logs).code == 0
    return location


def client(database, *flags):
    args = ["-m", "backscroll", "--db", os.fspath(database), "mcp", *flags]
    return Client(StdioServerParameters(command=sys.executable, args=args, env=dict(os.environ)))


async def call(mcp, name="lcm_recall", **arguments):
    result = await mcp.call_tool(name, arguments)
    assert result.is_error == result.content[0].text.startswith("Error")
    return result.content[0].text


@pytest.mark.sqlite_only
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


async def test_agent_reads_its_own_session_exactly_and_another_masked(db, location):
    token = "ghp_" + "a1B2" * 9
    db.session("plain", context_window=8000).extend([user(f"Ship with {token}."), *turns(12)])
    db.session("plain", context_window=8000).compact()
    node = re.search(r"n[0-9a-f]{12}", db.session("plain").describe())[0]
    reads = [{"query": "ship"}, {"seq": 0}, {"node": node}, {"action": "describe", "node": node}, {"origin": "user"}]
    for flags in (["--all-sessions"], ["--all-sessions", "--set", "redact=false"], ["--session", "plain"]):
        named = {"session": "plain"} if "--all-sessions" in flags else {}
        async with client(location, *flags) as mcp:
            replies = [str(await call(mcp, **named, **read)) for read in reads]
        assert all("Ship with" in reply for reply in replies)
        assert {token in reply for reply in replies} == {flags != ["--all-sessions"]}


def write_log(path, *texts):
    rows = (
        {"seq": seq, "type": "user/message", "surfaceOp": "append", "data": user(text)}
        for seq, text in enumerate(texts)
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def put_back(tmp_path, location):
    """A linked session whose log has been replaced by an earlier copy, which then went another way."""
    write_log(log := tmp_path / "log", "Begin.", "Buy a walrus.", "Feed the walrus.")
    with closing(connect_to(location)) as db:
        catch_up(link(db, "linked", log, format="dsh"))
    write_log(log, "Begin.", "Buy a heron.")
    return location


@pytest.mark.parametrize("flags", [("--session", "linked"), ("--all-sessions",)])
async def test_log_that_was_put_back_is_searched_as_it_is_now(put_back, flags):
    async with client(put_back, *flags) as mcp:
        assert "Buy a heron." in await call(mcp, query="heron")
        assert "<event" not in await call(mcp, query="walrus")


def test_command_that_searches_every_session_catches_up_too(put_back, run):
    assert json.loads(run("search", "walrus", "--json").out) == []
    assert "Buy a heron." in run("search", "heron").out


def test_damaged_log_is_reported_and_the_other_sessions_are_searched(put_back, db, run, tmp_path):
    db.session("other").append(user("A zeppelin."))
    (tmp_path / "log").write_text('not JSON\n{"seq": 0}\n')
    outcome = run("search", "zeppelin")
    assert "A zeppelin." in outcome.out
    assert "'linked' may be out of date" in outcome.err


@pytest.mark.parametrize("flags", [(), ("--session", "day07", "--all-sessions"), ("--session", "missing")])
def test_bad_usage_is_exit_2(database, run, flags):
    assert run("mcp", *flags).code == 2


async def test_sessions_and_searches_are_narrowed_by_project_and_date(db, location):
    for id, project, day in [("old", "/work/shop", 2), ("new", "/work/shop", 20), ("other", "/work/blog", 20)]:
        db.session(id, project=project).append(user("Use kafka."), time=datetime(2026, 3, day, 12).astimezone())
    async with client(location, "--all-sessions") as mcp:
        listing = await call(mcp, "lcm_sessions", project="shop", since="2026-03-10")
        found = await call(mcp, query="kafka", project="shop", since="2026-03-10")
    assert re.findall('session="(.*?)"', listing) == re.findall('session="(.*?)"', found) == ["new"]
    assert 'project="/work/shop">Use kafka.' in listing


async def test_replies_across_sessions_advise_only_what_can_work(database):
    async with client(database, "--all-sessions") as mcp:
        assert "describe" not in await call(mcp, query="zeppelin")
        assert "no session is in the project 'shop'" in await call(mcp, query="vault", project="shop")
        assert "give a query" not in await call(mcp, action="expand", query="vault code")
