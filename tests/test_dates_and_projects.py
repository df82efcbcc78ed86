import json
import re
from datetime import UTC, datetime, timedelta

import pytest

import backscroll
from tests.support.talk import assistant, checkpoint_of, turns, user


def noon(day):
    """Local, as the dates that we show are."""
    return datetime(2026, 3, day, 12).astimezone()


@pytest.fixture
def history(db):
    """The sessions are written in another order than they took place, and two overlap."""
    for id, project, days in [
        ("b", "/work/shop", (9, 14)),
        ("c", "C:\\code\\blog", (11, 12)),
        ("a", "/work/shop", (2, 3)),
    ]:
        session = db.session(id, project=project)
        session.append(user("<system-reminder>Be brief.</system-reminder>"), time=noon(days[0]))
        for day in days:
            session.append(user(f"Which queue\nfor {id}?"), time=noon(day))
            session.append(assistant(f"We decided on kafka, day {day}."), time=noon(day))
    return db


def days_of(hits):
    return [hit.time.astimezone().day for hit in hits]


def test_sessions_have_titles_projects_and_their_real_dates(history):
    first, *_ = listed = history.sessions()
    assert [one.id for one in listed] == ["b", "c", "a"]
    assert (first.title, first.project, first.parent, first.events) == ("Which queue for b?", "/work/shop", None, 5)
    assert (first.started, first.updated) == (noon(9), noon(14))
    history.session("b", title="Queues").append(user("More."), time=noon(1))
    assert (history.sessions()[0].title, history.sessions()[0].started) == ("Queues", noon(1))


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({"project": "/work/shop/"}, "ba"),
        ({"project": "blog"}, "c"),
        ({"project": "sho"}, ""),
        ({"since": noon(13)}, "b"),
        ({"since": noon(3), "until": noon(10)}, "ba"),
        ({"parent": "a"}, ""),
    ],
)
def test_sessions_are_filtered(history, filters, ids):
    assert "".join(one.id for one in history.sessions(**filters)) == ids


def test_search_goes_across_sessions_by_project_and_time(history):
    assert sorted(days_of(history.search("kafka", project="shop", since=noon(3), until=noon(14)))) == [3, 9]
    assert days_of(history.search("kafka", newest=True, limit=3)) == [14, 12, 11]
    assert days_of(history.search(origin="user", until=noon(12), limit=3)) == [11, 9, 3]
    assert days_of(history.session("b").search("afk", since=noon(10))) == [14]  # found by the scan


async def test_the_async_api_has_the_same(tmp_path):
    async with backscroll.connect_async(tmp_path / "a.db") as db:
        await (await db.session("s", title="T", parent="p")).append(user("kafka"))
        assert [one.title for one in await db.sessions(parent="p")] == ["T"]
        assert abs((await db.search("kafka"))[0].time - datetime.now(UTC)) < timedelta(minutes=1)


@pytest.mark.parametrize("time", [datetime(2026, 3, 1), "2026-03-01", datetime.max.replace(tzinfo=UTC)])
def test_a_bad_time_is_refused_and_nothing_is_stored(db, time):
    with pytest.raises(backscroll.InvalidInput, match="time must be"):
        db.session("s").append(user("Hi."), time=time)
    assert db.session("s").messages() == []


def test_the_tool_takes_dates_and_shows_them(history):
    session = history.session("b")
    assert re.findall('date="(.*?)"', session.recall({"query": "kafka", "until": "2026-03-09"})) == ["2026-03-09 Mon"]
    assert 'time="2026-03-14 12:00"' in session.recall({"seq": 4})
    assert "since must be a date" in session.recall({"query": "kafka", "since": "last week"})


def test_the_command_line_takes_dates_and_projects(history, run):
    hits = json.loads(run("search", "kafka", "--project", "shop", "--since", "2026-03-03", "--newest", "--json").out)
    assert [hit["time"] for hit in hits] == [noon(day).timestamp() for day in (14, 9, 3)]
    (line,) = run("sessions", "--until", "2026-03-02").out.splitlines()[1:]
    assert re.search(r"2026-03-03 12:00 .* a  \[/work/shop\]  Which queue for a\?$", line)
    assert run("expand", "--session", "b", "--origin", "assistant", "--newest").out == "We decided on kafka, day 14.\n"


def test_tomorrow_keeps_its_meaning_for_the_summariser_and_in_the_checkpoint(db, model, server):
    session = db.session("s", context_window=8000, summary_model=model)
    session.append(user("Never deploy before tomorrow."), time=noon(9))
    session.extend(turns(20), time=noon(14))
    session.compact()
    assert '<date>2026-03-09 Mon</date>\n<event seq="0"' in "".join(request.text for request in server.summaries)
    assert all("<date>" in request.text for request in server.summaries if 'origin="user">' in request.text)
    checkpoint = checkpoint_of(session.context())
    assert "up to 2026-03-14 Sat" in checkpoint
    assert '<said seq="0" date="2026-03-09 Mon">Never deploy before tomorrow.' in checkpoint


@pytest.mark.parametrize("padding", [1, 17])
def test_a_title_shows_no_credential_once_the_session_redacts(db, padding):
    db.session("s").append(user("word " * padding + "ghp_" + "Zx9Qw7Lm1" * 4))
    db.session("s", redact=True)
    assert "Zx9Q" not in db.sessions()[0].title
