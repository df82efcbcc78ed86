import json
import random
import shutil
import sqlite3
import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

import backscroll
from backscroll.record import copying
from backscroll.record.catalogue import find_session
from backscroll.record.logs.host_log import catch_up, link
from backscroll.record.record import Record
from backscroll.store import connect_to
from backscroll.store import copying as rows
from backscroll.store.location import location_of
from backscroll.store.sessions import SessionRow
from backscroll.store.state import LEASE, Holding
from tests.support.logs import write
from tests.support.talk import assistant, prose, tool_step, turns, user

FROZEN = Path(__file__).parents[1] / "store/formats"
pytestmark = pytest.mark.sqlite_only  # these choose their own stores


@pytest.fixture(params=["to the server", "from the server"])
def stores(request, tmp_path, postgres):
    pair = str(tmp_path / "store.db"), postgres.new_store()
    return pair if request.param == "to the server" else pair[::-1]


@pytest.fixture
def files(tmp_path):
    return tmp_path / "source.db", tmp_path / "target.db"


def opened(db, name, model):
    return db.session(name, context_window=1_000_000, clearing="early", retain_tokens=2000, summary_model=model)


def live_through(session):
    """Summaries and batches of stubs in turn, an undone summary, a retraction and pins."""
    session.extend([{"role": "system", "content": "Be brief."}, user("Fix the quokka \0 build.")])
    for round in range(3):
        session.extend(turns(12, start=round * 12))
        assert session.compact().events
        for n in range(round * 30, round * 30 + 30):
            session.extend(tool_step(f"c{n}", "bash", {"command": f"make {n}"}, prose(n, 1000)))
        assert "[Cleared " in json.dumps(session.context(background=False))
    session.compact()
    session.undo()
    session.retract(session.append(user("A wombat, taken back.")))
    session.pin(seq=1)
    session.pin(text="Never touch production.")


def seen(session):
    hits = sorted(hit.seq for hit in session.search("quokka") if hit.seq is not None)
    return json.dumps(session.context(background=False)), session.messages(), session.pins(), session.describe(), hits


def views_while_undoing(where, name):
    with closing(connect_to(location_of(where))) as db:
        record, views = Record(find_session(db, name)), []
        while True:
            view = record.view()
            views.append((view.checkpoint and view.checkpoint.text, [event.message for event in view.live]))
            try:
                record.undo()
            except backscroll.NotFound:
                return views


def fill(where, **parents):
    with backscroll.connect(where) as db:
        for name, parent in parents.items():
            db.session(name, parent=parent).append(user(f"{name} in {Path(where).name}"))


def held(where):
    with backscroll.connect(where) as db:
        return {info.id: db.session(info.id).messages() for info in db.sessions()}


@pytest.mark.slow
def test_copy_reads_and_carries_on_as_its_original(stores, run, model, monkeypatch):
    monkeypatch.setattr(rows, "_PAGE_ROWS", 50)
    monkeypatch.setattr(rows, "_PAGE_BYTES", 20_000)
    source, target = stores
    with backscroll.connect(target) as db:  # so that every id is taken
        live_through(other := opened(db, "other", model))
        others = seen(other)
    with backscroll.connect(source) as db:
        live_through(session := opened(db, "s", model))
        before, (listed,) = seen(session), db.sessions()
    assert run("copy", source, target)[:2] == (0, "1 session: 1 copied\n")
    with backscroll.connect(target) as db:
        assert listed in db.sessions()
        assert seen(copy := opened(db, "s", model)) == before
        assert before[-1] == [1]
        assert not copy.search("wombat")
        assert copy.sync(before[1]) == []
    assert run("--db", target, "doctor").code == 0
    views = views_while_undoing(source, "s")
    assert len(views) > 6
    assert views_while_undoing(target, "s") == views
    with backscroll.connect(target) as db:
        assert opened(db, "s", model).compact().events
        assert seen(opened(db, "other", model)) == others
    assert run("--db", target, "doctor").code == 0


