import json

import pytest

from backscroll.compaction.checkpoint import ledger
from backscroll.compaction.checkpoint.phrases import ENGLISH
from tests.support.talk import chat_events, checkpoint_of, tool_step, turns, user


def events_of(*steps):
    return chat_events([message for at, step in enumerate(steps) for message in tool_step(f"c{at}", *step)])


def lines(deeds, room=1000):
    return ledger.write(deeds, room, ENGLISH).split("\n")[2:-1]


def test_a_review_by_shell_lists_files_and_searches():
    events = events_of(
        ("bash", {"command": "sed -n 1,90p tax.go"}, "}\n" * 90),
        ("bash", {"command": "nl -ba tax.go | sed -n 90,180p"}, "}\n" * 90),
        ("bash", {"command": "cat rates.go && rg duty"}, "}\n" * 90),
        ("bash", {"command": "rg levy"}, "Command exited with code 1"),
        ("update_plan", {"plan": []}, "Plan updated"),
    )
    assert lines(ledger.collect([], events)) == [
        "#2 read tax.go",
        "#4 read rates.go",
        "#4 searched cat rates.go && rg duty",
        "#6 searched rg levy → no match",
    ]


def test_a_polled_command_gets_its_verdict_even_after_a_compaction():
    running = "Chunk ID: 1\nProcess running with session ID 7\nOutput:\n"
    events = events_of(
        ("exec_command", {"cmd": "make test"}, running),
        ("write_stdin", {"session_id": 7}, f"{running}1 failed"),
        ("write_stdin", {"session_id": 7}, "Chunk ID: 3\nProcess exited with code 1\nOutput:\n"),
    )
    earlier = ledger.collect([], events[:2])
    assert lines(earlier) == ["#0 ran make test → still running"]
    stored = [ledger.Deed(*deed) for deed in json.loads(json.dumps(earlier))]
    assert ledger.collect(stored, events[2:]) == ledger.collect([], events)
    assert lines(ledger.collect([], events)) == ["#4 ran make test → FAILED: 1 failed"]


def test_the_common_folder_is_written_once_and_can_be_restored():
    paths = [f"/home/ada/work/shop/{name}.py" for name in "abcde"] + ["/home/ada/work/shop-old/f.py"]
    deeds = ledger.collect([], events_of(*(("edit", {"path": path}, "done") for path in paths)))
    assert lines(deeds)[:2] == ["ROOT=/home/ada/work/shop", "#0 changed $ROOT/a.py"]
    whole = ledger.with_whole_paths(ledger.write(deeds, 1000, ENGLISH))
    assert all(f"changed {path}\n" in whole for path in paths)


def test_searches_do_not_crowd_out_a_test_run():
    searches = (("bash", {"command": f"rg word{n}"}, "a.py:1") for n in range(50))
    deeds = ledger.collect([], events_of(("bash", {"command": "pytest"}, "3 passed"), *searches))
    assert lines(deeds, 80)[0] == "#0 ran pytest → 3 passed"


def shell(command, output):
    return "bash", {"command": command}, output


FAILS = "1 failed\n[exit code: 1]"


@pytest.mark.parametrize(
    ("failed", "passed", "is_open"),
    [
        ("pytest tests/test_tax.py -x", "uv run pytest -q tests/test_tax.py 2>&1 | tail -5", False),
        ("python -m pytest tests/test_tax.py::test_vat", "cd /shop && pytest tests", False),
        ("go vet ./... && go test -run TestVat ./tax/", "CI=1 go test ./... -count=1", False),
        ("npm run test", "npm test", False),
        ("gh pr create --title Tax", "gh pr create --repo ada/shop --title Tax", False),
        ("mvn test", "mvn -q test", False),
        ("make test", "make -j4 test", False),
        ("cargo test vat", "cargo test", False),
        ("./gradlew test", "./gradlew clean test", False),
        ("python tests/test_tax.py", "python3 tests/test_tax.py", False),
        ("python manage.py test shop", "python manage.py test", False),
        ("go test .", "go test ./...", False),
        ("make lint test", "make lint", True),
        ("cargo test", "cargo test vat", True),
        ("go test ./...", "go test .", True),
        ("npm test --prefix api", "npm test --prefix web", True),
        ("npm test -w api", "npm test -w web", True),
        ("pytest", "pytest --collect-only -q", True),
        ("pytest", "pytest --ignore=tests/test_tax.py", True),
        ("pytest -q", "pytest -q unit", True),
        ("mvn test", "mvn test -Dtest=OtherTest", True),
        ("mvn test", "mvn test -DskipTests", True),
        ("git push origin main", "git push origin main --dry-run", True),
        ("pytest", "pytest tests/test_tax.py", True),
        ("pytest tests/test_tax.py", "pytest tests/test_tax.py -k other", True),
        ("pytest tests/test_tax.py", "pytest tests/test_cart.py", True),
        ("cd api && make test", "cd web && make test", True),
        ("make test", "make lint", True),
        ("./deploy staging", "./deploy production", True),
    ],
)
def test_a_failure_stays_until_a_run_that_covers_it_passes(failed, passed, is_open):
    events = events_of(shell(failed, FAILS), shell(passed, "3 passed"))
    deeds = ledger.collect(ledger.collect([], events[:2]), events[2:])
    assert any("FAILED" in line for line in lines(deeds)) == is_open
    assert bool(ledger.standing(events).failures) == is_open


