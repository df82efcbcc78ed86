"""`backscroll explore`, and the answers behind it."""

import signal
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from backscroll.explorer.api import answer
from backscroll.record.catalogue import find_session
from backscroll.record.logs.host_log import link
from backscroll.store import connect_to
from tests.explorer.conftest import exploring
from tests.support.systems import needs_posix


def status_of(address, method, path=None, **details):
    url = urlsplit(address)
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request(method, path or f"/?{url.query}", **details)
        return connection.getresponse().status


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_every_request_needs_the_token_and_a_local_host(address, method):
    assert status_of(address, method, body="{}") == 200
    assert status_of(address, method, "/") == 403
    assert status_of(address, method, "/?token=%E9") == 403
    assert status_of(address, method, headers={"Host": "elsewhere.invalid"}) == 403


def test_a_body_that_is_no_json_object_is_refused(address):
    assert {status_of(address, "POST", body=body) for body in ("", "{", "[]")} == {400}


@needs_posix("SIGINT")
def test_ctrl_c_ends_it_cleanly(database):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it, as would our child
    with exploring(database, "--session", "postgres-move") as (process, url):
        assert status_of(url, "GET") == 200
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0
        assert "Traceback" not in process.stderr.read()


def test_an_unknown_session_or_a_busy_port_is_bad_input(run, address, db):
    assert run("explore", "--session", "missing").code == 2
    assert "choose another with --port" in run("explore", "--port", urlsplit(address).port).err


@pytest.mark.parametrize(
    "bad",
    [
        [],
        {"ask": ["event"]},
        {"ask": "forget"},
        {"ask": "event", "seq": True},
        {"ask": "event", "seq": 10**30},
        {"ask": "event", "seq": 1, "at": 9999},
        {"ask": "node", "id": "\ud800"},
        {"ask": "timeline", "first": 5, "last": 1},
        {"ask": "compaction", "id": 999},
    ],
)
def test_a_bad_request_is_answered_with_an_error(database, bad):
    with closing(connect_to(database)) as db, db.reading():
        assert list(answer(find_session(db, "postgres-move"), bad)) == ["error"]


def test_a_linked_session_says_that_its_log_is_gone(tmp_path, location):
    with closing(connect_to(location)) as db:
        store = link(db, "linked", tmp_path / "gone.jsonl", format="dsh").store
        assert "is gone" in answer(store, {"ask": "overview"})["error"]
