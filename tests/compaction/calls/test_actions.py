import json

import pytest

from backscroll.compaction.calls.actions import attempts_of
from backscroll.history.events import Kind, Part


def attempts(tool, **arguments):
    return attempts_of(Part(Kind.CALL, json.dumps(arguments), tool))


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("sed -n '10,40p' src/tax.py", ["src/tax.py"]),
        ("nl -ba tax.py | sed -n '1,9p;20,$p'", ["tax.py"]),
        ("cd /srv/shop && head -n 20 ../a.txt 'b c.txt' 2>/dev/null", ["/srv/a.txt", "/srv/shop/b c.txt"]),
        ("# both\ncat a.py; echo ---\ntail -5 b.py", ["a.py", "b.py"]),
        ("/bin/zsh -lc 'cd api && cat tax.py'", ["api/tax.py"]),
        (["bash", "-lc", "cat tax.py | head"], ["tax.py"]),
        (["cat", "b c.txt"], ["b c.txt"]),
    ],
)
def test_reads_by_shell_are_reads(command, files):
    assert attempts("shell", command=command) == [("read", file) for file in files]


def test_a_read_is_resolved_against_the_working_folder():
    assert attempts("exec_command", cmd="cat ./tax.py", workdir="/srv/shop") == [("read", "/srv/shop/tax.py")]


@pytest.mark.parametrize(
    ("command", "action"),
    [
        ('rg -n "vat|duty" src | sort', "searched"),
        ("cd api && git -C .. grep vat", "searched"),
        ("cat tax.py | grep vat", "searched"),
        ("find . -name '*.py'", "searched"),
        ("git diff main -- tax.py", "viewed"),
        ("pwd && ls -la", "viewed"),
        ("sed -i 's/a/b/' tax.py", "ran"),
        ("sed -n '1,5w copy.py' tax.py", "ran"),
        ("cat a.py > b.py", "ran"),
        ("cat <<EOF\nls\nEOF", "ran"),
        ("cat setup.sh | sh", "ran"),
        ("cat tax.py && pytest", "ran"),
        ("pytest | grep FAILED", "ran"),
        ("find . -name '*.pyc' -delete", "ran"),
        ("cat $(make path)", "ran"),
        ("cat `make path`", "ran"),
        ("cat 'unclosed", "ran"),
    ],
)
def test_only_a_command_that_just_looks_is_a_look(command, action):
    assert attempts("bash", command=command) == [(action, command)]


def test_paging_does_not_make_another_command():
    assert attempts("bash", command="make test 2>&1 | tail -20") == [("ran", "make test")]


@pytest.mark.parametrize("tool", ["TodoWrite", "todo_write", "write_todos", "update_plan", "ExitPlanMode"])
def test_bookkeeping_is_no_attempt(tool):
    assert attempts(tool, plan="Ship it") == []
