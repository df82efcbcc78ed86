"""A log that has only grown is read on from where the last import stopped, and gives what a whole reading would."""

import json
import random
from contextlib import closing

import pytest
import zstandard

from backscroll.formats.reader.files import read_transcript
from backscroll.record.catalogue import find_session, open_session
from backscroll.record.logs.importing import import_file
from backscroll.record.reconcile.reconciler import LogReconciler
from backscroll.record.record import Record
from backscroll.store import connect_to
from tests.support import logs
from tests.support.logs import claude, claude_call, claude_result, codex, pi, queued, rollback, write
from tests.support.slow import slow_after


@pytest.fixture
def connection(location):
    with closing(connect_to(location)) as db:
        yield db


def append(log, row, pack=bytes):
    with log.open("ab") as file:
        file.write(pack(json.dumps(row).encode() + b"\n"))


def contents(db, name):
    store = find_session(db, name)
    rows = [(row.seq, row.state, row.time, store.text(row)) for row in store.events.between()]
    return rows, store.row().title, store.row().project


def claude_row(rng, id, parent, rows):
    return rng.choice(
        [
            *[claude(role, id, parent) for role in ("user", "user", "assistant", "assistant")],
            claude_call(id, parent),
            claude_result(parent or id, id) | {"uuid": id},
            claude("user", id, parent, isCompactSummary=True),
            claude("user", id, parent, "again"),
            claude("user", id, parent, isSidechain=True),
            queued("again", parent, source_uuid=f"r{len(rows) + 2}") | {"uuid": id},
            {"type": "system", "uuid": id, "parentUuid": parent},
            {"type": "custom-title", "customTitle": "Named"},
            {"type": "ai-title", "aiTitle": id},
            {"type": "summary", "summary": id, "leafUuid": f"r{len(rows) + rng.randint(-3, 3)}"},
            rng.choice(rows) | {"parentUuid": parent},
        ]
    )


def pi_row(rng, id, parent, rows):
    others = [
        {"type": "compaction", "summary": id, "firstKeptEntryId": f"r{len(rows) - 2}"},
        {"type": "session_info", "name": id},
        {"type": "leaf", "targetId": f"r{rng.randrange(len(rows))}"},
    ]
    said = [pi(role, id, parent) for role in ("user", "assistant") * 3]
    return rng.choice([*said, *(row | {"id": id, "parentId": parent} for row in others)])


def codex_row(rng, id, parent, rows):
    named = logs.codex_row("event_msg", type="thread_name_updated", thread_name=id)
    said = [codex(role, id) for role in ("user", "assistant") * 3]
    return rng.choice([*said, rollback(rng.randint(1, 3)), logs.codex_row("compacted", message=id), named])


def chat_row(rng, id, parent, rows):
    return {"role": rng.choice(["user", "assistant", "system"]), "content": id}


WRITERS = {
    "claude-code": ([claude("user", "r0", None)], claude_row),
    "pi": ([logs.PI_HEADER, pi("user", "r1", None)], pi_row),
    "codex": ([logs.CODEX_HEADER, codex("user", "r1")], codex_row),
    "openai-chat": ([{"role": "system", "content": "r0"}], chat_row),
}


@pytest.mark.parametrize("seed", slow_after(2, range(12)))
@pytest.mark.parametrize("format", WRITERS)
def test_reading_on_gives_what_reading_it_all_does(connection, tmp_path, format, seed):
    rng, (start, next_row) = random.Random(seed), WRITERS[format]
    rows, pack = list(start), zstandard.compress if seed % 2 else bytes
    for row in rows:
        append(tmp_path / "growing", row, pack)
    for step in range(40):
        back = 1 if rng.random() < 0.8 else rng.randint(1, 6)
        rows.append(next_row(rng, f"r{len(rows)}", f"r{len(rows) - back}" if back <= len(rows) else None, rows))
        append(tmp_path / "growing", rows[-1], pack)
        if rng.random() < 0.7:
            followed = import_file(connection, tmp_path / "growing", "followed")
            whole = import_file(connection, write(tmp_path / f"copy-{step}", rows), "whole")
            assert (followed.added, contents(connection, "followed")) == (whole.added, contents(connection, "whole"))


@pytest.mark.parametrize("pack", [bytes, zstandard.compress], ids=["plain", "zstd"])
@pytest.mark.parametrize(
    ("format", "row"),
    [
        ("claude-code", claude("user", "more", "done")),
        ("pi", pi("user", "more", "done")),
        ("codex", codex("user", "more")),
    ],
)
def test_old_lines_are_not_read_again_and_new_ones_keep_their_numbers(connection, tmp_path, format, row, pack):
    log, rows = tmp_path / "log", [*logs.REWOUND[format], "damage"]
    for earlier in rows:
        append(log, earlier, pack)
    assert f"line {len(rows)}: " in import_file(connection, log).warnings[0]
    append(log, row, pack)
    assert import_file(connection, log) == ("s", 1, [], True)
    append(log, "damage", pack)
    assert f"line {len(rows) + 2}: " in import_file(connection, log).warnings[-1]


def test_a_line_that_was_half_written_is_read_once_it_is_whole(connection, tmp_path):
    data = write(log := tmp_path / "log", logs.REWOUND["codex"]).read_bytes()
    for end in [*range(data.index(b"ready"), len(data), 37), len(data)]:
        log.write_bytes(data[:end])
        import_file(connection, log)
    assert [text for _, state, _, text in contents(connection, "s")[0] if state == "live"] == logs.STANDING


def test_a_log_that_was_edited_as_it_grew_is_read_again(connection, tmp_path):
    import_file(connection, log := write(tmp_path / "log", [logs.CODEX_HEADER, codex("user", "one")]))
    import_file(connection, write(log, [logs.CODEX_HEADER, codex("user", "uno"), codex("user", "two")]))
    assert [text for _, state, _, text in contents(connection, "s")[0] if state == "live"] == ["uno", "two"]


def test_a_session_can_span_files_and_be_cut_where_the_later_one_takes_it_up(connection, tmp_path):
    first, second = (
        read_transcript(write(tmp_path / "log", [codex("user", text) for text in texts])).entries
        for texts in (["one", "undone"], ["two"])
    )
    record = Record(open_session(connection, "s", "codex"))
    with connection.writing():
        LogReconciler(record, lambda entry: None, may_retract=True).run(first)
        change = LogReconciler(record, lambda entry: None, since=1, may_retract=True).run(second)
    assert (change.added, change.retracted) == ([2], 1)
    assert [state for _, state, _, _ in contents(connection, "s")[0]] == ["live", "retracted", "live"]
