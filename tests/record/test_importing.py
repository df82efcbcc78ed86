"""Agents' logs are imported whole: late messages, saved output, undone branches, damage and old formats."""

import json
from contextlib import closing

import pytest
import zstandard

from backscroll.errors import InvalidInput
from backscroll.formats.reader.files import read_transcript
from backscroll.record.catalogue import every_session, find_session
from backscroll.record.health import faults_of
from backscroll.record.labels import label
from backscroll.record.logs.host_log import catch_up, link
from backscroll.record.logs.importing import import_file
from backscroll.store import connect_to
from tests.support import logs
from tests.support.logs import claude, claude_call, claude_result, codex, pi, preview, queued, rollback, write
from tests.support.systems import needs_posix


@pytest.fixture
def connection(location):
    with closing(connect_to(location)) as db:
        yield db
        assert list(faults_of(db)) == []


@pytest.fixture
def take(connection, tmp_path):
    def take(rows, name="s.jsonl"):
        return find_session(connection, import_file(connection, write(tmp_path / name, rows)).session)

    return take


def texts(store, origin=None):
    return [store.text(row) for row in store.events.unretracted() if origin in (None, row.origin)]


def retracted(store):
    return [store.text(row) for row in store.events.between() if row.state == "retracted"]


TURN = [claude("user", "start", None), claude_call("ls", "start"), claude_result("ls", "files")]


@pytest.mark.parametrize(
    "rest",
    [
        [queued("use pnpm", "ls-result")],
        [queued("use pnpm", "ls-result", prompt=[{"type": "text", "text": "use pnpm"}], origin={"kind": "human"})],
        [{"type": "queue-operation", "operation": "enqueue", "content": "use pnpm"}, queued("use pnpm", "ls-result")],
        [queued("use pnpm", "ls-result"), claude("user", "use pnpm", "queued-use pnpm")],
        [
            queued("use pnpm", "ls-result", source_uuid="use pnpm"),
            claude_call("x", "?"),
            claude("user", "use pnpm", "x"),
        ],
        [queued("use pnpm", "ls-result")] * 2,
    ],
    ids=["text", "blocks", "enqueued", "drained", "same id", "resumed"],
)
def test_a_message_typed_during_a_turn_is_a_user_event_once(take, rest):
    assert texts(take(TURN + rest), "user") == ["start", "use pnpm"]


def test_words_that_the_user_says_again_after_an_answer_are_kept(take):
    rest = [queued("go on", "ls-result"), claude("assistant", "ok", "queued-go on"), claude("user", "go on", "ok")]
    assert texts(take(TURN + rest), "user") == ["start", "go on", "go on"]


@pytest.mark.parametrize("mark", [{"commandMode": "task-notification"}, {"origin": {"kind": "peer"}}, {"isMeta": True}])
def test_what_others_queue_is_not_the_users(take, mark):
    assert texts(take([*TURN, queued("delete it all", "ls-result", **mark)]), "host") == ["delete it all"]


@pytest.mark.parametrize("name", ["s.jsonl", "s/subagents/agent-1.jsonl", "agent-1.jsonl"])
@pytest.mark.parametrize("named", ["/elsewhere/s/tool-results/a.txt", r"C:\Users\me\s\tool-results\a.txt"])
def test_saved_output_is_read_from_the_sessions_folder(take, run, tmp_path, name, named):
    (folder := tmp_path / "s/tool-results").mkdir(parents=True)
    (folder / "a.txt").write_bytes(b"start\nthe heron is at the end")
    store = take([*TURN[:2], claude_result("ls", preview(named))], name)
    (folder / "a.txt").unlink()
    assert texts(store, "tool") == ["start\nthe heron is at the end"]
    assert "heron is at the end" in run("search", "heron").out


@pytest.mark.parametrize(
    "named", ["other/tool-results/a.txt", "s/tool-results/../../other/tool-results/a.txt", "s/tool-results/link.txt"]
)
@needs_posix("links that any user may make")
def test_saved_output_is_read_from_nowhere_else(connection, tmp_path, named):
    for session in ("s", "other"):
        (tmp_path / session / "tool-results").mkdir(parents=True)
    (private := tmp_path / "other/tool-results/a.txt").write_text("start private")
    (tmp_path / "s/tool-results/link.txt").symlink_to(private)
    log = write(tmp_path / "s.jsonl", [*TURN[:2], claude_result("ls", preview(tmp_path / named))])
    assert "line 3: only a preview is kept" in import_file(connection, log).warnings[0]
    assert texts(find_session(connection, "s"), "tool") == [preview(tmp_path / named)]


@pytest.mark.parametrize("is_live", [False, True], ids=["at once", "row by row"])
@pytest.mark.parametrize("format", logs.REWOUND)
def test_an_undone_order_is_retracted(take, run, format, is_live):
    rows = logs.REWOUND[format]
    for end in range(2 if is_live else len(rows), len(rows) + 1):
        store = take(rows[:end])
    assert (store.name, texts(store), retracted(store)) == ("s", logs.STANDING, ["order: always use tabs", "tabs"])
    assert "tabs" not in run("search", "always tabs").out.replace("always tabs", "")


