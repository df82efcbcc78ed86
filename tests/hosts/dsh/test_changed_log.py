"""A host's log that is no longer what was read: put back from a copy, cut, recompressed or moved."""

import json
from contextlib import closing

import pytest
import zstandard

from backscroll.recall.tool import recall
from backscroll.record.health import faults_of
from backscroll.record.logs import host_log
from backscroll.record.logs.host_log import catch_up, link
from backscroll.record.record import Record
from backscroll.store import connect_to
from backscroll.store.state import StateKey
from tests.support.talk import prose


def said(text, operation="append", source="user", role="user"):
    return {
        "type": f"{role}/message",
        "surfaceOp": operation,
        "data": {"role": role, "content": text, "source": {"kind": source}},
    }


def result(text, operation="append"):
    message = {"role": "tool", "toolCallId": "c", "content": text}
    return {"type": "tool/result", "surfaceOp": operation, "data": {"message": message}}


def spilled(file, word):
    whole = f"{'a ' * 60}{word}{' z' * 60}"
    file.write_bytes(whole.encode())
    notice = f"(Omitted {len(word)} bytes. Full formatted result stored at: {file}. Use read to see it.)"
    return result(whole.replace(word, "\n\n[...]\n\n") + f"\n\n{notice}")


def replacing(first, last):
    return {"op": "replace", "startSeq": first, "endSeq": last}


def checkpoint(text, first, last):
    return said(text, replacing(first, last), "compact-checkpoint")


class Followed:
    """A log whose rows are numbered as they are written, and a session that is linked to it."""

    def __init__(self, db, path, pack):
        self.db, self.path, self.pack = db, path, pack
        self.record = link(db, "s", path, format="dsh")

    def write(self, rows):
        lines = (json.dumps({**row, "seq": seq}).encode() + b"\n" for seq, row in enumerate(rows))
        self.path.write_bytes(b"".join(map(self.pack, lines)))
        return self

    def resume(self):
        self.record = link(self.db, "s", self.path, format="dsh")
        return self

    def follow(self):
        """The seqs of the rows that are passed on."""
        seqs = []
        catch_up(self.record, lambda row: seqs.append(row["seq"]))
        assert list(faults_of(self.db)) == []
        return seqs

    def finds(self, word):
        with self.db.reading():
            return word in recall(self.record.store, {"query": word.lower()}, 2000)

    def texts(self):
        view = self.record.view()
        return [event.content.text for event in (*view.pinned, *view.live)]

    def as_released(self):
        """Format 1 knew only how many bytes it had read."""
        with self.db.writing():
            self.record.store.put(StateKey("bookmark", list, None), None)
        return self


@pytest.fixture(params=[zstandard.compress, bytes], ids=["zstd", "plain"])
def log(request, tmp_path, monkeypatch):
    monkeypatch.setattr(host_log, "_BATCH_ROWS", 3)
    with closing(connect_to(tmp_path / "test.db")) as db:
        yield Followed(db, tmp_path / "log", request.param)


@pytest.mark.parametrize("is_released", [False, True], ids=["", "format 1"])
@pytest.mark.parametrize("more", [0, 1, 20], ids=["shorter", "a little", "longer"])
def test_what_follows_the_divergence_is_gone_and_what_is_before_it_stays(log, tmp_path, more, is_released):
    kept = [said("one"), spilled(tmp_path / "a", "HERON"), checkpoint("EGRET", 0, 1), said("two"), {"type": "turn/end"}]
    abandoned = [said("WALRUS"), spilled(tmp_path / "b", "NARWHAL"), checkpoint("BELUGA", 2, 6), said("last")]
    log.write(kept + abandoned).follow()
    assert all(map(log.finds, ["WALRUS", "NARWHAL", "BELUGA"]))
    (tmp_path / "a").unlink()
    if is_released:
        log.as_released()
    new = [f"OTTER {n}" for n in range(more)]
    assert log.write([*kept, *map(said, new)]).follow() == list(range(len(kept) + more))
    assert log.texts() == ["two", *new]
    assert log.record.view().checkpoint.summary == "EGRET"
    assert [word for word in ("HERON", "EGRET", "WALRUS", "NARWHAL", "BELUGA") if log.finds(word)] == ["HERON", "EGRET"]
    assert log.write(kept + abandoned).follow() and log.finds("BELUGA")


