import json
import re
from datetime import UTC, datetime, timedelta

import pytest

import backscroll
from tests.support.talk import assistant, prose, tool_step, user

MONDAY = datetime(2026, 3, 2, 9, tzinfo=UTC)
SHARED = [user("Plan the shop."), assistant("Which store?"), user("The queue runs on Redis."), assistant("Noted.")]


def hours(count):
    return MONDAY + timedelta(hours=count)


@pytest.mark.parametrize("newest", [False, True])
@pytest.mark.parametrize(("forks", "is_restamped"), [(12, False), (12, True), (45, False)])
def test_copies_are_one_hit_and_the_later_reversal_is_found(db, forks, is_restamped, newest):
    for n in range(forks):
        fork = db.session(f"fork{n:02}")
        fork.extend(SHARED, time=hours(n * is_restamped))
        fork.append(user(f"Try variant {n}."), time=hours(200 + n))
    reversal = user(f"From now on the queue runs on Kafka. {prose(1, 60)}")
    db.session("later").extend([*(user(f"Step {n}.") for n in range(9)), reversal], time=hours(100))
    found = [(hit.session, len(hit.copies)) for hit in db.search("queue runs", newest=newest) if hit.exact]
    assert found == [("fork00", forks - 1), ("later", 0)][:: -1 if newest else 1]
    assert any("Kafka" in hit.snippet for hit in db.search("what does the queue run on?", newest=newest))


def test_the_same_words_on_another_occasion_are_no_copy(db):
    for n, subject in enumerate(["shop", "blog"]):
        db.session(subject).extend([user(f"Plan the {subject}."), *SHARED[1:]], time=hours(n))
    assert {(hit.session, hit.copies) for hit in db.search("Redis")} == {("shop", ()), ("blog", ())}


def test_a_list_goes_on_until_each_event_was_given_once(db, run):
    for name in "abc":
        db.session(name).extend(SHARED, time=MONDAY)
        for n in (3, 1, 2, 2, 5):  # a log's times need not rise
            db.session(name).append(user(f"{name}{n}"), time=hours(n))
    whole, paged, offset = db.search(limit=100), [], 0
    while offset is not None:
        paged += (page := db.search(limit=4, offset=offset))
        offset = page.next_offset
    assert len(whole) == 4 + 3 * 5
    assert [(hit.session, hit.seq) for hit in paged] == [(hit.session, hit.seq) for hit in whole]
    assert "there is more: --offset 8" in run("search", "--limit", 4, "--offset", 4).err
    assert "more" not in run("search", "--limit", 4, "--offset", 15).err
    with pytest.raises(backscroll.InvalidInput, match="offset"):
        db.search("Redis", offset=4)


def test_a_list_leaves_out_blank_events(db):
    session = db.session("s")
    session.extend([user("One."), assistant(" \n"), user("Two."), assistant(""), user("Three."), assistant("\n")])
    assert [hit.seq for hit in session.search(limit=3)] == [0, 2, 4]
    assert "That is all" in session.recall({"limit": 3})
    assert [hit.seq for hit in db.search(limit=2)] == [4, 2]


@pytest.fixture
def family(db):
    db.session("7f3a-main", title="Shop", project="/src/shop").append(user("Find the walrus."))
    db.session("7f3a-main-scout", parent="7f3a-main").append(user("Look for a walrus in docs."))
    db.session("7f99", owner="acme").append(user("Feed the heron."))


def test_hits_name_their_title_and_project(db, run, family):
    (hit,) = db.search('"Find the walrus"', limit=1)
    assert (hit.title, hit.project, hit.parent) == ("Shop", "/src/shop", None)
    assert "[/src/shop]  Shop" in run("search", "walrus").out


def test_subagents_are_marked_and_can_be_left_out(db, run, family):
    assert {hit.parent for hit in db.search("walrus")} == {None, "7f3a-main"}
    assert [hit.session for hit in db.search("walrus", subagents=False)] == ["7f3a-main"]
    assert {one.id for one in db.sessions(subagents=False)} == {"7f3a-main", "7f99"}
    for command in (["sessions"], ["search", "walrus"]):
        assert "(subagent of 7f3a-main)" in run(*command).out
        assert "scout" not in run(*command, "--no-subagents").out


def test_commands_that_read_take_a_unique_prefix(run, family):
    assert run("expand", "--seq", 0, "--session", "7f3").out == "Find the walrus.\n"
    assert run("search", "walrus", "--session", "7f3a-main-", "--json").json[0]["session"] == "7f3a-main-scout"
    assert run("describe", "--session", "7f", "--owner", "acme", "--json").json["id"] == "7f99"
    for command in ("export", "outline", "brief"):
        assert "Feed the heron." in run(command, "--session", "7f9").out
    unsure = run("describe", "--session", "7f")
    assert (unsure.code, "7f3a-main" in unsure.err, "7f99" in unsure.err) == (2, True, True)
    assert "7f3a-main" not in run("describe", "--session", "7f3", "--owner", "acme").err


def test_nothing_that_writes_takes_a_prefix(db, run, family):
    assert run("forget", "--session", "7f9", "--yes").code == run("undo", "--session", "7f9").code == 2
    assert db.session("7f9").search() == []
    assert run("search", "--session", "7f9", "--json").json == []


@pytest.fixture
def talk(db):
    session = db.session("s", context_window=16_000)
    session.extend([user("Which port?"), *tool_step("c", "bash", {}, prose(1, 9000)), assistant("Use 8443.")])
    session.extend([user(" "), user("Agreed."), assistant("Done.")])
    return session


def test_expand_shows_the_events_around_a_hit(talk, run):
    page = talk.expand(query="8443", around=2)
    assert page.text == "Use 8443."
    assert ([one.seq for one in page.before], [one.text for one in page.after]) == ([1, 2], ["Agreed.", "Done."])
    assert page.before[1].next_offset == len(page.before[1].text)
    shown = run("expand", "--session", "s", "--seq", 3, "--around", 1).out
    assert re.findall(r"^--- #(\d+)", shown, re.MULTILINE) == ["2", "3", "5"]


@pytest.mark.parametrize("seq", [2, 3])
def test_a_long_neighbour_leaves_room_for_the_hit(talk, seq):
    reply = talk.recall({"seq": seq, "around": 3})
    assert re.findall(r'<event seq="(\d+)"', reply) == ["0", "1", "2", "3", "5", "6"]
    assert "Use 8443." in reply
    assert len(reply) < 4 * 2000
    if seq == 2:
        assert json.loads(reply.rpartition("Next: ")[2]).keys() == {"action", "seq", "offset"}