@pytest.mark.parametrize(("folder", "is_open"), [("/my shop/api", False), ("/my shop/web", True)])
def test_a_run_in_another_working_folder_mends_nothing(folder, is_open):
    failed = "exec_command", {"cmd": "npm test", "workdir": "/my shop/api"}, FAILS
    events = events_of(failed, ("exec_command", {"cmd": "npm test", "workdir": folder}, "3 passed"))
    assert bool(ledger.standing(events).failures) == is_open
    assert ("cd " in lines(ledger.collect([], events))[-1]) == is_open


def test_a_commit_mends_one_that_a_hook_refused():
    events = events_of(shell("git commit -m Tax", FAILS), shell("git commit -m Levy", "[main 1a2b3c4] Levy"))
    assert lines(ledger.collect([], events)) == ["#2 commit 1a2b3c4 Levy"]


@pytest.mark.parametrize(
    ("again", "is_open"),
    [({"id": 7, "sum": 5}, False), ({"id": 7, "sum": "5", "why": "late"}, False), ({"id": 8}, True)],
)
def test_a_call_is_mended_by_one_with_the_same_values(again, is_open):
    refused = "issue_refund", {"id": 7, "sum": "5"}, "bad call\n[exit code: 1]"
    assert bool(ledger.standing(events_of(refused, ("issue_refund", again, "refunded"))).failures) == is_open


def test_an_action_that_was_taken_twice_is_listed_twice():
    outcomes = ["refund re_1", "refund re_2", "over the limit\n[exit code: 1]"]
    shown = lines(ledger.collect([], events_of(*(("issue_refund", {"id": 7}, outcome) for outcome in outcomes))))
    assert [line.partition("→ ")[2] for line in shown] == ["refund re_1", "refund re_2", "FAILED: over the limit"]


@pytest.mark.parametrize(
    ("tool", "result", "is_changed"),
    [
        ("write_file", "[Errno 13] Permission denied: 'a.py'", False),
        ("edit_file", "String not found in file", False),
        ("write_file", '{"ok": false, "error": "disk full"}', False),
        ("write_file", '{"ok": true, "error": null}', True),
        ("write_file", "Wrote src/errors/cannot_pay.py", True),
        ("mcp__github__create_review_comment", "ok", False),
        ("mcp__github__create_or_update_file", "ok", True),
        ("delete", "ok", True),
    ],
)
def test_a_file_is_listed_as_changed_only_if_it_was(tool, result, is_changed):
    assert bool(ledger.standing(events_of((tool, {"path": "a.py"}, result))).changed) == is_changed


def test_a_pipe_does_not_hide_a_failing_test():
    deeds = ledger.collect([], events_of(shell("pytest | tail -1", "2 failed, 9 passed")))
    assert lines(deeds) == ["#0 ran pytest → FAILED: 2 failed, 9 passed"]


def test_a_rare_action_outranks_look_ups():
    orders = (("get_order", {"id": n}, "shipped") for n in range(90))
    notes = (("add_note", {"id": n}, "saved") for n in range(90))
    deeds = ledger.collect([], events_of(("issue_refund", {"id": 7}, "refunded 40.00"), *orders, *notes))
    shown = lines(deeds, 120)
    assert shown[0] == '#0 ran issue_refund {"id": 7} → refunded 40.00'
    assert sum("add_note" in line for line in shown) > sum("get_order" in line for line in shown)


