"""With `redact` turned on after a compaction, nothing derived shows a secret, or the part of one that a cut left."""

import json
import os
import sys
from contextlib import closing

import pytest
from mcp import Client, StdioServerParameters

import backscroll
from backscroll.explorer.api import answer
from backscroll.record.catalogue import find_session
from backscroll.redaction import KnownSecrets, redact
from backscroll.store import connect_to
from tests.support.server import Reply
from tests.support.talk import checkpoint_of, prose, tool_step, turns, user

KEY = "sk-" + "zq7X" * 10
PASSWORD = "zq7Xkv_w9Plmtr"
TELLING = "zq7X"


def conversation():
    def cut_at(column, seed):
        return f"{prose(seed, 400)[: column - 11]} {KEY} {prose(seed, 400)}"

    return [
        user(f"Always use {KEY} here. {cut_at(60, 0)}"),
        *(user(cut_at(column, column)) for column in (100, 160, 200, 960)),
        user(f"Never change it: password={PASSWORD}"),
        *tool_step("a", "bash", {"command": cut_at(110, 1)}, f"postgres://app:{PASSWORD}@db.internal/shop"),
        *tool_step("b", "write", {"path": f"/srv/{KEY}.txt"}, "done"),
        *turns(3, words=1000),
    ]


@pytest.fixture(params=["digest", "summary"])
def session(request, db, model, server):
    """Compacted, with a failure of the model on record, and only then redacted."""
    server.on_summary = lambda _: Reply(f"Goal: reach the zeppelin with {KEY}, or else {PASSWORD}.")
    options = {"context_window": 16_000, "summary_model": model, "summary_tokens": 1000}
    early = db.session("s", **(options if request.param == "summary" else {"context_window": 16_000}))
    early.extend(conversation())
    early.compact()
    assert TELLING in early.describe()
    early.extend(turns(8, start=30))
    server.on_summary = lambda _: Reply(status=400, error=f"Cannot take postgres://app:{PASSWORD}@db")
    with pytest.raises(backscroll.ModelError):
        db.session("s", **options).compact()
    server.on_summary = lambda _: Reply("Goal: carry on with the work.")
    server.requests.clear()
    return db.session("s", redact=True, **options)


def roots_of(run):
    return [root["id"] for root in run("describe", "--session", "s", "--json").json["roots"]]


def test_library_and_command_line_show_no_secret(session, run):
    shown = [session.describe(), session.recall({"action": "describe"}), session.backoff(), session.search("zeppelin")]
    assert "Cannot take" in shown[0]
    for node in ([], *([root] for root in roots_of(run))):
        shown += [session.describe(*node)]
        shown += [run("describe", "--session", "s", *node, *flags).out for flags in ([], ["--json"])]
    assert [text for text in map(str, shown) if TELLING in text] == []
    assert KEY in session.expand(seq=0).text
    assert run("doctor").code == 0


def test_sentence_that_a_summary_marks_as_a_rule_shows_no_secret(db, model, server, run):
    server.on_summary = lambda _: Reply("Goal: reach the zeppelin.\nRULE #0 Always use")
    early = db.session("s", context_window=16_000, summary_model=model, redact=False)
    early.extend([user(f"Always use {KEY} here."), *turns(12)])
    early.compact()
    assert KEY in run("describe", "--session", "s", "--json").out
    db.session("s", redact=True)
    assert TELLING not in run("describe", "--session", "s", "--json").out


def test_view_is_masked_at_once_and_sync_still_knows_it(session):
    view = session.context()
    checkpoint = checkpoint_of(view)
    assert "Always use [redacted]" in checkpoint
    assert TELLING not in checkpoint
    assert checkpoint.count("<said") == checkpoint.count("</said>")
    before = session.messages()
    session.sync([*view, user("Go on.")])
    assert session.messages() == [*before, user("Go on.")]


def test_next_compaction_carries_no_secret_forward(session, server):
    session.compact()
    assert server.requests
    assert TELLING not in str([request.body for request in server.requests] + session.context())


def test_explorer_shows_a_secret_only_in_an_events_exact_text(session, run, location):
    requests = [{"ask": ask} for ask in ("view", "events")]
    requests += [{"ask": ask, "id": 1} for ask in ("checkpoint", "compaction")]
    requests += [{"ask": "search", "query": query} for query in ("zeppelin", "always use")]
    requests += [{"ask": "timeline", "first": 0, "last": 80}, *({"ask": "node", "id": id} for id in roots_of(run))]
    with closing(connect_to(location)) as db, db.reading():
        store = find_session(db, "s")
        answers = [answer(store, request) for request in requests]
        event = answer(store, {"ask": "event", "seq": 0})
    assert KEY in json.dumps(event.pop("text"))
    assert [one for one in [*answers, event] if "error" in one or TELLING in json.dumps(one)] == []


async def test_mcp_lists_a_session_with_its_opening_masked(run, tmp_path, location):
    (file := tmp_path / "chat.json").write_text(json.dumps([user(f"Use {KEY}, {prose(0, 20)[:58]} {KEY}")]))
    assert run("import", file, "--set", "redact=true").code == 0
    arguments = ["-m", "backscroll", "--db", os.fspath(location), "mcp", "--all-sessions"]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))) as mcp:
        listing = (await mcp.call_tool("lcm_sessions", {})).content[0].text
    assert "Use [redacted]" in listing
    assert TELLING not in listing


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("app:corre…", "app:*****…"),
        ("…horse@db", "…*****@db"),
        ("it is correcthorse.", "it is [redacted]**."),
        ("the correct horse", "the correct horse"),
        ("names: Xkv_w9P", "names: *******"),
    ],
)
def test_part_of_a_known_secret_is_masked_unless_it_is_a_plain_word(text, shown):
    assert KnownSecrets(["correcthorse", PASSWORD]).mask(text) == shown


@pytest.mark.parametrize("before", ["line\\n", "钥匙为"])
def test_key_is_found_after_an_escape_or_a_chinese_word(before):
    assert TELLING not in redact(before + KEY)