def test_a_rollback_counts_only_the_users_turns_and_takes_a_compaction_with_it(take):
    notice = codex("user", "<environment_context>\n<cwd>/srv</cwd>\n</environment_context>")
    compacted = logs.codex_row("compacted", message="Always use tabs.")
    rows = [logs.CODEX_HEADER, codex("user", "one"), codex("user", "two"), notice, compacted, codex("user", "three")]
    assert take(rows).graph.current()
    store = take([*rows, rollback(1), rollback(0), rollback(1)])
    assert (texts(store), store.graph.current()) == (["one"], None)
    store = take([*rows, rollback(99), codex("user", "anew")])
    assert (texts(store), store.row().title) == (["anew"], "anew")


@pytest.mark.parametrize("row", [claude, pi])
def test_the_first_request_can_be_taken_back(take, row):
    store = take([row("user", "wrong", None), row("assistant", "ok", "wrong"), row("user", "right", None)])
    assert (texts(store), store.row().title) == (["right"], "right")


def test_forks_that_are_no_rewind_retract_nothing(take):
    store = take(
        [
            *TURN[:2],
            claude_call("pwd", "ls"),
            claude_result("ls", "files"),
            claude_result("pwd", "/srv"),
            claude("assistant", "both", "pwd-result"),
            claude("user", "after a gap", "missing"),
            {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None},
            claude("user", "so far", "b", isCompactSummary=True),
            claude("user", "<command-name>/clear</command-name>", None),
        ]
    )
    assert (len(texts(store)), retracted(store)) == (9, [])


def test_a_branch_to_which_the_user_returns_has_its_seqs_and_checkpoint_again(take):
    compaction = {"type": "compaction", "id": "c", "parentId": "tabs", "summary": "Tabs.", "firstKeptEntryId": "tabs"}
    rows = [*logs.REWOUND["pi"][:5], compaction, *logs.REWOUND["pi"][5:]]
    take(rows[:6])
    assert take(rows).graph.current() is None
    store = take([*rows, pi("user", "back", "c")])
    assert [row.seq for row in store.events.unretracted()] == [0, 1, 2, 3, 4, 7]
    assert (store.graph.current().summary, retracted(store)) == ("Tabs.", ["spaces", "done"])


def test_a_copy_of_a_log_is_the_same_session(take, connection):
    rows = logs.REWOUND["codex"]
    take(rows[:5])
    take(rows, "archived.jsonl")
    assert texts(take(rows[:5], "backup.jsonl")) == logs.STANDING
    assert len(every_session(connection)) == 1


@pytest.mark.parametrize("format", logs.REWOUND)
def test_a_line_torn_anywhere_loses_only_itself(tmp_path, format):
    log = write(tmp_path / "s.jsonl", logs.REWOUND[format])
    whole, lines = read_transcript(log).entries, log.read_bytes().splitlines(keepends=True)
    torn = json.dumps(codex("user", "é"), ensure_ascii=False).encode()
    for damage in [torn[:cut] + end for cut in range(1, len(torn)) for end in (b"\n", b"")] + [b"7\n", b"\0\0\xff\n"]:
        log.write_bytes(b"".join([*lines[:2], damage, *lines[2:]]))
        transcript = read_transcript(log)
        assert transcript.entries == whole, damage
        assert ["line 3: " in warning for warning in transcript.warnings] == [True], damage


@pytest.mark.parametrize(
    "rows",
    [
        [claude("user", "hi", None), claude("user", "x", "hi") | {"message": {"role": "critic", "content": "odd"}}],
        [logs.CODEX_HEADER, codex("user", "hi"), codex("critic", "odd")],
        [{"role": "user", "content": "hi"}, {"role": "critic", "content": "odd"}],
    ],
    ids=["claude-code", "codex", "list"],
)
def test_a_message_with_an_unknown_role_is_the_hosts(take, rows):
    store = take(rows)
    assert (texts(store, "user"), texts(store, "host")) == (["hi"], ["odd"])


def test_append_still_refuses_an_unknown_role(db):
    with pytest.raises(InvalidInput, match="unknown role 'critic'"):
        db.session("s").append({"role": "critic", "content": "odd"})


def test_a_row_that_is_no_message_is_named_and_left_out(connection, tmp_path):
    imported = import_file(connection, write(tmp_path / "s.jsonl", [*TURN, {"type": "user", "message": 7}]))
    assert (imported.added, "line 4: " in imported.warnings[0]) == (3, True)


@pytest.mark.parametrize("is_document", [False, True])
def test_the_oldest_codex_logs_are_read(take, is_document):
    header = {"id": "old", "timestamp": logs.STAMP, "instructions": None}
    context = "<environment_context>\nCurrent working directory: /srv/shop\n</environment_context>"
    items = [codex("user", text)["payload"] for text in (context, "hello")]
    store = take([{"session": header, "items": items}] if is_document else [header, {"record_type": "state"}, *items])
    row = store.row()
    assert (row.name, row.format, row.project, row.started) == ("old", "codex", "/srv/shop", logs.TIME)
    assert texts(store, "user") == ["hello"]