def test_every_table_and_column_is_copied_or_made_again(files):
    made_again = ("sqlite_", "term", "vector", "search_")
    fill(files[0], s=None)
    with closing(sqlite3.connect(files[0])) as raw:
        query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        stored = {row for row in raw.execute(query) if not row[0].startswith(made_again)}
    copied = {(table.name, column) for table in rows.TABLES for column in table.columns}
    assert stored == copied | {("sessions", column) for column in SessionRow._fields}


def test_format_1_source_is_copied_and_left_unchanged(files, postgres, run, model):
    source, target = Path(shutil.copy(FROZEN / "1.sqlite", files[0])), postgres.new_store()
    assert run("copy", source, target).code == 0
    again = run("copy", source, target)
    assert (again.code, "copied" in again.out) == (0, False)
    assert source.read_bytes() == (FROZEN / "1.sqlite").read_bytes()
    with backscroll.connect(target) as db:
        for name, frozen in json.loads((FROZEN / "1.json").read_text()).items():
            session = db.session(name, context_window=3000, summary_model=model)
            assert (session.messages(), session.context()) == (frozen["messages"], frozen["view"])
    assert run("--db", target, "doctor").code == 0


def test_chosen_session_brings_its_descendants_only(files, run):
    fill(files[0], root=None, child="root", grandchild="child", stranger=None)
    assert run("copy", *files, "--session", "child", "--session", "grandchild").out == "2 sessions: 2 copied\n"
    with backscroll.connect(files[1]) as db:
        assert {info.id: info.parent for info in db.sessions()} == {"child": "root", "grandchild": "child"}


def test_different_session_of_the_same_name_is_left_and_gains_no_children(stores, run):
    source, target = stores
    fill(source, s=None, child="s", grandchild="child", free=None)
    fill(target, s=None)
    before, outcome = held(target), run("copy", source, target)
    assert outcome[:2] == (1, "4 sessions: 3 not copied, 1 copied\n")
    assert "session 's' was not copied: the target has a different session of that name" in outcome.err
    assert held(target) == {**before, "free": held(source)["free"]}


def test_second_copy_tells_which_side_has_moved_on(files, run):
    fill(files[0], a=None, b=None, c=None)
    run("copy", *files)
    assert run("copy", *files[::-1]).out == "3 sessions: 3 already there\n"
    fill(files[0], a=None)
    fill(files[1], b=None)
    before, outcome = held(files[1]), run("copy", *files)
    assert outcome[:2] == (1, "3 sessions: 1 not copied, 2 already there\n")
    assert "'a' was not copied: the target has it from before its last change" in outcome.err
    assert held(files[1]) == before


def test_interrupted_copy_leaves_whole_sessions_and_is_finished_by_the_next(stores, run, monkeypatch):
    fill(stores[0], a=None, b=None, c=None)
    index = copying.index_session

    def interrupt(store):
        index(store)
        if store.name == "b":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(copying, "index_session", interrupt)
        assert run("copy", *stores).code
    assert list(held(stores[1])) == ["a"]
    assert run("copy", *stores).out == "3 sessions: 1 already there, 2 copied\n"
    assert held(stores[1]) == held(stores[0])


def test_session_in_use_is_copied_as_it_stood_at_one_moment(stores, run, monkeypatch):
    fill(stores[0], s=None)
    before = held(stores[0])
    monkeypatch.setattr(copying, "_was_forgotten", lambda *_: fill(stores[0], s=None))  # just after its row is read
    assert run("copy", *stores).code == 0
    assert held(stores[1]) == before != held(stores[0])


def test_copy_does_not_wait_for_a_summary_under_way_in_the_source(files, run):
    fill(files[0], s=None)
    with closing(connect_to(files[0])) as db, db.writing():
        find_session(db, "s").put(LEASE, Holding("a worker", time.time()))
    assert run("copy", *files).code == 0
    with closing(connect_to(files[1])) as db, db.reading():
        assert find_session(db, "s").get(LEASE) is None


