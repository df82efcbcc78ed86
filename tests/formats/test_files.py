import json
import os
from pathlib import Path

import pytest
import zstandard

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats.reader import rows
from backscroll.formats.reader.files import open_transcript, read_transcript

MESSAGES = [
    {"role": "user", "content": "你好\u2028\0\ud83d"},
    {"role": "assistant", "content": "é😀", "score": -1.5e-30, "final": True},
]


def dump(value, **options):
    return json.dumps(value, ensure_ascii=False, **options).encode(errors="backslashreplace")


FIRST, SECOND = (dump(message) + b"\n" for message in MESSAGES)


@pytest.fixture(params=[5, 1 << 16], ids=["a line at a time", "one block"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_BYTES", request.param)

    def read(data, format=None):
        (tmp_path / "log").write_bytes(data)
        return read_transcript(tmp_path / "log", format)

    return read


def messages(transcript):
    return [entry.message for entry in transcript.entries]


@pytest.mark.parametrize(
    "data",
    [
        dump(MESSAGES),
        dump({"messages": MESSAGES}, indent=2),
        dump({"messages": [], "history": MESSAGES}),
        FIRST + SECOND.rstrip(),
        b"\xef\xbb\xbf\n" + (FIRST + b"\n" + SECOND).replace(b"\n", b"\r\n"),
        b"\n".join(dump(message, indent=2) for message in MESSAGES),
        zstandard.compress(FIRST) + zstandard.compress(SECOND),
    ],
    ids=["list", "messages", "history", "lines", "windows", "pretty-lines", "zstd"],
)
def test_layout_makes_no_difference(read, data):
    transcript = read(data)
    assert (messages(transcript), transcript.warnings) == (MESSAGES, [])


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({"role": "user", "content": [{"type": "text", "text": "hi"}]}, "openai-chat"),
        ({"role": "user", "content": [{"type": "input_text", "text": "hi"}]}, "openai-responses"),
        ({"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}"}, "openai-responses"),
        ({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "ls"}]}, "anthropic"),
    ],
)
def test_a_message_list_is_recognised_by_its_content(read, row, name):
    assert read(dump([*MESSAGES, row])).format.name == name


def test_a_named_format_overrides_recognition(read):
    assert read(FIRST, "anthropic").format.name == "anthropic"
    with pytest.raises(InvalidInput, match="no messages found when read as codex"):
        read(FIRST, "codex")


def test_a_system_prompt_beside_the_messages_is_not_dropped_silently(read):
    assert '"system"' in read(dump({"system": "Be kind.", "messages": MESSAGES})).warnings[0]


@pytest.mark.parametrize(
    ("whole", "last"),
    [
        (FIRST, SECOND.rstrip()),
        (FIRST, json.dumps(MESSAGES[1], indent=1).encode()),
        (zstandard.compress(FIRST), zstandard.compress(SECOND)),
    ],
    ids=["line", "pretty", "zstd"],
)
def test_a_tail_torn_anywhere_is_a_warning(read, whole, last):
    for cut in range(1, len(last)):
        transcript = read(whole + last[:cut])
        assert (messages(transcript), len(transcript.warnings)) == (MESSAGES[:1], 1)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b" \n", "is empty"),
        (b"[]", "no messages"),
        (b'{"name": "x"}', "no messages"),
        (b"\x89PNG\r\n", "line 1: byte 0x89 is not UTF-8"),
        (FIRST + '{"role": "user", "content": "é"}'.encode("cp1252"), "line 2: byte 0xe9 is not UTF-8"),
        ("[{}]".encode("utf-16-le"), "NUL byte"),
        (FIRST + b'{"role": "us\n' + SECOND, "line 2, column 13"),
        (FIRST + b'{"content": [\n' + SECOND, "starts on line 2"),
        (FIRST + b'{"role": user}\n', "line 2, column 10"),
        (b"```json\n" + FIRST + b"```", "code fence"),
        (b"// saved today\n" + FIRST, "a comment"),
        (b"[" + FIRST + b",\n]", "trailing comma"),
        (dump(MESSAGES)[:-1], "ends too soon"),
        (FIRST + b"\n7\n", "line 3: a message must be a JSON object"),
        (dump([*MESSAGES, {"role": "robot"}]), 'message 2: the message has no "content"'),
        (dump([{"role": "admin", "content": "hi"}]), "message 0: unknown role 'admin'"),
        (b'{"role": "user", "content": "", "n": NaN}', "line 1: .* not JSON"),
        (b"[" * 100_000, "nested deeper"),
        (b"[" + b"1" * 5000 + b"]", "too many digits"),
        (dump({"values": {"messages": [{"type": "human", "content": "hi"}]}}), "LangChain"),
        (zstandard.compress(FIRST) + b"not a frame", "zstd frame is damaged"),
        (zstandard.compress(FIRST)[:-1], "inside its first zstd frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_file_place_and_cause(read, data, complaint):
    with pytest.raises(InvalidInput, match=f"log: .*{complaint}"):
        read(data)


def test_what_a_host_appends_during_the_reading_is_left_for_the_next(tmp_path):
    (tmp_path / "log").write_bytes(FIRST)
    with open_transcript(tmp_path / "log") as file, (tmp_path / "log").open("ab", buffering=0) as host:
        host.write(SECOND)
        assert [entry.message for entry in file.entries()] == MESSAGES[:1]


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="a pipe has no path here")
def test_a_pipe_is_read():
    out, into = os.pipe()
    os.write(into, FIRST + SECOND)
    os.close(into)
    with os.fdopen(out):
        assert messages(read_transcript(Path(f"/dev/fd/{out}"))) == MESSAGES


def test_a_bad_last_message_leaves_nothing_imported(run, tmp_path):
    (tmp_path / "log").write_bytes(FIRST + SECOND + b'{"role": "robot"}')
    error = run("import", tmp_path / "log").err
    assert ("log: line 3: the message has no" in error, error.count(str(tmp_path))) == (True, 1)
    assert run("sessions", "--json").json == []


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InvalidInput, match="cannot be read"):
            read_transcript(path)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_DECOMPRESSED_BYTES", "MAX_EVENT_BYTES"])
def test_input_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, len(SECOND) // 2)
    with pytest.raises(InvalidInput, match="larger than the limit"):
        read(zstandard.compress(SECOND))
