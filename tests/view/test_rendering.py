"""A view is weighed as it is written, and is a request that providers take."""

import pytest

from tests.support.talk import assistant, tokens_of, tool_step, turns, user

ROOM = 3500


@pytest.mark.parametrize("tags", range(430, 1400, 130))
@pytest.mark.parametrize("after", [[], [assistant("Seen."), user("Go on.")]])
def test_stray_result_fits_once_escaped(db, tags, after):
    session = db.session("s", context_window=4000)
    session.extend([user("Go."), tool_step("gone", "bash", {}, "<summary>" * tags)[1], *after])
    assert tokens_of(session.context()) <= ROOM


@pytest.mark.parametrize("lines", range(800, 2400, 300))
def test_logs_view_fits_once_written_as_chat(db, lines):
    session = db.session("s", format="claude-code", context_window=4000)
    result = {"type": "tool_result", "tool_use_id": "gone", "content": "a\n" * lines}
    session.extend({"type": "user", "message": message} for message in [user("Go."), user([result])])
    assert tokens_of(session.context()) <= ROOM


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic"])
@pytest.mark.parametrize("words", [60, 500])
def test_roles_alternate_and_the_view_only_grows_between_compactions(db, model, server, format, words):
    session = db.session("s", format=format, context_window=4000, summary_model=model)
    before, calls = [], 0
    for at, message in enumerate(turns(2400 // words, words)):
        session.append(message)
        if at == 3:
            session.pin(text="Keep the ledger.")
        view = session.context()
        assert [m["role"] for m in view] == (["user", "assistant"] * len(view))[: len(view)]
        assert at == 3 or len(server.summaries) > calls or view[: len(before)] == before
        assert session.sync(view) == []
        before, calls = view, len(server.summaries)
    assert calls


def test_tail_starts_with_the_assistant_where_it_can(db, model):
    for retained in range(500, 900, 100):
        session = db.session(f"s{retained}", context_window=8000, summary_model=model, retain_tokens=retained)
        session.extend(history := turns(20, 60))
        session.compact()
        _, *tail = session.context()
        assert (tail[0]["role"], tail) == ("assistant", history[-len(tail) :])


def test_quoted_result_and_a_logs_view_alternate(db):
    stray = tool_step("gone", "bash", {}, "late")[1]
    chat, log = (db.session(f, format=f, context_window=4000) for f in ("openai-chat", "claude-code"))
    chat.extend([user("Go."), stray, user("Well?")])
    result = user([{"type": "tool_result", "tool_use_id": "gone", "content": "late"}])
    log.extend({"type": "user", "message": message} for message in [user("Go."), result, user("Well?")])
    for session in (chat, log):
        assert [m["role"] for m in session.context()] == ["user", "assistant", "user", "assistant", "user"]
    assert chat.sync(chat.context()) == []


def test_lone_surrogates_stay_in_the_record_and_out_of_the_view(db):
    session = db.session("s", context_window=4000)
    history = [{"role": "system", "content": "a\udc00"}, user("b\ud83d") | {"k\ud800": 1}]
    session.extend(history)
    view = session.context()
    assert view == [{"role": "system", "content": "a\ufffd"}, user("b\ufffd") | {"k\ufffd": 1}]
    assert (session.sync(view), session.messages()) == ([], history)
