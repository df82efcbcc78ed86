import json

import pytest

import backscroll
from tests.support import checker
from tests.support.talk import assistant, checkpoint_of, prose, tool_step, turns, user

FORMATS = ["openai-chat", "anthropic", "openai-responses"]
PIXELS = "A" * 4000


def step(format, n, arguments, result, tool="bash"):
    id = f"call{n}"
    if format == "anthropic":
        return [
            {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
        ]
    if format == "openai-responses":
        return [
            {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": id, "output": result},
        ]
    return tool_step(id, tool, arguments, result)


def work(count, format="openai-chat", start=0, words=1000):
    return [
        message
        for n in range(start, start + count)
        for message in step(format, n, {"command": f"make {n}"}, f"build_target_{n}\n{prose(n, words)}\n3 passed")
    ]


def stubs_in(view):
    return json.dumps(view).count("[Cleared ")


def early(db, **options):
    return db.session("s", context_window=1_000_000, clearing="early", **options)


@pytest.mark.parametrize("format", FORMATS)
def test_under_pressure_stubs_make_room_and_no_model_is_called(db, model, server, format):
    session = db.session("s", format=format, context_window=32_000, summary_model=model)
    given = [user("Fix the build."), *work(30, format)]
    session.extend(given)
    view = session.context(background=False)
    assert not server.requests
    assert len(view) == len(given)
    assert view[-4:] == given[-4:]
    size = len(checker.said_in(given[2], format)[-1])
    stub = (
        f"[Cleared bash result, {size:,} characters; done: …3 passed; names: build_target_0; lcm_recall expand seq=2]"
    )
    assert stub in checker.said_in(view[2], format)
    checker.assert_paired(view, format)
    assert prose(0, 1000) in checker.whole_text(session, seq=2)
    assert session.messages() == given


def test_stubs_that_give_no_lasting_room_are_not_used(db, model):
    session = db.session("s", context_window=32_000, summary_model=model)
    session.extend([*work(3), *turns(100)])
    view = session.context()
    assert checkpoint_of(view)
    assert not stubs_in(view)


@pytest.mark.parametrize(("clearing", "window"), [("off", 32_000), ("pressure", 1_000_000)])
def test_nothing_is_cleared_unless_the_setting_says_so(db, clearing, window):
    session = db.session("s", context_window=window, clearing=clearing)
    session.extend(work(40))
    assert not stubs_in(session.context())


def test_the_prefix_changes_only_in_rare_batches_and_survives_restarts(tmp_path):
    last, breaks = [], 0
    for n in range(60):
        with backscroll.connect(tmp_path / "s.db") as db:
            session = early(db)
            session.extend(work(1, start=n))
            view = session.context()
        if json.dumps(view[: len(last)]) != json.dumps(last):
            breaks += 1
            assert stubs_in(view) - stubs_in(last) >= 5
        last = view
    assert 2 <= breaks <= 11


def test_a_batch_that_would_not_pay_for_the_lost_cache_is_left(db):
    session = early(db)
    session.extend([*work(20), *turns(400), *work(1, start=20)])
    assert not stubs_in(session.context())


def test_editing_the_last_message_at_every_turn_keeps_the_stubs(db):
    session = early(db)
    session.sync([*work(30), user("It is noon.")])
    first = session.context()
    session.sync([*work(32), user("It is one.")])
    assert stubs_in(first)
    assert session.context()[:60] == first[:60]


@pytest.mark.parametrize("format", FORMATS)
def test_a_long_argument_is_left_out_whole_and_the_result_says_so(db, format):
    session = early(db, format=format)
    arguments = {"path": "shop/cart.py", "edits": [{"text": f'def add_item(): "\n{prose(0, 900)}', "line": 4}]}
    session.extend([user("Go."), *step(format, "w", arguments, "saved", "edit"), *work(30, format)])
    _, call, result, *_ = session.context()
    assert [call] == step(format, "w", {"path": "shop/cart.py"}, "", "edit")[:1]
    said = checker.said_in(result, format)[-1]
    assert said.startswith(
        f'saved\n[Cleared argument "edits" of this call, {len(json.dumps(arguments["edits"])):,} char'
    )
    assert said.endswith("names: add_item; lcm_recall expand seq=1]")


def test_a_tools_image_goes_early_and_the_users_only_under_pressure(db):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}}
    asked = user([{"type": "text", "text": prose(1, 300)}, image])
    given = [asked, *step("anthropic", "i", {}, [image], "screenshot"), *work(30, "anthropic")]
    early(db, format="anthropic").extend(given)
    view = early(db).context()
    assert view[0] == asked
    assert "screenshot result, 0 characters; 1 attached file" in json.dumps(view[2])

    session = db.session("tight", format="anthropic", context_window=32_000)
    session.extend(given)
    view = session.context()
    assert PIXELS not in json.dumps(view)
    assert view[0]["content"][0] == asked["content"][0]
    assert session.sync(view) == []
    assert session.messages() == given


