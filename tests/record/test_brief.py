"""The brief: what it holds, its limit, and the notes that are kept for it."""

import asyncio

import pytest

import backscroll
from backscroll.store.session import SessionStore
from tests.support.talk import assistant, chinese, prose, tool_step, turns, user

RULE = "Never push to the main branch."
TODOS = [{"content": "Rename the column", "status": "completed"}, {"content": "Backfill orders", "status": "pending"}]


def work():
    return [
        user(RULE),
        assistant("Understood."),
        *turns(40, words=30),
        user("Migrate the orders table."),
        *tool_step("a", "TodoWrite", {"todos": TODOS}, "ok"),
        *tool_step("b", "Edit", {"file_path": "db/orders.sql"}, "ok"),
        *tool_step("c", "bash", {"command": "pytest tests/test_orders.py"}, "1 failed in 0.2s\nExit code: 1"),
    ]


def test_brief_holds_what_the_agent_needs(db):
    session = db.session("shop-7", context_window=100_000)
    session.extend(work())
    session.pin(text="Staging is on port 8443.")
    session.pin(seq=1)
    text = session.brief()
    assert RULE in text.partition("</user-rules>")[0]
    assert 'note="latest request">Migrate the orders table.' in text
    for wanted in ("[pending] Backfill orders", "changed db/orders.sql", "test_orders.py → FAILED", 'session="shop-7"'):
        assert wanted in text
    pinned = text.partition("<backscroll-pins>")[2]
    assert "port 8443" in pinned and "Understood." in pinned


def test_subagent_has_its_parents_latest_prompt_as_its_task(db):
    talk = [user("Audit billing."), assistant("Done."), user("Now audit tax."), assistant("Reading.")]
    rows = [{"type": m["role"], "message": m, "isSidechain": True, "uuid": str(n)} for n, m in enumerate(talk)]
    session = db.session("s", format="claude-code")
    session.extend(rows)
    assert '<state topic="request" seq="2" origin="host">Now audit tax.</state>' in session.brief()
    assert "billing" not in session.brief()


def test_brief_is_the_same_after_a_compaction_and_when_awaited(db, location):
    session = db.session("s", context_window=4000)
    session.extend(work())
    before = session.brief()
    assert session.compact().events

    async def awaited():
        async with backscroll.connect_async(location) as other:
            return await (await other.session("s")).brief()

    assert asyncio.run(awaited()) == before


@pytest.mark.parametrize("text", [prose(1, 900), chinese(1, 3000), "🙂" * 2000, " " * 9000 + "x"], ids=range(4))
def test_brief_never_exceeds_its_limit(db, text):
    session = db.session("s", context_window=400_000)
    session.extend([*work(), user(text), *tool_step("d", "TodoWrite", {"todos": [{"content": text}]}, "ok")])
    session.pin(text=text)
    for limit in (400, 700, 1500, 4000, 10_000):
        assert len(session.brief(max_chars=limit).encode("utf-16-le")) // 2 <= limit
    assert RULE in session.brief(max_chars=1500)


def test_a_limit_that_nothing_fits_is_refused(db):
    session = db.session("s")
    assert session.brief() == ""
    session.append(user(RULE))
    for limit in (50, 0, "many"):
        with pytest.raises(backscroll.InvalidInput, match="max_chars"):
            session.brief(max_chars=limit)


def test_doubtful_rules_come_before_other_history(db):
    doubtful = ["use pnpm", "this plan must be written so that a new session can pick it up", "don't reply to the bot"]
    session = db.session("s")
    session.extend([user(f"Look into this: {prose(1, 250)}"), assistant("Done.")])
    for at, text in enumerate(doubtful):
        session.extend([user(text), assistant("Done."), *turns(20, words=30, start=20 * at)])
    text = session.brief(max_chars=1100)
    assert "<user-rules>" not in text
    assert [rule for rule in doubtful if rule not in text] == []


def test_a_second_brief_reads_only_the_newest_events(db, monkeypatch):
    session, fresh = db.session("s1"), db.session("s2")
    more = [message for n in range(500) for message in tool_step(f"e{n}", "Edit", {"file_path": f"f{n}.py"}, "ok")]
    for some in (work(), more[:401], more[401:]):
        session.extend(some)
        session.brief()
    fresh.extend([*work(), *more])
    expected, read, unpacked = fresh.brief().replace("s2", "s1"), [], SessionStore._unpacked
    monkeypatch.setattr(SessionStore, "_unpacked", lambda *given: read.append(1) or unpacked(*given))
    assert session.brief() == expected
    assert 0 < len(read) < 250


def test_kept_notes_do_not_outlast_a_retraction_or_the_start_of_redaction(db):
    session = db.session("s")
    session.extend([user("Always log in with password=hunter2hunter2."), *work(), *turns(200, words=5)])
    assert "hunter2" in session.brief()
    session = db.session("s", redact=True)
    assert "hunter2" not in session.brief() and RULE in session.brief()
    session.retract(1)
    session.extend(turns(300, words=5))
    assert RULE not in session.brief()


def test_command_prints_the_brief(db, run):
    session = db.session("s", owner="acme")
    session.extend(work())
    assert run("brief", "--session", "s", "--max-chars", 2000).out == session.brief(max_chars=2000) + "\n"
    assert run("brief", "--session", "s", "--owner", "globex").code == 2
