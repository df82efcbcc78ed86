"""Every item and block type of both SDKs comes back unchanged, and is never parted from what it needs."""

import json

import pytest
from anthropic.types import ContentBlockParam
from anthropic.types.beta import BetaContentBlockParam
from openai.types.beta import BetaResponseInputItemParam
from openai.types.responses import ResponseInputItemParam

from backscroll.formats import format_named
from backscroll.history.cuts import groups
from backscroll.history.events import Event
from backscroll.view.rules.pairing import NO_RESULT
from tests.support.checker import assert_paired
from tests.support.sdk_types import by_type, example, fits
from tests.support.talk import assistant, prose, tool_step, user

RESPONSES, ANTHROPIC = "openai-responses", "anthropic"
ITEMS = by_type(ResponseInputItemParam, BetaResponseInputItemParam)
BLOCKS = by_type(ContentBlockParam, BetaContentBlockParam)

CLIENT_TOOLS = "function custom_tool computer local_shell shell apply_patch video_metadata video_read"
CLIENT_CALLS = {f"{name}_call": f"{name}_call_output" for name in CLIENT_TOOLS.split()}
CLIENT_CALLS["tool_search_call"] = "tool_search_output"
DEFERRED_CALLS = {
    "program": "program_output",
    "clock_call": "clock_call_output",
    "multi_agent_call": "multi_agent_call_output",
    "mcp_approval_request": "mcp_approval_response",
}
LONE_ITEMS = """file_search_call web_search_call image_generation_call code_interpreter_call mcp_call mcp_list_tools
additional_tools configuration_update reasoning reasoning_deadline current_time_reminder compaction compaction_trigger
item_reference agent_message"""
SERVER_TOOLS = "web_search web_fetch advisor tool_search code_execution bash_code_execution text_editor_code_execution"
SERVER_RESULTS = {f"{name}_tool_result": "server_tool_use" for name in SERVER_TOOLS.split()}
SERVER_RESULTS["mcp_tool_result"] = "mcp_tool_use"
LONE_BLOCKS = """text image document search_result thinking redacted_thinking container_upload compaction tool_addition
tool_removal mcp_tool_listing fallback"""


def item(kind, id="c", **fields):
    made = example(ITEMS[kind][0])
    ids = {name: id for name in ("id", "call_id", "approval_request_id") if name in made}
    if kind in ("function_call_output", "tool_search_call", "tool_search_output"):
        ids["call_id"] = id
    return made | ids | fields


def block(kind, id="c", **fields):
    made = example(BLOCKS[kind][0])
    return made | {name: id for name in ("id", "tool_use_id") if name in made} | fields


def call(id, **fields):
    return item("function_call", id, **fields)


def output(id):
    return item("function_call_output", id)


def hosted_search(kind):
    return item(kind, call_id=None, execution="server")


BY_PROGRAM = {"caller": {"type": "program", "caller_id": "p"}}
BY_CODE = {"caller": {"type": "code_execution_20260120", "tool_id": "s"}}
APPROVAL = [item("mcp_approval_request", "a"), item("mcp_approval_response", "a")]
# Each is valid, and may not be cut anywhere.
RESPONSES_RUNS = {
    **{kind: [item(kind), item(answer)] for kind, answer in (CLIENT_CALLS | DEFERRED_CALLS).items()},
    **{f"{kind} in between": [call("f"), item(kind), output("f")] for kind in LONE_ITEMS.split()},
    "hosted search": [item("reasoning"), hosted_search("tool_search_call"), hosted_search("tool_search_output")],
    "program around calls": [
        *(item("reasoning"), item("program", "p"), call("1", **BY_PROGRAM), output("1")),
        *(call("2", **BY_PROGRAM), output("2"), item("program_output", "p")),
    ],
    "program still running": [item("program", "p"), call("1"), output("1"), call("2"), output("2")],
    "approval in between": [
        call("f"),
        APPROVAL[0],
        output("f"),
        APPROVAL[1],
        item("mcp_call", approval_request_id="a"),
    ],
    "approval after the user": [APPROVAL[0], user("Yes, do."), APPROVAL[1]],
    "referenced calls": [item("item_reference", "rs"), {"id": "fc1"}, {"id": "fc2"}, output("1"), output("2")],
    "referenced output": [call("1"), item("item_reference")],
    "async call": [call("1", **{"async": True}), assistant("Started."), user("And?"), output("1")],
    "output with no call id": [item("function_call_output", call_id=None, name="watch") | {"id": "fco"}],
}
ANTHROPIC_RUNS = {
    **{
        kind: [
            assistant([block(use, "s"), block("tool_use")]),
            user([block("tool_result")]),
            assistant([block(kind, "s"), block("text")]),
        ]
        for kind, use in SERVER_RESULTS.items()
    },
    **{
        kind: [assistant([block(kind), block("tool_use")]), user([block("tool_result")])]
        for kind in LONE_BLOCKS.split()
    },
    "code that calls tools": [
        *(assistant([block("server_tool_use", "s"), block("tool_use", **BY_CODE)]), user([block("tool_result")])),
        *(assistant([block("tool_use", "d", **BY_CODE)]), user([block("tool_result", "d")])),
    ],
}
RUNS = [
    pytest.param(format, run, id=name)
    for format, runs in ((RESPONSES, RESPONSES_RUNS), (ANTHROPIC, ANTHROPIC_RUNS))
    for name, run in runs.items()
]


