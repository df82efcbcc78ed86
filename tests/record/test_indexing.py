import json
from contextlib import closing

import zstandard

from backscroll.recall.search import search
from backscroll.record.health import rebuild_index
from backscroll.record.logs.host_log import catch_up, link
from backscroll.store import connect_to
from backscroll.store.index import Scope


def test_log_that_was_away_during_a_rebuild_is_indexed_on_its_return(tmp_path):
    message = {"role": "user", "content": [{"type": "text", "text": "a painted zebra"}]}
    row = {"type": "user/message", "seq": 0, "surfaceOp": "append", "data": {"message": message}}
    log = tmp_path / "session.v4.jsonl.zstd"
    log.write_bytes(zstandard.compress(f"{json.dumps(row)}\n".encode()))
    with closing(connect_to(tmp_path / "linked.db")) as db:
        catch_up(record := link(db, "s", log, format="dsh"))
        away = log.rename(tmp_path / "away")
        rebuild_index(db)
        away.rename(log)
        catch_up(record)
        assert [hit.seq for hit in search(record.store, "zebra painted", Scope(), 5)] == [0]
