import json
import re
from datetime import UTC, datetime

from tests.integrations.test_mcp import call, client
from tests.support.talk import assistant, prose, user


async def test_hits_are_labelled_narrowed_and_opened_by_a_prefix(db, location):
    for name in ("7f3a-main", "c0de-fork"):
        session = db.session(name, title="Shop", project="/src/shop")
        session.extend([user("Which queue?"), assistant("Take Redis.")], time=datetime(2026, 3, 2, tzinfo=UTC))
    db.session("7f3a-main-scout", parent="7f3a-main").append(user("Read about Redis."))
    db.session("7f3b", owner="acme").append(user("Redis too."))
    async with client(location, "--all-sessions") as mcp:
        found = await call(mcp, query="Redis")
        assert re.search('session="7f3a-main" [^>]* copies="1" title="Shop" project="/src/shop"', found)
        assert found.count("<event") == 2
        for name, arguments in (("lcm_recall", {"query": "Redis"}), ("lcm_sessions", {})):
            assert 'subagent_of="7f3a-main"' in await call(mcp, name, **arguments)
            assert "scout" not in await call(mcp, name, **arguments, subagents=False)
        assert "Which queue?" in await call(mcp, session="7f3", seq=1, around=1)
        assert "no session" in await call(mcp, session="7f3b", seq=0)


async def test_following_next_lists_each_event_once(db, location):
    for name in "ab":
        db.session(name, project="shop").extend(user(f"{name} {prose(n, 300)}") for n in range(30))
    db.session("other", project="blog").append(user("Elsewhere."))
    arguments, seen = {"project": "shop", "limit": 50}, []
    async with client(location, "--all-sessions") as mcp:
        while arguments:
            reply = await call(mcp, **arguments)
            seen += re.findall(r'session="(\w+)"[^>]* seq="(\d+)"', reply)
            arguments = (more := re.search(r"^Next: (.*)$", reply, re.MULTILINE)) and json.loads(more[1])
    assert sorted(seen) == sorted((name, str(seq)) for name in "ab" for seq in range(30))