def test_linked_session_stays_linked_and_goes_on_following_its_log(stores, run, tmp_path):
    said = [user([{"type": "text", "text": text}]) for text in ("a painted zebra", "a striped okapi")]
    logged = [
        {"type": "user/message", "seq": seq, "surfaceOp": "append", "data": {"message": message}}
        for seq, message in enumerate(said)
    ]
    with closing(connect_to(location_of(stores[0]))) as db:
        catch_up(link(db, "s", log := write(tmp_path / "session.v4.jsonl", logged[:1]), format="dsh"))
    assert "1 linked session stays in the hosts' logs" in run("copy", *stores).err
    write(log, logged)
    for word, text in (("zebra", "painted"), ("okapi", "striped")):
        assert text in run("--db", stores[1], "search", word, "--session", "s").out
    assert run("--db", stores[1], "doctor").code == 0


def test_imports_and_forgettings_are_remembered(stores, run, tmp_path):
    source, target = stores
    (logs := tmp_path / "logs").mkdir()
    for name in ("kept", "gone", "later"):
        (logs / f"{name}.jsonl").write_text(f"{json.dumps(user(name))}\n{json.dumps(assistant('Yes.'))}\n")
    run("--db", source, "import", logs)
    run("--db", source, "forget", "--session", "gone", "--yes")
    run("copy", source, target)
    run("--db", target, "forget", "--session", "later", "--yes")
    assert "3 files: 2 forgotten, 1 unchanged" in run("--db", target, "import", logs).err
    assert "1 forgotten" in run("copy", source, target).out
    assert run("copy", source, target, "--session", "later").out == "1 session: 1 copied\n"


@pytest.mark.slow
def test_spills_are_copied_in_bounded_memory(stores, run, monkeypatch):
    monkeypatch.setattr(rows, "_PAGE_BYTES", 100_000)
    monkeypatch.setattr(copying, "index_session", lambda store: None)
    fill(stores[0], s=None)
    texts = [random.Random(seq).randbytes(100_000).hex() for seq in range(200)]
    with closing(connect_to(location_of(stores[0]))) as db, db.writing():
        for seq, text in enumerate(texts):
            find_session(db, "s").events.add_spill(seq, text)
    monkeypatch.setattr("backscroll.store.postgres.connection._MOST_WAITING_BYTES", 100_000)
    tracemalloc.start()
    try:
        assert run("copy", *stores).code == 0
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    with closing(connect_to(location_of(stores[1]))) as db, db.reading():
        assert [find_session(db, "s").events.spill(seq) for seq in range(200)] == texts


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["missing.db", "target.db"], "no such file"),
        (["source.db", "./source.db"], "both the source and the target"),
        (["source.db", "target.db", "--session", "t"], "no session 't'"),
        (["source.db", "postgress://locked:hunter2@127.0.0.1:{port}/postgres"], "TARGET must be"),
        (["source.db", "target.db", "postgresql://locked:hunter2@127.0.0.1:{port}/postgres"], "one SOURCE"),
        (["source.db", "postgresql://locked:hunter2@127.0.0.1:{port}/postgres"], "authentication failed"),
        (
            ["postgresql://backscroll:hunter2@127.0.0.1:{port}/postgres?schema=empty", "target.db"],
            "nothing has been stored",
        ),
    ],
)
def test_mistake_shows_no_password_and_makes_no_file(arguments, said, files, run, postgres, monkeypatch):
    monkeypatch.chdir(files[0].parent)
    fill(files[0], s=None)
    outcome = run("copy", *(argument.format(port=postgres.port) for argument in arguments))
    assert outcome.code
    assert said in outcome.err
    assert "hunter2" not in outcome.out + outcome.err
    assert all(path.name.startswith("source.db") for path in Path().iterdir())
