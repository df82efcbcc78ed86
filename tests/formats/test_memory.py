"""Importing holds a few lines of a log at a time."""

import json
import subprocess
import sys
import tracemalloc
from contextlib import closing

import pytest
import zstandard

from backscroll.record.catalogue import find_session
from backscroll.record.checkpoints import notes_of
from backscroll.record.logs.importing import import_file
from backscroll.store import connect_to
from tests.support.slow import slow_after

ROWS = 400
LOGS = {
    "openai-chat": lambda n, text: {"role": "user", "content": text},
    "openai-responses": lambda n, text: {"role": "user", "content": [{"type": "input_text", "text": text}]},
    "anthropic": lambda n, text: {"role": "assistant", "content": [{"type": "thinking", "thinking": text}]},
    "claude-code": lambda n, text: {"type": "user", "uuid": str(n), "message": {"role": "user", "content": text}},
    "codex": lambda n, text: {"type": "response_item", "payload": {"role": "user", "content": text}},
    "pi": lambda n, text: {"type": "message", "id": str(n), "message": {"role": "user", "content": text}},
    "dsh": lambda n, text: {"seq": n, "surfaceOp": "append", "data": {"role": "user", "content": text}},
}


@pytest.mark.parametrize("pack", slow_after(1, [zstandard.compress, bytes]), ids=["zstd", "plain"])
@pytest.mark.parametrize("format", LOGS)
@pytest.mark.slow
def test_a_log_is_never_held_whole(format, pack, tmp_path):
    rows = ({**LOGS[format](n, f"row {n}"), "padding": "-" * 10_000} for n in range(ROWS))
    data = "\n".join(map(json.dumps, rows)).encode()
    (tmp_path / "log").write_bytes(pack(data))
    with closing(connect_to(tmp_path / "test.db")) as db:
        tracemalloc.start()
        try:
            imported = import_file(db, tmp_path / "log")
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert imported.added == ROWS
    assert peak < len(data) / 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
def test_a_small_file_is_imported_under_a_limit_on_address_space(tmp_path):
    (tmp_path / "log").write_text('{"role": "user", "content": "hi"}')
    command = [sys.executable, "-m", "backscroll", "--db", tmp_path / "test.db", "import", tmp_path / "log"]
    done = subprocess.run(["sh", "-c", 'ulimit -v 800000 && exec "$@"', "sh", *command], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_history_under_a_hosts_checkpoint_is_never_held_whole(tmp_path):
    rows = [{**LOGS["pi"](n, f"row {n}"), "padding": "-" * 10_000} for n in range(ROWS)]
    rows.append({"type": "compaction", "summary": "Rows were counted.", "firstKeptEntryId": str(ROWS - 1)})
    size = (tmp_path / "log").write_text("\n".join(map(json.dumps, rows)))
    with closing(connect_to(tmp_path / "test.db")) as db:
        tracemalloc.start()
        try:
            store = find_session(db, import_file(db, tmp_path / "log").session)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        with db.reading():
            assert notes_of(store, store.graph.current()).user_messages == ROWS - 1
    assert peak < size / 2
