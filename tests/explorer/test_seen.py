"""What the explorer says that the model sees is what was written."""

import json
from contextlib import closing

import pytest

import backscroll
from backscroll.explorer.api import answer
from backscroll.explorer.seen import Kept
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.history.tokens import estimate_content
from backscroll.masking import Reading
from backscroll.record.catalogue import every_session
from backscroll.store import connect_to
from tests.support.shared import TRANSCRIPTS, needs_data
from tests.support.talk import assistant, prose, tool_step, turns, user


@pytest.fixture
def path(location):
    return location


def asked(path, ask, **details):
    with closing(connect_to(path)) as db, db.reading():
        return answer(every_session(db)[0], {"ask": ask, **details})


def size(messages):
    return sum(estimate_content(OpenAIChat().read(message)) for message in messages)


@needs_data
def test_the_command_its_report_and_the_explorer_give_the_size_of_the_view_written(run, path):
    result = run("compact", TRANSCRIPTS / "pi/two-compactions.jsonl", "--context-window", 32_000)
    written = size(json.loads(result.out))
    assert f"-> {written:,} tokens" in result.err
    assert asked(path, "overview")["viewTokens"] == asked(path, "compactions")["rows"][0]["tokens_after"] == written


def test_pins_folds_and_the_terms_of_the_last_request_all_count(path):
    with backscroll.connect(path) as db:
        session = db.session("s", context_window=16_000)
        session.extend([*turns(30), user("List them."), *tool_step("c", "bash", {}, prose(1, 40_000))])
        session.pin(text=prose(2, 300))
        previewed, report = session.preview().report, session.compact()
        assert previewed.tokens_after == report.tokens_after == asked(path, "overview")["viewTokens"]
        sizes = set()
        for terms in ({}, {"system": prose(3, 3000)}, {"max_output_tokens": 7000}):
            sizes.add(written := size(session.context(**terms)))
            assert asked(path, "overview")["viewTokens"] == written
        assert len(sizes) == 3


def test_a_clearing_reports_the_size_of_the_view_written(path):
    with backscroll.connect(path) as db:
        session = db.session("s", context_window=32_000)
        session.extend(message for n in range(30) for message in tool_step(f"c{n}", "bash", {}, prose(n, 1000)))
        session.pin(text="Use tabs.")
        written = size(session.context())
    assert asked(path, "overview")["viewTokens"] == asked(path, "compactions")["rows"][0]["tokens_after"] == written


def test_a_request_on_the_same_terms_writes_nothing(path):
    with backscroll.connect(path) as db:
        db.session("s", context_window=8000).append(user("Hello."))
        db.session("s", context_window=8000).context()
        with closing(connect_to(path)) as other, other.writing():
            assert db.session("s", context_window=8000).context() == [user("Hello.")]


@needs_data
def test_messages_that_a_hosts_checkpoint_holds_are_kept(run, path, tmp_path):
    # Its first line makes it a subagent's. The second is the header of the user's thread that it copies.
    _, thread = (TRANSCRIPTS / "codex/one-compaction.jsonl").read_bytes().split(b"\n", 1)
    (log := tmp_path / "thread.jsonl").write_bytes(thread)
    run("import", log)
    messages = asked(path, "compaction", id=1)["messages"]["rows"]
    assert {message["kept"] for message in messages} == {True}
    assert asked(path, "event", seq=messages[0]["seq"])["kept"]


@pytest.mark.parametrize(
    ("checkpoint", "is_kept"),
    [("user: yes\n\nuser: more", True), ('They said "yes".', True), ("It ran yesterday, so yes", False)],
)
def test_a_short_message_is_kept_only_where_it_is_quoted(path, checkpoint, is_kept):
    with backscroll.connect(path) as db:
        db.session("s").extend([user("yes"), assistant("Done.")])
    with closing(connect_to(path)) as db, db.reading():
        (store,) = every_session(db)
        assert Kept(Reading(store), checkpoint).holds(store.event_row(0)) is is_kept
