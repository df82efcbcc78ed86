"""A message in another format is read rightly, or refused by name."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict

from backscroll import InvalidInput
from backscroll.formats.base import WireFormat
from tests.support.talk import assistant, tool_step, user

WIRE = ("openai-chat", "openai-responses", "anthropic")
SAID = "The disk is full."
RESULT = ToolMessage(SAID, tool_call_id="c")
BEDROCK_RESULT = user([{"toolResult": {"toolUseId": "c", "content": [{"text": SAID}]}}])
VERCEL_CALL = {"toolCallId": "c", "toolName": "df"}
FOREIGN = [
    ("Gemini", {"role": "user", "parts": [{"text": "Hi."}]}),
    ("Gemini", {"role": "user", "parts": ["Hi."]}),
    ("Gemini", {"role": "model", "parts": [{"functionCall": {"name": "df", "args": {}}}]}),
    ("Gemini", user([{"functionResponse": {"name": "df", "response": {"out": SAID}}}])),
    ("Gemini", user([{"type": "function_result", "call_id": "c", "result": SAID}])),
    ("Bedrock", user([{"text": "Hi."}])),
    ("Bedrock", assistant([{"text": "Looking."}, {"toolUse": {"toolUseId": "c", "name": "df", "input": {}}}])),
    ("Bedrock", BEDROCK_RESULT),
    ("Vercel", assistant([{"type": "tool-call", "input": {}, **VERCEL_CALL}])),
    ("Vercel", {"role": "tool", "content": [{"type": "tool-result", "output": {"value": SAID}, **VERCEL_CALL}]}),
    ("Vercel", {"role": "assistant", "parts": [{"type": "text", "text": "Hello."}]}),
    ("Vercel", assistant("Looking.") | {"toolInvocations": [{"result": SAID, **VERCEL_CALL}]}),
    ("Cohere", {"role": "CHATBOT", "message": "Hello."}),
    ("Cohere", {"role": "assistant", "tool_plan": "I will look.", "tool_calls": [{"id": "c", "function": {}}]}),
    ("Cohere", {"role": "tool", "tool_call_id": "c", "content": [{"type": "document", "document": {"data": SAID}}]}),
    ("Ollama", user("What is this?") | {"images": ["QUJD" * 100]}),
    ("Ollama", assistant("Four.") | {"thinking": "Two and two."}),
    ("LangChain", HumanMessage("Hi.").model_dump()),
    ("LangChain", RESULT.model_dump()),
    ("LangChain", message_to_dict(RESULT)),
    ("LangChain", dumpd(AIMessage("Hello."))),
    ("Pydantic AI", {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi."}]}),
    ("TypeScript", assistant("") | {"toolCalls": [{"id": "c", "function": {"name": "df"}}]}),
    ("unknown format", {"role": "assistant", "blocks": [{"block_type": "text", "text": "Hello."}]}),
    ("unknown format", user([{"tool_call_result": {"result": SAID}}])),
]
NAMES = [name for name, _ in FOREIGN]
ANTHROPIC_RESULT = user([{"type": "tool_result", "tool_use_id": "c", "content": SAID}])


@pytest.mark.parametrize(("name", "message"), FOREIGN, ids=NAMES)
def test_a_foreign_message_is_refused_by_name_and_nothing_is_stored(db, name, message):
    for format in WIRE:
        session = db.session(format, format=format)
        with pytest.raises(InvalidInput, match=name):
            session.append(message)
        with pytest.raises(InvalidInput, match=f"message 1: .*{name}"):
            session.sync([user("Hi."), message])
        assert session.messages() == []


@pytest.mark.parametrize(("name", "message"), FOREIGN, ids=NAMES)
def test_a_file_of_foreign_messages_is_refused_by_name(run, tmp_path, name, message):
    (tmp_path / "talk.json").write_text(json.dumps([message]))
    refused = run("import", tmp_path / "talk.json")
    assert refused.code == 2
    assert name in refused.err


def test_a_foreign_request_is_named_and_a_file_of_settings_is_not(run, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "request.json").write_text(json.dumps({"contents": [FOREIGN[0][1]]}))
    (folder / "figures.json").write_text(json.dumps({"toolCalls": 5, "parts": [{"type": "wheel"}]}))
    (folder / "notice.jsonl").write_text(json.dumps({"type": "system", "content": "Started."}))
    outcome = run("import", folder)
    assert "request.json: line 1: this is in Gemini's format" in outcome.err
    assert "2 without messages, 1 failed" in outcome.err


@pytest.mark.parametrize("format", WIRE)
def test_a_langchain_object_is_refused_by_name(db, format):
    with pytest.raises(InvalidInput, match="LangChain"):
        db.session("s", format=format).append(HumanMessage("Hi.", id="1"))


@pytest.mark.parametrize(
    ("format", "name", "message"),
    [
        ("anthropic", "openai-chat", tool_step("c", "df", {}, SAID)[1]),
        ("anthropic", "openai-chat", assistant("") | {"function_call": {"name": "df", "arguments": "{}"}}),
        ("openai-responses", "openai-chat", tool_step("c", "df", {}, SAID)[1]),
        ("anthropic", "openai-responses", {"type": "function_call_output", "call_id": "c", "output": SAID}),
        ("openai-chat", "openai-responses", {"type": "reasoning", "summary": []}),
        ("openai-responses", "anthropic", ANTHROPIC_RESULT),
        ("openai-responses", "claude-code", {"type": "user", "message": ANTHROPIC_RESULT}),
        ("openai-responses", "codex", {"type": "response_item", "payload": user("Hi.")}),
    ],
)
def test_a_supported_format_is_named_in_a_session_of_another(db, format, name, message):
    with pytest.raises(InvalidInput, match=f"belongs to the {name} format, not to {format}"):
        db.session("s", format=format).append(message)


@pytest.mark.parametrize(
    ("message", "origin"),
    [
        (ANTHROPIC_RESULT, "tool"),
        ({"role": "tool", "tool_name": "df", "content": SAID}, "tool"),
        ({"role": "tool", "tool_call_id": "c", "content": [{"said": SAID}]}, "tool"),
        (user([{"type": "text", "text": SAID}, {"cachePoint": {"type": "default"}}]), "user"),
        (user([{"type": "poll", "question": SAID}]), "user"),
        (user([{"type": "sandbox_report", "tool_use_id": "c", "report": SAID}]), "host"),
        (user([{"type": "sandbox_output", "text": SAID}]), "host"),
    ],
)
def test_what_is_let_in_has_its_right_origin(db, message, origin):
    session = db.session("s")
    session.append(message)
    assert [found for found in ("user", "tool", "host") if session.search("disk", origin=found)] == [origin]


def test_a_session_that_holds_foreign_messages_goes_on(db, monkeypatch):
    held = [user([{"text": "Hi."}]), assistant("Looking."), BEDROCK_RESULT]
    session = db.session("s", context_window=8000)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(WireFormat, "check_format", lambda *_: None)
        session.extend(held)
    assert session.sync([*held, assistant("Done.")]) == [3]
    assert session.context()[:3] == held
    assert SAID in session.expand(seq=2).text
