import json

import pytest

from backscroll.compaction.calls.endings import ending_of
from backscroll.history.events import Kind, Part

NOISE = "compiling one more module\n" * 9


def ending(command, result, failed=False):
    call = Part(Kind.CALL, json.dumps({"command": command}), "bash")
    return ending_of(call, Part(Kind.RESULT, result, failed=failed))[:2]


def codex(state, output=""):
    return f"Chunk ID: 1a\nWall time: 0.1 seconds\nProcess {state}\nOriginal token count: 9\nOutput:\n{output}"


@pytest.mark.parametrize(
    ("result", "status"),
    [
        (codex("exited with code 0", "hello\n"), "done"),
        (codex("exited with code 3", "hello\n"), "failed"),
        (codex("running with session ID 7", "hello\n"), "running"),
        ('{"output":"hello\\n","metadata":{"exit_code":1}}', "failed"),
        ("hello\n\nCommand exited with code 2", "failed"),
        ("Exit code 1\nhello", "failed"),
        ("hello\n[exit code: 1]", "failed"),
        ("hello\n[status: completed, exit code: 1]", "failed"),
        ("hello\n[status: running]", "running"),
        ("hello\n[still running after 9ms; moved to background job bash-1]", "running"),
        ("<status>completed</status>\n<exit_code>0</exit_code>\n<stdout>\nhello\n</stdout>", "done"),
        ("hello\n[Current working directory: /srv]\n[Command finished with exit code 0]", "done"),
        ("\x1b[32mhello\x1b[0m\n(Open file: n/a)\n(Current directory: /srv)\nbash-$", "done"),
    ],
)
def test_a_hosts_framing_gives_the_status_and_is_never_the_outcome(result, status):
    assert ending("./greet", result) == (status, "hello")


def test_output_that_quotes_a_frame_is_only_output():
    assert ending("./show", codex("exited with code 0", "Exit code 1")) == ("done", "Exit code 1")


@pytest.mark.parametrize(
    "result", ["", "(no output)\n\nCommand exited with code 1", codex("exited with code 1"), "[exit code: 1]", "Error"]
)
def test_a_search_with_no_match_is_no_failure(result):
    assert ending("cd src && rg vat", result, failed=True) == ("no_match", "")
    assert ending("make", result, failed=True)[0] == "failed"


def test_a_broken_search_is_a_failure():
    assert ending("rg vat lib", codex("exited with code 2", "rg: lib: missing")) == ("failed", "rg: lib: missing")


@pytest.mark.parametrize(
    ("output", "verdict"),
    [
        ("==== 2 failed, 9 passed in 1s ====\nwrote coverage.xml", "2 failed, 9 passed in 1s"),
        ("Tests: 14 passed, 14 total\nTime: 2 s\nRan all test suites.", "Tests: 14 passed, 14 total"),
        ("ok  \tshop/a\t0.1s\nok  \tshop/b\t(cached)\n?   \tshop/c\t[no test files]", "ok (2 packages)"),
        ("--- FAIL: TestVat (0.0s)\nFAIL\tshop/a\t0.1s\nok  \tshop/b\t0.1s\nFAIL", "--- FAIL: TestVat (0.0s)"),
        ("result: 3 passed; 1 failed\nresult: 0 passed; 0 failed", "result: 3 passed; 1 failed"),
        (f"a.ts(3,1): error TS2304: No such name.\n{NOISE}", "a.ts(3,1): error TS2304: No such name."),
        ("BUILD SUCCESSFUL in 4s\n7 actionable tasks", "BUILD SUCCESSFUL in 4s"),
        ("total is 12\n<string>:3: SyntaxWarning: invalid escape", "total is 12"),
    ],
)
def test_a_run_shows_its_verdict(output, verdict):
    assert ending("make check", NOISE + output) == ("done", f"…{verdict}")


def test_a_quiet_script_is_not_reported_by_its_banner():
    assert ending("npm run build", "> shop@1.0.0 build\n> tsc\n") == ("done", "")


def test_a_file_that_mentions_errors_is_no_outcome():
    assert ending("cat tax.py", f"{NOISE}ValueError: 3 failed") == ("done", "")


def test_a_call_that_the_user_declined_did_not_fail():
    assert ending("npm install", "The user doesn't want to proceed with this tool use.", True) == ("declined", "")
