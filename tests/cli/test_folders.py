import json

import pytest

from tests.support.shared import TRANSCRIPTS, needs_data
from tests.support.talk import turns, user


@pytest.fixture
def logs(tmp_path):
    for name in ("a", "b"):
        (folder := tmp_path / "logs" / name).mkdir(parents=True)
        (folder / "chat.jsonl").write_text("\n".join(map(json.dumps, [user(f"I am {name}."), *turns(1)])) + "\n")
    (tmp_path / "logs/index.json").write_text('{"version": 1}')
    return tmp_path / "logs"


def test_second_run_reads_only_what_changed(run, logs):
    assert "3 files: 2 read, 1 without messages" in run("import", logs).err
    with (logs / "b/chat.jsonl").open("a") as file:
        file.write(json.dumps(user("More.")) + "\n")
    again = run("import", logs)
    assert "1 unchanged, 1 read" in again.err
    assert again.out.endswith(": 1 new event\n")


def test_files_of_one_name_stay_apart(run, logs):
    run("import", logs)
    assert sorted(session["events"] for session in run("sessions", "--json").json) == [3, 3]
    assert len({hit["session"] for hit in run("search", "I am", "--json").json}) == 2


def test_bad_file_is_named_and_stops_nothing(run, logs):
    (logs / "a/broken.jsonl").write_text(f"{{oops\n{json.dumps(user('x'))}\n")
    outcome = run("import", logs)
    assert outcome.code == 2
    assert "broken.jsonl: line 1" in outcome.err
    assert len(run("sessions", "--json").json) == 2


@needs_data
@pytest.mark.slow
def test_real_logs_of_four_agents_are_searched_together(run):
    assert run("import", *(TRANSCRIPTS / agent for agent in ("claude-code", "codex", "pi", "dsh"))).code == 0
    assert len(run("sessions", "--json").json) == 10
    assert run("search", "E4471", "--json").json[0]["session"] == "session-compacted"
