import json

from backscroll.compaction.checkpoint import ledger
from backscroll.compaction.checkpoint.phrases import ENGLISH
from tests.support.talk import chat_events, tool_step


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


def test_deeds_stored_without_a_status_still_show():
    assert lines([ledger.Deed(3, "ran", "make", "no rule", True)]) == ["#3 ran make → FAILED: no rule"]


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
