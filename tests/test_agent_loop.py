"""What a hand-written agent loop uses: working ahead, calibration, overflow and retraction."""

import asyncio
import threading

import openai
import pytest

import backscroll
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assistant, checkpoint_of, chinese, turns, user


def chat(server, messages):
    with openai.OpenAI(base_url=server.url, api_key="none", max_retries=0) as client:
        return client.chat.completions.create(model="agent", messages=messages, max_tokens=1000)


def test_prepare_writes_leaves_and_commits_nothing(db, model, server):
    session = db.session("s", context_window=16_000, summary_model=model, leaf_tokens=2000)
    session.extend(turns(26))
    session.prepare()
    assert session.context() == turns(26)
    prepared = len(server.summaries)
    session.extend(turns(6, start=26))
    assert session.compact().reused == prepared > 1


def test_background_context_waits_only_for_a_view_that_cannot_fit(db, model, server):
    release = threading.Event()
    server.on_summary = lambda request: Reply(plausible_summary(request).text, hold=release)
    session = db.session("s", context_window=16_000, summary_model=model)
    session.extend(turns(34))
    assert session.context(background=True) == turns(34)
    server.wait_until(lambda: server.summaries)
    release.set()
    server.wait_until(lambda: "Compacted history" in session.describe())
    assert checkpoint_of(session.context(background=True))


def test_reported_usage_keeps_a_hungrier_tokenizer_within_its_window(db, model, server):
    server.windows["agent"] = 8000
    session = db.session("s", context_window=8000, summary_model=model)
    for turn in range(30):
        session.append(user(chinese(turn, 400)))
        session.report_usage(chat(server, session.context()).usage.prompt_tokens)
        session.append(assistant("ok"))
    assert not [request for request in server.refused if not request.is_summary]


def test_overflow_makes_the_next_view_smaller_and_other_errors_do_not(db, model, server):
    server.windows["agent"] = 8000
    session = db.session("s", context_window=64_000, summary_model=model)
    session.extend(turns(24))
    with pytest.raises(openai.BadRequestError) as refusal:
        chat(server, session.context())
    assert not session.report_overflow(ValueError("something else"))
    assert session.context() == turns(24)
    assert session.report_overflow(refusal.value)
    assert chat(server, session.context()).choices


def test_window_that_a_refusal_names_is_kept_to(db, model, server):
    server.windows["agent"] = 8000
    session = db.session("s", context_window=64_000, summary_model=model)
    for turn in range(60):
        session.extend(turns(1, start=turn))
        try:
            session.report_usage(chat(server, session.context()).usage.prompt_tokens)
        except openai.BadRequestError as refusal:
            assert session.report_overflow(refusal)
    assert len(server.refused) == 1


def test_pop_retract_and_clear_remove_nothing(db):
    session = db.session("s", context_window=3000)
    session.extend(turns(20))
    session.context()
    assert session.pop() == turns(20)[-1]
    session.retract(2)
    assert session.context() == turns(1)
    assert session.messages(limit=1) == turns(1)[1:]
    session.clear()
    assert (session.context(), session.pop()) == ([], None)
    assert session.expand(seq=39).text == turns(20)[-1]["content"]


@pytest.mark.slow
async def test_fifty_sessions_leave_the_store_and_the_index_off_the_loop(tmp_path, model, monkeypatch):
    threads = set()
    cut = backscroll.recall.terms.cut
    monkeypatch.setattr("backscroll.recall.terms.cut", lambda text: threads.add(threading.get_ident()) or cut(text))

    async def converse(db, name):
        session = await db.session(name, context_window=3000, summary_model=model)
        await session.extend([user(f"I am {name}."), *turns(10)])
        return checkpoint_of(await session.context())

    async with backscroll.connect_async(tmp_path / "many.db") as db:
        checkpoints = await asyncio.gather(*(converse(db, f"s{number}") for number in range(50)))
    assert all(f"I am s{number}." in checkpoint for number, checkpoint in enumerate(checkpoints))
    assert threads and threading.get_ident() not in threads
