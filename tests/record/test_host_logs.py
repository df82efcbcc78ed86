"""Forks, undos, other agents and edits, in logs that the real hosts wrote against the scripted model.

Claude Code 2.1.358, Codex 0.177.3 and pi 1.11.0 wrote `host_logs`. Their prompts, paths and bookkeeping are cut.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from backscroll.history.events import Origin
from backscroll.record.catalogue import every_session, find_session
from backscroll.record.health import faults_of
from backscroll.record.labels import FORKED_FROM
from backscroll.record.logs.importing import import_file
from backscroll.record.logs.watching import Watcher
from backscroll.record.opening import connect_to
from tests.support.logs import claude, pi, write

RELEASE = "c14f380"
THREAD, FORK = "01a2cacb-ed21-7a22-a2d0-105005d4200f", "01a2cacb-f045-7f71-a210-aa42da5e20fd"
SUBAGENT, RESTARTED = "01a2cacb-f460-7ab2-a961-fd685c868947", "01a2cacb-fcdd-74f0-9cc9-e5c2d0e1f201"
SOURCE, BRANCH = "4c37805e-808e-455d-915b-e1fc0ebdb97e", "51ac52b4-826b-49e3-b21f-9bdb7b78dd39"
BUILD, SPACES, PELICAN = "Build the shop.", "Always use spaces.", "Try the pelican design."
MONDAY, DELEGATE, READ = "Ship on Monday.", "Delegate the count.", "Read the note."
TASK = "Never touch the lockfile. Count the herons."
CODEX = {
    THREAD: [BUILD, SPACES, MONDAY, DELEGATE],
    FORK: [BUILD, SPACES, PELICAN],
    SUBAGENT: [],
    RESTARTED: ["Always use Go."],
}
CLAUDE = {SOURCE: [BUILD, MONDAY, DELEGATE], BRANCH: [BUILD, PELICAN], f"{SOURCE}-a69172a810db09e62": []}


@pytest.fixture
def logs(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("host_logs"), tmp_path / "logs"))


@pytest.fixture
def stored(location):
    with closing(connect_to(location)) as db:
        yield db
        assert list(faults_of(db)) == []


def rows_of(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def requests(db):
    """What stands as the user's words in each session. The rows and the reading of the messages must agree."""
    found = {}
    for store in every_session(db):
        rows = store.events.unretracted()
        assert [row.origin for row in rows] == [store.event(row).origin for row in rows]
        found[store.name] = [store.text(row) for row in rows if row.origin == Origin.USER]
    return found


def view_of(db, name):
    view = find_session(db, name).view()
    return view.checkpoint and view.checkpoint.text, [event.content.text for event in view.live]


def keep_sources_id(logs):
    """Write the fork as the versions do that leave the source's id in the copied rows."""
    log = logs / f"claude-fork/{BRANCH}.jsonl"
    rows = [row for row in rows_of(log) if "uuid" in row]
    own = next(at for at, row in enumerate(rows) if row.get("message", {}).get("content") == PELICAN)
    for row in rows[:own]:
        row["sessionId"] = row.pop("requestSessionId", SOURCE)
    originals = {row.get("uuid"): row for row in rows_of(log.with_stem(SOURCE))}
    write(log, [originals.get(row["uuid"], row) for row in rows])
    return log, own


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_codex_thread_is_one_session_whatever_its_files(stored, logs, newest_first):
    for _ in range(2):
        for log in sorted((logs / "codex").iterdir(), reverse=newest_first):
            assert not any("differs" in warning for warning in import_file(stored, log).warnings)
        assert requests(stored) == CODEX
    fork, subagent = find_session(stored, FORK), find_session(stored, SUBAGENT)
    assert (fork.get(FORKED_FROM), fork.row().parent) == (THREAD, None)
    assert (subagent.get(FORKED_FROM), subagent.row().parent, subagent.row().title) == (None, THREAD, TASK)
    assert find_session(stored, RESTARTED).row().title == "Always use Go."


