"""What the commands say on standard error about their own results."""

import json

import pytest

from tests.support.talk import assistant, prose, tokens_of, tool_step, user


@pytest.fixture
def file(tmp_path):
    steps = [message for n in range(12) for message in tool_step(f"c{n}", "bash", {"command": "ls"}, prose(n, 3000))]
    path = tmp_path / "chat.json"
    path.write_text(json.dumps([user("The vault code is 4471."), *steps, assistant("Done.")]))
    return path


def test_compact_reports_the_clearing_in_the_view_that_it_writes(run, file):
    done = run("compact", file, "--context-window", 1_000_000, "--set", "clearing=early")
    assert "[Cleared bash result" in done.out
    assert f"-> {tokens_of(done.json):,} tokens (estimated), by clearing old tool output" in done.err
    assert "nothing to compact" not in done.err


def test_search_says_when_a_quoted_phrase_is_absent(run, file):
    run("import", file)
    near = run("search", '"code vault"')
    assert "4471" in near.out
    assert "that phrase was not found" in near.err
    assert not run("search", '"vault code"').err
    assert not run("search", "code vault").err


def test_search_says_when_no_session_is_in_the_project(run, db):
    db.session("s", project="/srv/shop").append(user("The vault code is 4471."))
    assert "no session is in the project 'shoq'" in run("search", "vault", "--project", "shoq").err
    assert run("search", "zeppelin", "--project", "shop").err == "no matches\n"
