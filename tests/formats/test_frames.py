import json

import pytest
import zstandard

from backscroll.errors import InvalidInput, NotFound
from backscroll.formats.logs.frames import read_frames

ROWS = [{"seq": seq, "text": "\u2028" + " ".join(map(str, range(seq * 900)))} for seq in range(3)]
LINES = [json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in ROWS]


@pytest.fixture(params=[zstandard.compress, bytes], ids=["zstd", "plain"])
def frames(request):
    return [request.param(line) for line in LINES]


def test_a_frame_can_be_read_again_by_its_offset(frames, tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"".join(frames))
    found = list(read_frames(log))
    assert [frame.rows for frame in found] == [[row] for row in ROWS]
    assert [next(read_frames(log, frame.offset)) for frame in found] == found


def test_a_growing_log_is_followed_without_gap_or_repeat(frames, tmp_path):
    log, data = tmp_path / "log", b"".join(frames)
    rows, cursor = [], 0
    for size in [*range(5), *range(5, len(data), 97), len(data)]:
        log.write_bytes(data[:size])
        for frame in read_frames(log, cursor):
            rows += frame.rows
            cursor = frame.end
    assert (rows, cursor) == (ROWS, len(data))


def test_an_offset_inside_a_frame_is_refused(frames, tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"".join(frames))
    with pytest.raises(InvalidInput, match="log: byte 2"):
        list(read_frames(log, 2))


def test_a_log_that_is_gone_is_not_found(tmp_path):
    with pytest.raises(NotFound):
        list(read_frames(tmp_path / "log"))