def test_state_pins_and_the_users_words_stay(db):
    long = prose(5, 400)
    kept = [
        user(long),
        *tool_step("todo2", "write_todos", {"todos": [{"content": long, "status": "pending"}]}, "ok"),
        *tool_step("skill", "skill", {"name": "deploy"}, long),
        *tool_step("ask", "ask_user", {"question": "Which?"}, long),
        *tool_step("no", "Edit", {}, f"The user doesn't want to proceed with this tool use. the user said:\n{long}"),
        *tool_step("board", "board", {}, long),
        *tool_step("pinned", "bash", {}, long),
    ]
    replaced = tool_step("todo1", "write_todos", {"todos": [{"content": prose(4, 4000), "status": "pending"}]}, "ok")
    session = early(db, keep_tools=["board"])
    session.pin(seq=session.extend([*replaced, *kept])[-1])
    session.extend(work(30))
    view = session.context()
    assert view[2 : 2 + len(kept)] == kept
    assert stubs_in(view[:2]) == 1


def test_results_that_the_model_has_not_answered_stay_whatever_their_size(db):
    steps = [tool_step(f"p{n}", "bash", {}, prose(n, 9000)) for n in range(5)]
    calls = {"role": "assistant", "content": None, "tool_calls": [call["tool_calls"][0] for call, _ in steps]}
    newest = [calls, *(result for _, result in steps), user("And hurry.")]
    session = early(db)
    session.extend([*work(70), *newest])
    view = session.context()
    assert stubs_in(view) == 70
    assert view[-len(newest) :] == newest


def test_an_event_pinned_after_it_was_cleared_is_shown_whole(db):
    session = early(db)
    session.extend(work(30))
    session.context()
    session.pin(seq=1)
    assert prose(0, 1000) in session.context()[0]["content"]


@pytest.mark.parametrize("format", FORMATS)
def test_sync_knows_a_stub_but_not_one_of_another_size(db, format):
    session = early(db, format=format)
    given = [user("Go."), *step(format, "w", {"text": prose(0, 900)}, "saved"), *work(30, format)]
    session.extend(given)
    view = session.context()
    assert session.sync([*view, assistant("Done.")]) == [len(given)]
    assert session.messages() == [*given, assistant("Done.")]
    other = json.loads(json.dumps(view).replace("result, ", "result, 1"))
    assert session.sync(other)[0] == len(given) + 1


def test_the_summariser_reads_the_originals(db, model, server):
    session = db.session("s", context_window=32_000, summary_model=model)
    session.extend(work(30))
    before = session.context()
    report = session.compact()
    prompts = json.dumps([request.body for request in server.requests])
    assert stubs_in(before)
    assert "[Cleared" not in prompts
    assert prose(0, 20)[:-1] in prompts
    assert report.tokens_after < report.tokens_before < 16_000


def test_undo_takes_back_compactions_and_batches_newest_first(db, model):
    session = db.session("s", context_window=128_000, clearing="early", summary_model=model)
    session.extend(work(30))
    cleared = session.context()
    session.extend(turns(60))
    session.compact()
    session.undo()
    assert session.context() == [*cleared, *turns(60)]
    session.undo()
    assert stubs_in(cleared)
    assert session.context() == [*work(30), *turns(60)]


def test_a_retraction_never_leaves_a_stub_as_the_newest_result(db):
    session = early(db)
    session.extend(work(30))
    assert stubs_in(session.context()[:10])
    session.retract(10)
    assert session.context() == work(5)


def test_a_stub_of_a_redacting_session_holds_no_part_of_a_credential(db):
    key = "sk-ant-api03-" + "Zx9Qw7Lm" * 11
    session = early(db, redact=True)
    session.extend([*tool_step("k", "bash", {"command": "env"}, f"{prose(0, 300)}\nKEY={key}"), *work(30)])
    stub = session.context()[1]["content"]
    assert stub.startswith("[Cleared")
    assert "Zx9Qw7Lm" not in stub