def test_sdks_have_no_type_that_we_do_not_know():
    """When this fails, read the new type's rules, teach them to its format, and add it above."""
    pairs = CLIENT_CALLS | DEFERRED_CALLS
    assert set(ITEMS) == {"message", *LONE_ITEMS.split(), *pairs, *pairs.values()}
    assert set(BLOCKS) == {"tool_use", "tool_result", *LONE_BLOCKS.split(), *SERVER_RESULTS, *SERVER_RESULTS.values()}


@pytest.mark.parametrize(("format", "run"), RUNS)
def test_valid_input_comes_back_unchanged(db, format, run):
    session = db.session("s", format=format, context_window=100_000)
    messages = [user("Go."), *run, assistant("Done."), user("Thanks.")]
    for message in messages:
        session.append(message)
        session.context()
    assert session.context() == messages
    assert_paired(messages, format)


@pytest.mark.parametrize(("format", "run"), RUNS)
def test_no_cut_parts_items_that_depend_on_each_other(format, run):
    read = format_named(format).read
    events = [Event(seq, message, read(message), 0, b"") for seq, message in enumerate([user("Go."), *run])]
    assert [len(group) for group in groups(events)] == [1, len(run)]


@pytest.mark.parametrize(
    ("format", "run"),
    [
        *((RESPONSES, RESPONSES_RUNS[name]) for name in ("hosted search", "program around calls")),
        *((RESPONSES, RESPONSES_RUNS[name]) for name in ("approval in between", "referenced calls")),
        (ANTHROPIC, ANTHROPIC_RUNS["web_search_tool_result"]),
    ],
)
def test_scripted_model_refuses_the_end_of_a_run_and_takes_every_compacted_view(db, format, run):
    with pytest.raises(AssertionError):
        assert_paired([user("Go."), run[-1]], format)
    session = db.session("s", format=format, context_window=3000)
    for turn in range(12):
        session.extend([user(prose(turn, 40 + 23 * turn)), *run])
        assert_paired(view := session.context(), format)
        assert "no call" not in str(view) and NO_RESULT not in str(view)
    assert "<backscroll-checkpoint>" in str(view)


def test_call_that_the_provider_never_finished_does_not_hold_the_view(db):
    session = db.session("s", format=RESPONSES, context_window=3000)
    session.extend([user("Go."), item("program"), *(user(prose(turn, 200)) for turn in range(30))])
    assert item("program") not in session.context()


@pytest.mark.parametrize("kind", CLIENT_CALLS)
def test_placeholder_has_its_calls_own_kind_and_is_not_recorded(db, kind):
    session = db.session("s", format=RESPONSES, context_window=100_000)
    messages = [user("Go."), item(kind), user("Never mind.")]
    session.extend(messages)
    view = session.context()
    assert fits(view[2], ITEMS[CLIENT_CALLS[kind]])
    assert_paired(view, RESPONSES)
    assert session.sync(view) == []
    assert session.messages() == messages


def chat_with_stray():
    (calls, one), (other, two) = tool_step("1", "bash", {}, "first"), tool_step("2", "bash", {}, "second")
    calls["tool_calls"] += other["tool_calls"]
    return [calls, one, tool_step("gone", "bash", {}, "lost")[1], two]


def results(*pairs):
    return user([block("tool_result", id, content=text) for id, text in pairs])


USES = assistant([block("tool_use", "1"), block("tool_use", "2")])


@pytest.mark.parametrize(
    ("format", "run"),
    [
        ("openai-chat", chat_with_stray()),
        (RESPONSES, [call("1"), call("2"), output("gone") | {"output": "lost"}, output("1"), output("2")]),
        (ANTHROPIC, [USES, results(("gone", "lost"), ("1", "first"), ("2", "second"))]),
        (ANTHROPIC, [USES, results(("1", "first"), ("1", "lost"), ("2", "second"))]),
        (ANTHROPIC, [USES, results(("gone", "lost")), results(("1", "first"), ("2", "second"))]),
    ],
)
def test_stray_result_does_not_spoil_the_valid_ones_beside_it(db, format, run):
    session = db.session("s", format=format, context_window=100_000)
    messages = [user("Go."), *run, assistant("Done.")]
    session.extend(messages)
    view = session.context()
    assert_paired(view, format)
    text = json.dumps(view)
    assert NO_RESULT not in text and text.count("with no call") == 1 and "lost" in text
    assert session.sync(view) == []
    assert session.messages() == messages
