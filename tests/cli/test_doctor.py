from contextlib import closing

import pytest

from backscroll.store import connect_to
from tests.support.systems import needs_posix
from tests.support.talk import tool_step, turns, user


@pytest.fixture
def spoil(db, model, location):
    session = db.session("s", context_window=8000, summary_model=model)
    session.extend([user("a zeppelin"), *tool_step("c", "lcm_recall", {"query": "x"}, "none"), *turns(30)])
    session.compact()
    session.pop()
    db.close()

    def execute(statement):
        with closing(connect_to(location)) as raw, raw.writing():
            raw.execute(statement)

    return execute


def test_sound_database_and_install_exit_0(run, spoil):
    run("dsh", "install")
    outcome = run("doctor")
    assert (outcome.code, outcome.out.count(": ok")) == (0, 2)


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        ("DELETE FROM nodes WHERE id = (SELECT min(id) FROM nodes)", "not under exactly one path"),
        ("UPDATE events SET state = 'live' WHERE id & 255 = 4", "yet under a summary"),
        ("DELETE FROM bodies WHERE id & 255 = 4", "event 4 is missing"),
        ("UPDATE bodies SET body = (SELECT body FROM bodies WHERE id & 255 = 4) WHERE id & 255 = 0", "not the message"),
        ("UPDATE bodies SET body = substr(body, 1, 1) WHERE id & 255 = 4", "damaged"),
    ],
)
def test_broken_promise_exits_1(run, spoil, damage, told):
    spoil(damage)
    outcome = run("doctor")
    assert outcome.code == 1
    assert told in outcome.out


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM term_lengths",
        "DELETE FROM term_totals",
        "INSERT INTO search_1 (search_1) VALUES ('delete-all')",
        "DELETE FROM search_1_data WHERE id > 10",
        "DROP TABLE search_1",
    ],
)
@pytest.mark.sqlite_only
def test_lost_index_is_found_and_rebuilt(run, spoil, damage):
    run("doctor", "--rebuild-index")
    spoil(damage)
    assert "--rebuild-index" in run("doctor").out
    assert run("doctor", "--rebuild-index").code == 0
    assert run("search", "zeppelin", "--json").json[0]["score"] > 0


@pytest.mark.sqlite_only
@needs_posix("file modes")
def test_readable_file_and_moved_interpreter_are_told(run, spoil, tmp_path):
    (tmp_path / "test.db").chmod(0o644)
    run("dsh", "install", "--set", "python=/no/such/python")
    outcome = run("doctor")
    assert outcome.code == 1
    assert "chmod 600" in outcome.out
    assert "/no/such/python cannot run" in outcome.out