def dsh(seq, kind, data, operation="append"):
    return {"type": kind, "seq": seq, "time": logs.TIME * 1000, "data": data, "surfaceOp": operation}


def dsh_user(seq, text, source=None, operation="append"):
    return dsh(seq, "user/message", {"role": "user", "content": text, "source": source or {"kind": "user"}}, operation)


def dsh_header(version):
    return {"type": "session", "version": version, "id": "s", "createdAt": 1, "cwd": "/srv/shop"}


def test_an_older_dsh_log_is_read_and_then_replaced_by_its_upgrade(take, connection, run, tmp_path):
    block = {"type": "tool-result", "toolCallId": "c", "content": [{"type": "text", "text": "files"}]}
    result = dsh(1, "tool/result", {"message": {"role": "user", "source": {"kind": "tool"}, "content": [block]}})
    checkpoint = dsh_user(
        2, "So far.", {"kind": "plugin", "plugin": "compact"}, {"op": "replace", "start": 0, "end": 1}
    )
    store = take([dsh_header(0), dsh_user(0, "hi"), result, checkpoint], "logs/session.jsonl")
    assert (texts(store, "tool"), store.graph.current().summary) == (["files"], "So far.")
    write(tmp_path / "logs/session.v4.jsonl", [dsh_header(4), dsh_user(1, "hi")])
    assert "1 file: 1 read; 1 other file passed over" in run("import", tmp_path / "logs").err
    assert [texts(store) for store in every_session(connection)] == [["hi"]]


def test_compressed_logs_are_read_and_other_files_counted(run, tmp_path):
    log = write(tmp_path / "logs/rollout-1.jsonl", logs.REWOUND["codex"])
    log.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(log.read_bytes()))
    log.rename(log.with_suffix(".bak"))
    outcome = run("import", log.parent)
    assert (outcome.out, outcome.err) == ("s: 4 new events\n", "1 file: 1 read; 1 other file passed over\n")


def test_a_forgotten_log_stays_forgotten_once_it_is_compressed(run, db, tmp_path):
    run("import", log := write(tmp_path / "logs/rollout-1.jsonl", logs.REWOUND["codex"]))
    db.forget("s")
    log.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(log.read_bytes()))
    log.unlink()
    assert "1 forgotten" in run("import", log.parent).err


DSH_TITLE = {"type": "session/title", "seq": 1, "data": {"title": "Named", "source": {"kind": "provider"}}}


@pytest.mark.parametrize(
    ("rows", "titles"),
    [
        (TURN, [{"type": "custom-title", "customTitle": "Named"}, {"type": "ai-title", "aiTitle": "Guessed"}]),
        (
            TURN,
            [{"type": "summary", "summary": name, "leafUuid": leaf} for name, leaf in (("Named", "ls"), ("No", "?"))],
        ),
        (logs.REWOUND["codex"], [logs.codex_row("event_msg", type="thread_name_updated", thread_name="Named")]),
        (logs.REWOUND["pi"], [{"type": "session_info", "id": "i", "parentId": "done", "name": "Named"}]),
        ([dsh_header(4), dsh_user(0, "start")], [DSH_TITLE]),
    ],
    ids=["claude-code", "claude-code summary", "codex", "pi", "dsh"],
)
def test_a_session_has_its_logs_times_title_and_project(take, connection, rows, titles):
    store = take(rows)
    assert {row.time for row in store.events.between()} == {logs.TIME}
    assert (store.row().title, store.row().project, store.row().last_active) == ("start", "/srv/shop", logs.TIME)
    assert take(rows + titles).row().title == "Named"
    with connection.writing():
        label(store, title="Mine")
    assert take(rows + titles * 2).row().title == "Mine"


def test_codex_names_a_thread_in_its_index(take, tmp_path):
    names = [{"id": id, "thread_name": name} for id, name in (("s", "First"), ("s", "Named"), ("ss", "Other"))]
    write(tmp_path / "session_index.jsonl", names)
    assert take(logs.REWOUND["codex"], "sessions/2026/rollout.jsonl").row().title == "Named"


def test_a_linked_session_has_them_too(connection, tmp_path):
    log = write(tmp_path / "session.v4.jsonl", [dsh_header(4), dsh_user(0, "start"), DSH_TITLE])
    catch_up(record := link(connection, "s", log, format="dsh"))
    row = record.store.row()
    assert (row.title, row.project, record.store.event_row(0).time) == ("Named", "/srv/shop", logs.TIME)


def test_a_row_nested_too_deeply_to_read_is_an_error_and_no_crash(run, tmp_path):
    row = json.dumps(claude("user", "deep", None, "HOLE")).replace('"HOLE"', "[" * 700 + "]" * 700)
    (tmp_path / "s.jsonl").write_text(row)
    assert "nested deeper" in run("import", tmp_path / "s.jsonl").err