def test_a_commit_keeps_its_hash_and_subject_until_it_is_amended():
    events = events_of(
        shell("git add -A && git commit -m 'Round once'", "[main 1a2b3c4] Round once\n 1 file changed"),
        shell("git commit -qm 'Add VTA' && git log --oneline -2", "5d6e7f8 Add VTA\n1a2b3c4 Round once"),
        shell("git commit -m 'Add levy'", "[main 2b3c4d5] Add levy\n 1 file changed"),
        shell("git commit --amend -m 'Add duty' && git push", "[main 9f8e7d6] Add duty\n 1 file changed"),
    )
    assert lines(ledger.collect([], events)) == [
        "#0 commit 1a2b3c4 Round once",
        "#2 commit 5d6e7f8 Add VTA",
        "#6 commit 9f8e7d6 Add duty",
        "#6 ran git push",
    ]
    assert len(ledger.standing(events).commits) == 3


def test_what_a_command_did_besides_a_check_outlives_the_check():
    events = events_of(shell("pytest && git push", "3 passed"), shell("pytest", "4 passed"))
    assert lines(ledger.collect([], events)) == ["#0 ran git push", "#2 ran pytest → 4 passed"]


def test_a_failed_edit_does_not_undo_an_earlier_one():
    events = events_of(("edit", {"path": "tax.py"}, "done"), ("edit", {"path": "tax.py"}, "Error: not found"))
    changed, _, failures = ledger.standing(events)
    assert [deed.seq for deed in (*changed, *failures)] == [0, 2]


def test_an_outcome_that_says_nothing_is_left_out():
    dump = "0000000 a b c d\n" * 20 + "0000131"
    assert lines(ledger.collect([], events_of(shell("./emit | od -c", dump)))) == ["#0 ran ./emit | od -c"]


def test_a_stray_path_does_not_spoil_the_root():
    paths = [f"/home/ada/work/shop/{name}.py" for name in "abcde"] + ["/tmp/x.py", "/etc/y.conf"]
    deeds = ledger.collect([], events_of(*(("edit", {"path": path}, "done") for path in paths)))
    assert lines(deeds)[0] == "ROOT=/home/ada/work/shop"


def test_failure_from_before_a_change_says_so(db):
    session = db.session("s", context_window=8000)
    session.extend(
        [user("Lint it."), *tool_step("a", "bash", {"command": "make lint"}, "error: unused\n[exit code: 1]")]
    )
    session.extend(tool_step("b", "write_file", {"path": "/srv/a.py", "content": "x"}, "ok"))
    session.extend([*tool_step("c", "bash", {"command": "make test"}, "1 failed\n[exit code: 1]"), *turns(12)])
    session.compact()
    failures = [line for line in checkpoint_of(session.context()).split("\n") if "FAILED" in line]
    assert ["not run again" in line for line in failures] == [True, False]


@pytest.mark.parametrize(
    ("tool", "task"), [("spawn_agent", {"message": "Review tax.go"}), ("Agent", {"description": "Review tax.go"})]
)
def test_a_subagent_is_listed_by_its_task(tool, task):
    arguments = {"agent_type": "explorer", "model": "small", "reasoning_effort": "high", "fork_context": True} | task
    assert lines(ledger.collect([], events_of((tool, arguments, "Sound.")))) == [
        f"#0 ran {tool} Review tax.go → Sound."
    ]


@pytest.mark.parametrize(
    ("tool", "result", "line"),
    [
        ("read", "File does not exist.", None),
        ("read", 'Error: cannot read "a.py"', None),
        ("read", "1\tprint('File does not exist.')", "read a.py"),
        ("read", "error: the disk is full", "read a.py"),
        ("edit", "File does not exist.", "tried to change a.py → FAILED: File does not exist."),
        ("edit", "Found 2 matches of it.", "tried to change a.py → FAILED: Found 2 matches of it."),
        ("edit", "No changes made to a.py.", "tried to change a.py → FAILED: No changes made to a.py."),
        ("edit", "The user doesn't want to go on.", "tried to change a.py → declined by the user"),
    ],
)
def test_file_that_was_not_read_or_changed_is_known_without_a_flag(tool, result, line):
    assert lines(ledger.collect([], events_of((tool, {"path": "a.py"}, result)))) == ([f"#0 {line}"] if line else [])
