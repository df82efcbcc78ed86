"""No past call shows a value that the model did not write."""

import json

import pytest

from tests.support import checker
from tests.support.talk import assistant, prose, user
from tests.test_clearing import FORMATS, step


def arguments_of(view):
    """Of each call, by its id."""
    found = {}
    for message in view:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        for call in (message, *blocks, *message.get("tool_calls", ())):
            if call.get("type") == "tool_use":
                found[call["id"]] = call["input"]
            elif call.get("type") in ("function", "function_call"):
                found[call.get("call_id") or call["id"]] = json.loads(call.get("function", call)["arguments"])
    return found


def writes(format, count, words, result="saved"):
    files = ({"path": f"f{n}.txt", "content": prose(n, words)} for n in range(count))
    return [user("Write."), *(m for n, file in enumerate(files) for m in step(format, n, file, result, "write_file"))]


def assert_only_left_out(view, given, count):
    written = arguments_of(given)
    short = {id: shown for id, shown in arguments_of(view).items() if shown != written[id]}
    assert len(short) >= count
    assert short == {id: {"path": written[id]["path"]} for id in short}
    assert json.dumps(view).count('[Cleared argument \\"content\\" of this call') == len(short)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("count", "words"), [(40, 600), (1, 40_000)], ids=["cleared", "folded"])
@pytest.mark.parametrize("result", ["", prose(1, 100)], ids=["silent", "wordy"])
def test_a_long_argument_is_left_out_and_sync_puts_it_back(db, format, count, words, result):
    session = db.session("s", format=format, context_window=32_000)
    session.extend(given := writes(format, count, words, result))
    view = session.context()
    assert_only_left_out(view, given, (count + 1) // 2)
    checker.assert_paired(view, format)
    assert session.sync(view) == []
    session.sync([user("Write more."), *view[1:], assistant("Done.")])
    assert session.messages() == [user("Write more."), *given[1:], assistant("Done.")]


@pytest.mark.parametrize("format", FORMATS)
def test_a_growing_view_tells_of_every_argument_that_it_leaves_out(db, format):
    session, given = db.session("s", format=format, context_window=16_000), writes(format, 30, 500)
    view = given[:1]
    for at in range(1, len(given), 2):
        session.sync([*view, *given[at : at + 2]])
        assert_only_left_out(view := session.context(), given, 0)
    assert_only_left_out(view, given, 10)
    assert session.messages() == given


@pytest.mark.parametrize(("count", "words"), [(40, 600), (1, 40_000)])
def test_a_call_of_free_text_is_shown_whole_or_not_at_all(db, count, words):
    session, given = db.session("s", format="openai-responses", context_window=32_000), [user("Patch.")]
    for n in range(count):
        given.append({"type": "custom_tool_call", "call_id": f"c{n}", "name": "patch", "input": prose(n, words)})
        given.append({"type": "custom_tool_call_output", "call_id": f"c{n}", "output": "ok"})
    session.extend(given)
    view = session.context()
    assert view[0]["content"].startswith("<backscroll-checkpoint>")
    assert all(item in given for item in view[1:])


def test_what_the_model_gave_a_providers_own_tool_is_not_folded(db):
    call = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {"code": prose(0, 9000)}}
    output = {"type": "code_execution_result", "stdout": prose(1, 40_000), "stderr": "", "return_code": 0}
    result = {"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_1", "content": output}
    session = db.session("s", format="anthropic", context_window=32_000)
    session.extend([user("Run."), assistant([call, result])])
    shown_call, shown_result = session.context()[-1]["content"]
    assert shown_call == call
    assert "characters folded" in shown_result["content"]["stdout"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_view_with_a_stub_in_a_call_as_a_release_wrote_it_is_still_known(db, format):
    session = db.session("s", format=format, context_window=32_000)
    session.extend(given := writes(format, 1, 600))
    stub = f"[Cleared argument, {len(prose(0, 600)):,} characters; began: the; lcm_recall expand seq=1]"
    assert session.sync([given[0], *step(format, 0, {"path": "f0.txt", "content": stub}, "saved", "write_file")]) == []
    assert session.messages() == given
