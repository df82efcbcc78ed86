import json

import pytest

from backscroll.errors import InvalidInput
from backscroll.formats import FORMATS
from backscroll.formats.reader.files import read_transcript
from backscroll.history.events import Entry, Origin
from tests.support.shared import TRANSCRIPT_NAMES, TRANSCRIPTS, needs_data

CLAUDE, CODEX, PI, DSH = (FORMATS[name] for name in ("claude-code", "codex", "pi", "dsh"))


def claude(text, **fields):
    return {
        "type": "user",
        "uuid": text,
        "sessionId": "s",
        "message": {"role": "user", "content": text},
    } | fields


def codex(**payload):
    return {"type": "response_item", "payload": payload}


def pi(role, **fields):
    return {"type": "message", "message": {"role": role, "content": "hi"}} | fields


def dsh(seq, text, source="user", operation="append"):
    data = {"role": "user", "content": [{"type": "text", "text": text}], "source": {"kind": source}}
    return {"type": "user/message", "seq": seq, "data": data, "surfaceOp": operation}


def test_claude_code_leaves_out_bookkeeping_sidechains_and_repeats():
    rows = [{"type": "summary"}, claude("a"), claude("b", isSidechain=True), claude("a"), claude("c")]
    assert list(CLAUDE.entries(rows)) == [Entry(claude("a")), Entry(claude("c"))]


def test_a_claude_code_subagent_log_is_a_session_of_its_own():
    rows = [claude("a", isSidechain=True, agentId="7")]
    assert (list(CLAUDE.entries(rows)), CLAUDE.session_id(rows)) == ([Entry(rows[0])], "s-7")


def test_claude_code_checkpoints_and_meta_rows_are_the_hosts():
    rows = [claude("so far", isCompactSummary=True), claude("expanded", isMeta=True)]
    assert [entry.summary for entry in CLAUDE.entries(rows)] == ["so far", None]
    assert {CLAUDE.read(row).origin for row in rows} == {Origin.HOST}


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("Wall time: 1 s\nProcess exited with code 2\nOutput:\nno", True),
        ("Exit code: 127\nOutput:\nno", True),
        ('{"output":"no","metadata":{"exit_code":1}}', True),
        ("Process exited with code 0\nOutput:\nProcess exited with code 1", False),
    ],
)
def test_a_codex_result_fails_by_its_own_exit_code(output, failed):
    (part,) = CODEX.read(codex(type="function_call_output", call_id="a", output=output)).parts
    assert part.failed is failed


def test_a_codex_checkpoint_without_a_message_is_read_from_its_history():
    history = [{"role": "user", "content": "Fix it."}, {"type": "compaction", "encrypted_content": "QUJD"}]
    row = {"type": "compacted", "payload": {"message": "", "replacement_history": history}}
    assert list(CODEX.entries([{"type": "event_msg"}, row])) == [Entry(row, summary="user: Fix it.")]
    assert CODEX.read(row).origin is Origin.HOST


@pytest.mark.parametrize("pointer", [{"firstKeptEntryIndex": 3}, {"firstKeptEntryId": "m"}])
def test_a_pi_checkpoint_keeps_the_same_entries_in_the_log_and_in_an_export(pointer):
    rows = [
        {"type": "session", "id": "s"},
        pi("user"),
        pi("assistant"),
        {"type": "model_change", "id": "m"},
        pi("user", parentId="m"),
        {"type": "compaction", "summary": "first"},
        pi("assistant"),
        {"type": "compaction", "summary": "second"} | pointer,
    ]
    entries = list(PI.entries(rows))
    assert (entries[-1].summary, entries[-1].keeps) == ("second", 2)
    assert list(PI.entries([entry.message for entry in entries])) == entries


def test_a_dsh_checkpoint_names_its_range_and_loses_its_wrapper():
    text = "Preamble.\n\n<compacted-summary>\nSo far.\n</compacted-summary>"
    row = dsh(9, text, "compact-checkpoint", {"op": "replace", "startSeq": 7, "endSeq": 4})
    assert list(DSH.entries([row])) == [Entry(row, 9, (7, 4), summary="So far.")]
    assert [DSH.read(row).origin, DSH.read(dsh(1, "hi")).origin] == [Origin.HOST, Origin.USER]


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("2 tests are red\n[exit code: 1]", True),
        ("(no output)\n[killed by signal: SIGKILL]", True),
        ("start\n\n[...]\n\nend\n[exit code: 2]\n\n(Omitted 9 bytes. Full formatted result stored at: /x.)", True),
        ("an old log said\n[exit code: 1]\nand then recovered", False),
    ],
)
def test_a_dsh_command_fails_by_its_last_line(output, failed):
    message = {"role": "tool", "toolCallId": "c", "isError": False, "content": [{"type": "text", "text": output}]}
    assert DSH.read({"type": "tool/result", "data": {"message": message}}).parts[0].failed is failed


def test_a_newer_dsh_version_is_refused():
    with pytest.raises(InvalidInput, match=r"format 5.*only formats up to 4"):
        list(DSH.entries([{"type": "session", "version": 5, "createdAt": 1}]))


@needs_data
def test_a_pruned_dsh_result_points_at_its_original():
    transcript = read_transcript(TRANSCRIPTS / "dsh/session-compacted/session.v4.jsonl.zstd")
    assert transcript.session_id == "session-compacted"
    assert {e.seq: e.original for e in transcript.entries if e.original} == {38: 18, 40: 35}


@needs_data
@pytest.mark.parametrize("name", TRANSCRIPT_NAMES)
def test_a_real_transcript_is_recognised_and_survives_export(name, tmp_path):
    transcript = read_transcript(TRANSCRIPTS / name)
    assert (transcript.format.name, transcript.warnings) == (name.partition("/")[0], [])
    export = tmp_path / "export.json"
    export.write_text(json.dumps([entry.message for entry in transcript.entries]))
    again = read_transcript(export)
    assert (again.format, again.entries) == (transcript.format, transcript.entries)


@needs_data
@pytest.mark.parametrize("name", [name for name in TRANSCRIPT_NAMES if name.endswith(".jsonl")])
def test_a_log_that_grows_only_gains_entries(name, tmp_path):
    data = (TRANSCRIPTS / name).read_bytes()
    shorter = tmp_path / "shorter.jsonl"
    shorter.write_bytes(data[: len(data) * 2 // 3])
    entries = read_transcript(shorter).entries
    assert entries == read_transcript(TRANSCRIPTS / name).entries[: len(entries)]
