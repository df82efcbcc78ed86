import json

import pytest

from backscroll.formats.reader.files import read_transcript
from tests.support.server import Reply
from tests.support.shared import TRANSCRIPT_NAMES, TRANSCRIPTS, needs_data
from tests.support.slow import slow_after
from tests.support.talk import assert_covered, checkpoint_of, tokens_of, turns, user
from tests.support.tokenizer import true_count
from tests.support.wire import WIRES


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "chat.json"
    path.write_text(json.dumps([user("The vault code is 4471."), *turns(60)]))
    return path


def with_model(server, api="openai"):
    return "--summary-model", "m", "--summary-window", 16_000, "--base-url", server.url, "--api", api


@needs_data
@pytest.mark.parametrize("name", slow_after(5, TRANSCRIPT_NAMES))
@pytest.mark.parametrize("has_model", slow_after(1, [True, False]))
@pytest.mark.slow
def test_real_transcript_compacts_and_comes_back(run, server, location, name, has_model):
    server.window, server.count = 16_000, true_count
    flags = with_model(server) if has_model else ()
    view = run("compact", TRANSCRIPTS / name, "--context-window", 32_000, "--session", "s", *flags).json
    assert tokens_of(view) <= 28_000
    assert not server.refused
    if not name.startswith("openai-chat"):
        (chat,) = [wire for wire in WIRES if wire.path.endswith("/chat/completions")]
        assert not chat.unpaired(list(chat.messages({"messages": view})))
    assert_covered(location, "s")

    transcript = read_transcript(TRANSCRIPTS / name)
    assert run("export", "--session", "s").json == [entry.message for entry in transcript.entries]
    contents = [transcript.format.read(entry.message) for entry in transcript.entries]
    origin = "host" if name == "codex/one-compaction.jsonl" else "user"  # a subagent's log
    asked = next(c.text for c in contents if c.origin == origin and any(part.kind == "text" for part in c.parts))
    hit = run("search", asked[:60], "--session", "s", "--origin", origin, "--json").json[0]
    assert asked[:60] in run("expand", "--seq", hit["seq"], "--session", "s", "--json").json["text"]
    assert run("import", TRANSCRIPTS / name, "--session", "s").out == "s: 0 new events\n"


@needs_data
def test_hosts_checkpoint_is_an_external_node_and_pruned_text_is_followed_back(run):
    run("import", TRANSCRIPTS / "dsh/session-compacted/session.v4.jsonl.zstd")
    session = "--session", "session-compacted"
    assert [root["kind"] for root in run("describe", *session, "--json").json["roots"]] == ["external"]
    assert [hit["seq"] for hit in run("search", "E4471", *session, "--json").json] == [18]
    assert run("expand", "--seq", 38, *session, "--json").json["seq"] == 18


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_compact_reports_and_a_second_run_pays_nothing(run, server, file, tmp_path, api):
    command = "compact", file, "--context-window", 8000, *with_model(server, api)
    first = run(*command, "-o", tmp_path / "view.json")
    calls = len(server.summaries)
    assert (first.code, first.out) == (0, "")
    assert f"{calls}/{calls}" in first.err
    assert "estimated" in first.err
    assert run(*command).json == json.loads((tmp_path / "view.json").read_text())
    assert len(server.summaries) == calls


def test_no_model_writes_a_digest_that_a_model_later_replaces(run, server, file):
    command = "compact", file, "--context-window", 8000
    assert "DIGEST" in checkpoint_of(run(*command).json)
    assert "DIGEST" not in checkpoint_of(run(*command, *with_model(server)).json)


def test_failing_model_exits_1_and_changes_nothing(run, server, file, tmp_path):
    server.on_summary = lambda request: Reply(status=401, error="Incorrect API key")
    outcome = run("compact", file, "--context-window", 8000, "-o", tmp_path / "view.json", *with_model(server))
    assert outcome.code == 1
    assert "Incorrect API key" in outcome.err
    assert not (tmp_path / "view.json").exists()
    assert run("describe", "--session", "chat", "--json").json["roots"] == []


def test_longer_file_adds_only_what_is_new_and_a_shorter_one_nothing(run, file):
    run("import", file)
    messages = json.loads(file.read_text())
    file.write_text(json.dumps([*messages, user("more")]))
    assert run("import", file).out == "chat: 1 new event\n"
    file.write_text(json.dumps(messages[:3]))
    assert run("import", file).out == "chat: 0 new events\n"
    assert run("sessions", "--json").json[0]["events"] == 122


def test_bad_file_is_exit_2_and_imports_nothing(run, tmp_path):
    (path := tmp_path / "bad.jsonl").write_text(f"{json.dumps(user('a'))}\n{{oops\n{json.dumps(user('b'))}\n")
    outcome = run("import", path)
    assert outcome.code == 2
    assert "bad.jsonl" in outcome.err
    assert "line 2" in outcome.err
    assert run("sessions", "--json").json == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "--context-window"),
        (("--context-window", 0), "context_window"),
        (("--context-window", 8000, "--summary-model", "m"), "--summary-window"),
        (("--context-window", 8000, "--set", "retain_ratio=2"), "retain_ratio"),
        (("--context-window", 8000, "--set", "colour=red"), "colour: unknown name"),
        (("--context-window", 8000, "--format", "yaml"), "unknown format"),
    ],
)
def test_bad_usage_is_exit_2_with_the_cause(run, file, flags, cause):
    outcome = run("compact", file, *flags)
    assert outcome.code == 2
    assert cause in outcome.err


def test_query_may_be_a_flag(run, tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps([user("a dry run"), user("pass --dry-run first")]))
    run("import", path)
    assert run("search", "--dry-run", "--json").json[0]["seq"] == 1


def test_output_never_overwrites_the_input(run, file):
    before = file.read_text()
    assert run("compact", file, "--context-window", 8000, "-o", file).code == 2
    assert file.read_text() == before


def test_config_file_gives_settings(run, file, tmp_path):
    (config := tmp_path / "settings.toml").write_bytes("\ufeffcontext_window = 8000\r\nretain_tokens = 0".encode())
    assert len(run("--config", config, "compact", file).json) == 2


def test_transcript_text_sends_no_control_codes(run, tmp_path):
    text = "alert \x1b]0;owned\x07 \x9b2J \r\u202e \ud83d"
    (path := tmp_path / "chat.json").write_text(json.dumps([user(text)]))
    run("import", path)
    expand = "expand", "--seq", 0, "--session", "chat"
    for outcome in run(*expand), run(*expand, "--json"), run("search", "alert"), run("export", "--session", "chat"):
        assert "alert" in outcome.out
        assert outcome.out.replace("\n", "").isprintable()
    assert run(*expand, "--json").json["text"] == text
