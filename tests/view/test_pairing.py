"""The view stays a valid request, whatever had to be folded, quoted or left open."""

import json

import pytest

from tests.support.checker import assert_paired
from tests.support.talk import assistant, checkpoint_of, chinese, prose, tokens_of, tool_step, turns, user

SIGNATURE = "c2lnbmVk" * 400


def parallel(*ids):
    calls, results = zip(*(tool_step(id, "bash", {"command": id}, f"output of {id}") for id in ids), strict=True)
    return {**calls[0], "tool_calls": [call["tool_calls"][0] for call in calls]}, *results


@pytest.mark.parametrize("between", [user("Are you still there?"), assistant("One moment.")])
def test_result_that_arrives_after_an_interruption_is_quoted(db, between):
    session = db.session("s", context_window=8000)
    call, first, second = parallel("a", "b")
    session.extend([user("Go."), call, first, between])
    before = session.context()
    session.append(second)
    view = session.context()
    assert_paired(view, "openai-chat")
    assert view[: len(before)] == before
    assert "output of b" in view[-1]["content"]
    assert session.sync(view) == []


def test_calls_that_are_still_open_outlast_a_compaction(db, model):
    session = db.session("s", context_window=4000, summary_model=model, retain_tokens=0)
    call, first, second = parallel("a", "b")
    session.extend([*turns(30), user("Go."), call, first])
    assert session.context()[1:] == [call, first]
    session.append(second)
    assert session.context()[1:] == [call, first, second]


def test_folded_turn_with_escaped_arguments_is_known_again(db):
    session = db.session("s", context_window=2000)
    step = tool_step("c1", "write", {"text": chinese(0, 400)[:150] + "é" * 100}, prose(0, 9000))
    step[0]["tool_calls"][0]["function"]["arguments"] += " " * 3000
    session.extend([user("Go."), *step])
    session.sync([*session.context(), assistant("done")])
    assert session.messages() == [user("Go."), *step, assistant("done")]


def test_the_arguments_that_remain_can_still_be_sent(db):
    session = db.session("s", context_window=2000)
    session.extend([user("Go."), *tool_step("c1", "write", {"path": "\ud83d", "text": prose(0, 9000)}, "ok")])
    arguments = session.context()[1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments.encode()) == {"path": "\ufffd"}


def test_folding_spares_signatures_and_ids_under_any_name(db):
    session = db.session("s", context_window=2000)
    call, result = tool_step(f"call__thought__{SIGNATURE}", "bash", {}, prose(0, 9000))
    call["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
    session.extend([user("Go."), call, result])
    view = session.context()
    assert view[1] == call
    assert_paired(view, "openai-chat")


def test_folding_spares_a_screenshot(db):
    session = db.session("s", format="openai-responses", context_window=8000)
    screenshot = {"type": "computer_screenshot", "image_url": "data:image/png;base64," + "QUJD" * 9000}
    seen = {"type": "computer_call_output", "call_id": "c1", "output": screenshot}
    session.extend(
        [
            {"type": "computer_call", "call_id": "c1", "action": {"type": "screenshot"}},
            {"type": "function_call", "call_id": "c2", "name": "run", "arguments": "{}"},
            seen,
            {"type": "function_call_output", "call_id": "c2", "output": prose(0, 20_000)},
        ]
    )
    assert session.context()[2] == seen


def test_signed_thinking_is_never_folded_and_never_reaches_the_summariser(db, model, server):
    def reply(id):
        thinking = {"type": "thinking", "thinking": prose(id, 300), "signature": SIGNATURE + id}
        return assistant([thinking, {"type": "tool_use", "id": id, "name": "run", "input": {}}, thinking])

    session = db.session("s", format="anthropic", context_window=4000, summary_model=model)
    session.append(user("Go."))
    for id, words in [*((f"t{n}", 50) for n in range(8)), ("last", 9000)]:
        session.extend([reply(id), user([{"type": "tool_result", "tool_use_id": id, "content": prose(0, words)}])])
        view = session.context()
        assert all(
            block in reply(id)["content"] for block in [m for m in view if m["role"] == "assistant"][-1]["content"]
        )
    assert session.messages()[-2] == reply("last")
    assert server.summaries
    assert not any(SIGNATURE[:40] in request.text for request in server.summaries)


def test_picture_in_the_only_message_is_priced_as_a_picture(db):
    session = db.session("s", context_window=4000)
    message = user([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 500_000}}])
    session.append(message)
    assert session.context() == [message]


def test_message_of_too_many_parts_to_fold_is_compacted(db, model):
    session = db.session("s", context_window=1000, summary_model=model)
    session.append(user([{"type": "text", "text": prose(part, 8)} for part in range(600)]))
    view = session.context()
    assert checkpoint_of(view)
    assert tokens_of(view) <= 875


@pytest.mark.parametrize("padding", ["", "x"])
def test_fold_never_halves_an_emoji(db, padding):
    session = db.session("s", context_window=2000)
    session.append(user(padding + "🙂" * 9000))
    assert "folded" in session.context()[0]["content"].encode().decode()


def test_system_prompt_after_a_clear_is_pinned(db):
    session = db.session("s", context_window=2000)
    system = {"role": "system", "content": "Be brief."}
    for _ in range(2):
        session.extend([system, *turns(20)])
        assert session.context()[0] == system
        session.clear()


def test_call_abandoned_for_another_is_answered_before_it(db):
    session = db.session("s", context_window=8000)
    session.extend([user("Go."), tool_step("lost", "bash", {}, "")[0], *tool_step("again", "bash", {}, "ok")])
    assert_paired(session.context(), "openai-chat")