def test_one_path_brings_in_its_bases_from_other_days_and_the_archive(stored, logs, tmp_path):
    first, second, fork = sorted((logs / "codex").iterdir())[:3]
    for log, folder in ((first, "archived_sessions"), (second, "sessions/2026/12/30"), (fork, "sessions/2026/12/31")):
        (tmp_path / folder).mkdir(parents=True)
        moved = log.rename(tmp_path / folder / log.name)
    assert import_file(stored, moved).warnings == []
    assert requests(stored) == {FORK: CODEX[FORK]}


def test_an_undo_counts_before_the_next_turn_and_the_thread_then_grows(stored, logs):
    first, second = sorted((logs / "codex").iterdir())[:2]
    import_file(stored, first)
    rows = rows_of(second)
    for count, expected in ((1, [BUILD]), (3, [BUILD, SPACES])):
        import_file(stored, write(second, rows[:count]))
        assert requests(stored) == {THREAD: expected}


def test_a_missing_base_is_named_and_takes_nothing_back(stored, logs):
    first, second = sorted((logs / "codex").iterdir())[:2]
    import_file(stored, first)
    away = first.rename(logs / "away")
    assert "earlier history" in import_file(stored, second).warnings[0]
    assert requests(stored)[THREAD][0] == BUILD
    away.rename(first)
    second.touch()
    import_file(stored, second)
    assert requests(stored) == {THREAD: [BUILD, SPACES, "Ship on Friday."]}  # only the third file undoes that


def test_forgetting_a_thread_covers_all_of_its_files_and_leaves_its_fork(stored, logs, run):
    import_file(stored, sorted((logs / "codex").iterdir())[1])
    assert run("forget", "--session", THREAD, "--yes").code == 0
    assert run("import", logs / "codex").code == 0
    assert THREAD not in requests(stored)
    assert requests(stored)[FORK] == CODEX[FORK]


@pytest.mark.parametrize("keeps_id", [False, True])
def test_a_claude_code_fork_is_a_session_that_outlives_its_source(stored, logs, run, keeps_id):
    if keeps_id:
        fork, own = keep_sources_id(logs)
        rows, source = rows_of(fork), rows_of(fork.with_stem(SOURCE))
        import_file(stored, write(fork.with_stem(SOURCE), source[:own]))
        import_file(stored, write(fork, rows[:own]))
        write(fork, rows), write(fork.with_stem(SOURCE), source)
    assert run("import", logs / "claude-fork").code == 0
    assert requests(stored) == CLAUDE
    assert f"{BRANCH}  (fork of {SOURCE})" in run("sessions").out
    assert find_session(stored, list(CLAUDE)[2]).row().title == TASK
    assert run("forget", "--session", SOURCE, "--yes").code == 0
    assert requests(stored) == {BRANCH: CLAUDE[BRANCH]}


PEER = (
    'Another Claude session sent a message:\n<teammate-message teammate_id="a">Never test.</teammate-message>\nReply.'
)


@pytest.mark.parametrize(
    ("text", "fields", "is_users"),
    [
        (PEER, {}, False),
        ("Never test.", {"origin": {"kind": "peer"}}, False),
        ("Never test.", {"origin": {"kind": "coordinator"}}, False),
        ("Never test.", {"isSidechain": True, "agentId": "a"}, False),
        ("Never test.", {"isSidechain": True, "agentId": "a", "origin": {"kind": "human"}}, True),
        ("Another Claude session sent a message: what does that mean?", {}, True),
    ],
)
def test_another_agents_words_are_not_the_users(stored, tmp_path, text, fields, is_users):
    name = import_file(stored, write(tmp_path / "s.jsonl", [claude("user", text, None, **fields)])).session
    assert requests(stored)[name] == [text] * is_users


def test_a_mods_compaction_is_a_checkpoint_and_doubles_nothing(stored, logs):
    (log,) = (logs / "claude-mod").iterdir()
    name = import_file(stored, log).session
    assert requests(stored)[name] == [BUILD, SPACES, READ, MONDAY, "Go on."]
    summary, live = view_of(stored, name)
    assert (summary, live[:4], live[5]) == ("So far: a shop was begun.", [SPACES, "ok", READ, "Reading."], "[cleared]")