def test_a_log_of_the_same_size_is_told_apart_by_its_content(log):
    log.pack = bytes
    log.write([said("one"), said("WALRUS")]).follow()
    size = log.path.stat().st_size
    assert log.write([said("one"), said("BELUGA")]).path.stat().st_size == size
    log.follow()
    assert (log.texts(), log.finds("WALRUS")) == (["one", "BELUGA"], False)


def test_an_edit_far_from_the_end_is_noticed_on_resuming(log):
    log.write([said("WALRUS"), said("two"), said("three")]).follow()
    log.write([said("BELUGA"), said("two"), said("three")]).resume().follow()
    assert log.texts() == ["BELUGA", "two", "three"]


def test_a_database_that_already_mixes_two_logs_is_mended(log):
    log.write([said("one"), said("WALRUS"), said("two")]).follow()
    log.write([said("one"), {"type": "turn/end"}, said("two"), said("three")]).as_released()
    with log.db.writing():
        log.record.store.put(StateKey("followed", int, 0), log.path.stat().st_size)
    log.resume().follow()
    assert (log.texts(), log.finds("WALRUS")) == (["one", "two", "three"], False)


def test_what_an_abandoned_event_replaced_is_in_the_view_again(log):
    kept = [said("rules", role="system"), said("go"), result("long"), result("short", replacing(2, 2))]
    log.write([*kept, result("shorter", replacing(3, 3)), said("new rules", replacing(0, 0), role="system")]).follow()
    assert log.texts() == ["new rules", "go", "shorter"]
    log.write(kept).follow()
    assert (log.texts(), len(log.record.view().pinned)) == (["rules", "go", "short"], 1)


def test_a_torn_tail_that_the_host_cuts_off_costs_no_second_reading(log):
    log.write([said("one"), said("WALRUS")])
    log.path.write_bytes(log.path.read_bytes()[:-9])
    assert log.follow() == [0]
    assert log.write([said("one"), said("two")]).resume().follow() == [1]
    assert (log.follow(), log.texts()) == ([], ["one", "two"])


@pytest.mark.parametrize("repack", [bytes, zstandard.compress], ids=["plain", "one frame"])
def test_a_log_that_is_recompressed_and_moved_loses_nothing(log, tmp_path, repack):
    rows = [said("one"), spilled(tmp_path / "a", "HERON"), checkpoint("EGRET", 0, 1), said("two")]
    log.write(rows).follow()
    before = log.record.view()
    (tmp_path / "a").unlink()
    log.pack = bytes
    (tmp_path / "moved").write_bytes(repack(log.write(rows).path.read_bytes()))
    log.path.unlink()
    log.path = tmp_path / "moved"
    log.resume().follow()
    assert (log.record.view(), log.finds("HERON")) == (before, True)


def test_a_log_that_is_being_copied_over_loses_nothing_while_it_is_empty(log, tmp_path):
    rows = [said("one"), spilled(tmp_path / "a", "HERON")]
    log.write(rows).follow()
    (tmp_path / "a").unlink()
    catch_up(log.write([]).record)
    assert (log.write(rows).follow(), log.finds("HERON")) == ([], True)


def test_rows_that_another_reader_took_in_are_still_passed_on(log):
    log.write([said("one")]).follow()
    catch_up(Record(log.write([said("one"), said("WALRUS")]).record.store))
    assert log.follow() == [1]
    catch_up(Record(log.write([said("one"), said("two"), said("three")]).record.store))
    assert (log.follow(), log.texts()) == ([0, 1, 2], ["one", "two", "three"])


@pytest.mark.slow
def test_the_host_carries_on_from_a_copy_that_is_put_back(host):
    def talk(turns):
        for turn in turns:
            host.say(prose(turn, 600))

    host.install().start().say("The code is PELICAN-42.")
    talk(range(8))
    host.command("/compact")
    host.stop()
    copy = host.log().read_bytes()
    host.start(resume=["s"]).say("The code is now WALRUS-7.")
    talk(range(8, 33))
    host.stop()
    host.log().write_bytes(copy)
    host.start(resume=["s"])
    talk(range(40, 54))
    found = host.call("lcm_recall", query="the code is")
    assert ("PELICAN-42" in found, "WALRUS-7" in found) == (True, False)
    assert "external" not in host.call("lcm_recall", action="describe")
    host.stop()
    with closing(connect_to(host.database)) as db:
        assert list(faults_of(db)) == []
