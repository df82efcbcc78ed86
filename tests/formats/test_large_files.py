"""What is past the limit on an event is refused without being held, and all else is read."""

import json
import tracemalloc

import pytest
import zstandard

from backscroll import InvalidInput, limits
from backscroll.formats.logs.frames import read_frames
from backscroll.formats.reader import rows
from backscroll.formats.reader.files import read_transcript
from tests.support.logs import claude
from tests.support.talk import assistant, user

LIMIT = limits.MIB // 4
HUGE = 40 * limits.MIB
PACKINGS = pytest.mark.parametrize("pack", [bytes, zstandard.compress], ids=["plain", "zstd"])


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENT_BYTES", LIMIT)


def lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


LAYOUTS = {
    "lines": lambda text: lines(user("Hi."), assistant(text), user("Bye.")),
    "first line": lambda text: lines(assistant(text), user("Bye.")),
    "list": lambda text: json.dumps([user("Hi."), assistant(text)]),
    "request": lambda text: json.dumps({"messages": [user("Hi."), assistant(text)]}, indent=1),
    "many lines": lambda text: json.dumps([user([text[:4096]] * (len(text) // 4096))], indent=1),
    "one message": lambda text: json.dumps(user([text[:4096]] * (len(text) // 4096))),
}


@PACKINGS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_a_huge_message_is_refused_unheld_and_the_folder_goes_on(run, tmp_path, layout, pack):
    (folder := tmp_path / "logs").mkdir()
    (folder / "a.json").write_bytes(pack(LAYOUTS[layout]("x" * HUGE).encode()))
    (folder / "b.json").write_text(lines(user("Hi.")))
    tracemalloc.start()
    try:
        outcome = run("import", folder)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (outcome.code, outcome.out) == (2, "b: 1 new event\n")
    assert "a.json: line" in outcome.err and "larger than the limit of 0.25 MiB" in outcome.err
    assert peak < HUGE * (1 if pack is zstandard.compress else 0.2)  # zstd is measured some 16 MiB at a time


@PACKINGS
@pytest.mark.parametrize("at", range(3))
def test_a_log_loses_only_its_huge_line(run, tmp_path, at, pack):
    log = [claude("user", "one", None), claude("assistant", "two", "one"), claude("user", "three", "two")]
    log[at] |= {"toolUseResult": "x" * 4 * LIMIT}
    (tmp_path / "s.jsonl").write_bytes(pack(lines(*log).encode()))
    outcome = run("import", tmp_path / "s.jsonl", "--session", "s")
    assert f"line {at + 1}: the line is larger than the limit" in outcome.err
    assert run("export", "--session", "s").json == log[:at] + log[at + 1 :]


MESSAGES = [user(f'é😀 {number} "\\') | {"n": -1.5e-30, "ok": True} for number in range(60)]
DOCUMENTS = {
    "list": MESSAGES,
    "request": {"seed": 1234567.25e-9, "steps": [12345, None] * 9, "history": [user("No.")], "messages": MESSAGES},
    "history": {"messages": [], "history": MESSAGES, "info": {"messages": [1]}},
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_large_list_of_small_messages_is_read(tmp_path, monkeypatch, name, indent):
    monkeypatch.setattr(limits, "MAX_EVENT_BYTES", 300)
    (tmp_path / "log").write_text(json.dumps(DOCUMENTS[name], indent=indent, ensure_ascii=bool(indent)), "utf-8-sig")
    for step in (1, 7, 64):
        monkeypatch.setattr(rows, "_BLOCK_BYTES", step)
        assert [entry.message for entry in read_transcript(tmp_path / "log").entries] == MESSAGES


@pytest.mark.parametrize(("end", "cause"), [(b"", "ends too soon"), (b",]", "not valid JSON"), (b"\xff]", "UTF-8")])
def test_a_large_list_that_is_damaged_is_refused(tmp_path, end, cause):
    (tmp_path / "log").write_bytes(json.dumps(MESSAGES * 100).encode()[:-1] + end)
    with pytest.raises(InvalidInput, match=cause):
        read_transcript(tmp_path / "log")


@PACKINGS
def test_a_followed_log_refuses_a_huge_line(tmp_path, pack):
    (tmp_path / "log").write_bytes(pack(lines({"seq": 0, "text": "x" * 8 * LIMIT}).encode()))
    with pytest.raises(InvalidInput, match="byte 0: the line is larger than the limit"):
        list(read_frames(tmp_path / "log"))