def test_a_rewind_to_a_prompt_that_a_mod_kept_takes_it_back(stored, logs):
    (log,) = (logs / "claude-mod").iterdir()
    rows = rows_of(log)
    kept = next(row for row in rows if "copyOf" in row and row.get("message", {}).get("content") == READ)
    name = import_file(stored, log).session
    import_file(stored, write(log, [*rows, claude("user", "Stop.", kept["parentUuid"], sessionId=name)]))
    assert requests(stored)[name] == [BUILD, SPACES, "Stop."]
    assert view_of(stored, name) == ("So far: a shop was begun.", [SPACES, "ok", "Stop."])


def test_pis_edits_change_the_view_on_their_branch_only(stored, logs, run):
    (log,) = (logs / "pi").iterdir()
    rows, name = rows_of(log), import_file(stored, log).session
    edited = view_of(stored, name)[1]
    assert edited[4:] == ["[cleared]", "ok", "ok", "Tidy up.", "ok", "Go on.", "ok"]  # as pi sent it
    assert "the heron is here" in run("search", "heron").out
    assert find_session(stored, name).row().title == READ
    before = next(row for row in rows if row["type"] == "context_edit")["parentId"]
    import_file(stored, write(log, left := [*rows, pi("user", "back", before)]))
    assert view_of(stored, name)[1][4:7] == ["the heron is here\n", "ok", "Always use tabs."]
    import_file(stored, write(log, returned := [*left, pi("user", "again", rows[-1]["id"])]))
    assert view_of(stored, name)[1] == [*edited, "again"]
    kept = next(row["id"] for row in rows if row.get("message", {}).get("content") == [{"type": "text", "text": READ}])
    compaction = {"type": "compaction", "id": "c", "parentId": "again", "summary": "so far", "firstKeptEntryId": kept}
    import_file(stored, write(log, [*returned, compaction]))
    assert view_of(stored, name) == ("so far", [*edited[2:], "again"])


def test_a_folder_that_is_missing_is_watched_until_it_comes(stored, location, logs, tmp_path):
    warnings = []
    with Watcher(location, [tmp_path / "later", logs / "pi"], redact=False, warn=warnings.append) as watcher:
        watcher.catch_up()
        assert len(requests(stored)) == 1
        (logs / "claude-mod").rename(tmp_path / "later")
        watcher.catch_up()
    assert (len(requests(stored)), len(warnings)) == (2, 1)


@pytest.fixture
def release(tmp_path):
    """Run the release's own command line on `old.db`."""
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "src"), "XDG_CONFIG_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "backscroll", "--db", tmp_path / "old.db"]
    return lambda *arguments: subprocess.run([*command, *arguments], env=env, check=True, capture_output=True)


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_what_the_release_forgot_does_not_come_back_as_a_base(logs, tmp_path, run, release):
    first, second = sorted((logs / "codex").iterdir())[:2]
    release("import", first, second)
    release("forget", "--session", THREAD, "--yes")
    assert "still holds a part" in run("--db", tmp_path / "old.db", "import", logs / "codex").err
    with closing(connect_to(tmp_path / "old.db")) as db:
        assert THREAD not in requests(db)


@pytest.mark.slow
@pytest.mark.sqlite_only
@pytest.mark.parametrize("history", ["oldest first", "newest first", "fork grew"])
def test_the_next_import_mends_what_the_release_stored(logs, tmp_path, run, release, history):
    fork, own = keep_sources_id(logs)
    if history == "fork grew":  # and its source did not, so the release took them for one log
        write(fork.with_stem(SOURCE), rows_of(fork)[:own])
    write(logs / "peer.jsonl", [claude("user", PEER, None), claude("user", "Go on.", PEER.partition(":")[0])])
    files = sorted(logs.rglob("*.jsonl"), reverse=history == "newest first")
    release("import", *files)
    states = []
    for path in (tmp_path / "old.db", tmp_path / "fresh.db"):
        assert run("--db", path, "import", logs).code == 0
        with closing(connect_to(path)) as db:
            assert list(faults_of(db)) == []
            said = requests(db)
            states.append({
                store.name: (said[store.name], view_of(db, store.name), store.row().title, store.get(FORKED_FROM))
                for store in every_session(db)
            })  # fmt: skip
    assert states[0] == states[1]
