import json

import pytest

import backscroll
from backscroll.engine import driver
from backscroll.engine.policy import Trigger
from tests.support.server import Reply
from tests.support.talk import assert_covered, checkpoint_of, turns


@pytest.fixture
def session(db, model):
    return db.session("s", context_window=16_000, summary_model=model)


@pytest.mark.parametrize("focus", [None, "refunds"])
@pytest.mark.parametrize("count", [12, 30])
def test_preview_commits_nothing_and_the_next_compact_pays_nothing(session, focus, count):
    for start in (0, 100):
        session.extend(turns(count - start // 10, start=start))
        before = session.describe()
        preview = session.preview(focus=focus)
        assert session.describe() == before
        assert session.compact(focus=focus).calls == 0
        assert preview.text == (checkpoint_of(session.context()) if preview.report.events else "")
        assert preview.report.calls or start


def test_preview_of_a_short_session_is_empty(session):
    session.extend(turns(1))
    assert session.preview().text == ""


def test_undo_goes_back_one_compaction_at_a_time_and_keeps_later_messages(session, location):
    session.extend(turns(20))
    session.compact()
    session.extend(turns(15, start=20))
    before = session.context()
    session.compact()
    session.extend(turns(1, start=35))
    session.undo()
    assert session.context() == [*before, *turns(1, start=35)]
    session.undo()
    assert session.context() == turns(36)
    assert_covered(location, "s")
    with pytest.raises(backscroll.NotFound, match="no compaction"):
        session.undo()


def test_undone_compaction_does_not_come_back_until_the_view_cannot_fit(session):
    count = 0
    while len(session.context()) == 2 * count:
        session.extend(turns(1, start=count))
        count += 1
    session.undo()
    assert session.context() == session.context(background=True) == turns(count)
    session.extend(turns(30, start=count))
    assert checkpoint_of(session.context())


async def test_redo_reads_the_last_span_again_with_the_focus(location, model, server):
    async with backscroll.connect_async(location) as db:
        session = await db.session("s", context_window=16_000, summary_model=model)
        for start in (0, 20):
            await session.extend(turns(20, start=start))
            await session.compact()
        tail = (await session.context())[1:]
        for focus in ("refunds", "invoices"):
            server.on_summary = lambda request, focus=focus: Reply(f"All about {focus}.")
            server.requests.clear()
            await driver.run(session._log(), driver.Order(Trigger.MANUAL, focus, is_redo=True))
            assert any("Step 25:" in request.text and focus in request.text for request in server.summaries)
            assert not any("Step 1:" in request.text for request in server.summaries)
            assert f"All about {focus}." in checkpoint_of(await session.context())
        assert (await session.context())[1:] == tail
    assert_covered(location, "s")


def test_preview_compact_and_undo_on_the_command_line(run, tmp_path):
    (file := tmp_path / "talk.json").write_text(json.dumps(turns(30)))
    terms = ("--session", "s", "--context-window", "16000")
    shown = run("preview", file, *terms)
    assert "Nothing has been compacted" in run("describe", "--session", "s").out
    assert run("preview", *terms, "--json").json["text"] == shown.out.strip()
    assert checkpoint_of(run("compact", *terms).json) == shown.out.strip()
    assert run("undo", "--session", "s").code == 0
    assert "Nothing has been compacted" in run("describe", "--session", "s").out
    assert "no compaction" in run("undo", "--session", "s").err
