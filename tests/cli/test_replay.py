"""`backscroll replay`, on logs whose bills can be worked out by hand."""

import json
import tempfile
from datetime import UTC, datetime

import pytest

from backscroll.replay.meter import tokens_of
from tests.support.talk import prose, turns

LINE = "total = invoice.subtotal + invoice.tax"
pytestmark = pytest.mark.sqlite_only


def claude_log(path, messages, *, pause=1, model="claude-opus-4-5", usage=None):
    """Each prompt comes `pause` seconds after the last."""
    with path.open("w") as file:
        for at, message in enumerate(messages):
            own = {"model": model, "usage": usage or {}} if message["role"] == "assistant" else {}
            time = datetime.fromtimestamp(1_800_000_000 + at // 2 * pause + at % 2 / 10, UTC).isoformat()
            ids = {"uuid": f"u{at}", "parentUuid": f"u{at - 1}" if at else None, "sessionId": "s"}
            print(json.dumps({"type": message["role"], **ids, "timestamp": time, "message": message | own}), file=file)
    return path


def replayed(run, *arguments, window=200_000):
    found = run("replay", *arguments, "--context-window", window, "--json").json
    return found, {result["name"]: result for result in found["results"]}


@pytest.mark.parametrize("pause, is_cached", [(299, True), (301, False)])
def test_bill_is_in_money_and_the_cache_expires(run, tmp_path, pause, is_cached):
    log = claude_log(tmp_path / "log.jsonl", messages := turns(2), pause=pause)
    first, more = 8000 + tokens_of(messages[0]), tokens_of(messages[1]) + tokens_of(messages[2])
    expected = (1.25 * first + (0.1 if is_cached else 1.25) * first + 1.25 * more) * 5e-6
    found, results = replayed(run, log)
    assert results["Defaults"]["dollars"] == results["No compaction"]["dollars"] == pytest.approx(expected)
    assert found["floor"]["dollars"] == pytest.approx((1.25 * (first + more) + 0.1 * 8000) * 5e-6)
    assert found["recommended"] == {}


def test_unknown_model_gets_a_ratio_and_another_can_be_named(run, tmp_path):
    log = claude_log(tmp_path / "log.jsonl", turns(2), model="house-model")
    defaults = replayed(run, log)[1]["Defaults"]
    assert (defaults["dollars"], defaults["ratio"]) == (None, 1)
    assert replayed(run, log, "--model", "deepseek-v4-flash")[0]["logs"][0]["prices"]["cached"] == pytest.approx(0.02)


def test_edit_of_lines_that_left_the_view_is_a_reread(run, tmp_path):
    def step(id, tool, result, **arguments):
        yield {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": arguments}]}
        yield {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}

    messages = [
        turns(1)[0],
        *step("a", "Read", f"{prose(1, 300)}\n12\t{LINE}\n{prose(2, 300)}", file_path="a.py"),
        *turns(60, start=1)[1:-1],
        *step("b", "Edit", "Done.", old_string=LINE, new_string="pass"),
        *step("c", "Edit", "Done.", old_string="a line that the session never showed", new_string="pass"),
    ]
    found, results = replayed(run, claude_log(tmp_path / "log.jsonl", messages), "--set", "clearing=off", window=24_000)
    assert list(results) == ["No compaction", "Rolling summary", "Defaults", "Your settings"]
    assert found["logs"][0]["edits"] == 1
    assert [(one["rereads"], one["summary_calls"] > 0, one["over_window"] > 0) for one in results.values()] == [
        (0, False, True), *[(1, True, False)] * 3,
    ]  # fmt: skip


def test_it_ends_with_the_setting_to_use_and_leaves_only_its_report(run, tmp_path, location, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    (folder := tmp_path / "logs").mkdir()
    talk = [{"role": role, "content": prose(at, 1500)} for at, role in enumerate(["user", "assistant"] * 30)]
    claude_log(folder / "<b>.jsonl", talk, pause=600)
    (folder / "settings.json").write_text('{"theme": "dark"}')
    (folder / "broken.json").write_text('[{"role": ')
    done = run("replay", folder, "--context-window", 1_000_000, "-o", report := tmp_path / "report.html")
    assert done.out.split("\n\n")[-1].startswith("Use working_tokens=64000 cache_seconds=300. It cuts")
    assert "cannot know" in done.out and done.err.count("broken.json") == 1 and "settings.json" not in done.err
    page = report.read_text()
    assert "&lt;b&gt;.jsonl" in page and page.count('class="pause"') == 29 and "<circle" in page
    assert prose(3, 20)[:40] not in page
    assert not location.exists() and not any(scratch.iterdir())


def test_providers_count_is_shown_beside_the_estimate_and_tells_the_caches_lifetime(run, tmp_path):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 9000, "cache_creation_input_tokens": 995}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 995}
    found, results = replayed(run, claude_log(tmp_path / "log.jsonl", turns(3), usage=usage))
    assert found["usage"]["requests"] == 3
    assert found["usage"]["provider"] == {"tokens": 30_000, "cached": 27_000, "dollars": pytest.approx(8700 * 5e-6)}
    assert found["usage"]["estimate"]["dollars"] == pytest.approx(results["No compaction"]["dollars"])
    assert "cache_seconds=3600" in results


def test_stored_session_gives_the_same_as_its_log(run, tmp_path):
    run("import", log := claude_log(tmp_path / "log.jsonl", turns(4), pause=400))
    assert replayed(run, "--session", "s")[1] == replayed(run, log)[1]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--context-window", 9000], "pass logs"),
        (["LOG"], "--context-window"),
        (["LOG", "--context-window", 5000], "do not fit"),
        (["LOG", "--context-window", 99_000, "--set", "working_tokens=5"], "working_tokens"),
        (["LOG", "--context-window", 99_000, "-o", "LOG"], "destroy"),
        (["LOG", "--context-window", 99_000], "nothing to replay"),
    ],
)
def test_bad_input_names_its_cause(run, tmp_path, arguments, cause):
    log = claude_log(tmp_path / "log.jsonl", turns(1)[:1])
    done = run("replay", *(log if one == "LOG" else one for one in arguments))
    assert done.code == 2 and cause in done.err


def test_plain_list_with_no_times_is_replayed_and_says_so(run, tmp_path):
    (file := tmp_path / "list.json").write_text(json.dumps(turns(3)), encoding="utf-8-sig")
    done = run("replay", file, "--context-window", 32_000)
    assert done.code == 0 and "1 of the logs have no times" in done.out
