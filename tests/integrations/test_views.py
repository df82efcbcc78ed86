"""Any message of a view goes back to its framework, whatever the engine has done to it."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import messages as ai

from backscroll.formats.own_text import NEW_TURN
from backscroll.history.fold import fold, stub
from backscroll.integrations.langchain.messages import from_view, to_records
from backscroll.integrations.pydantic_ai.transcript import MessageHistory
from backscroll.integrations.shared import sources
from tests.support.talk import prose, user

STUB = stub("read result", len("A page."), 2)
OURS = [user("pins"), user("checkpoint"), {"role": "assistant", "content": "Understood."}]
PICTURE = ai.BinaryContent(b"\x89PNG", media_type="image/png")

only_claudes_thinking_goes = pytest.mark.parametrize(("model", "dropped"), [("claude-opus-5", 1), ("gemini-3", 0)])


def test_equal_messages_are_told_apart_by_their_distance_from_the_end():
    records = [user("Go on."), {"role": "assistant", "content": "ok"}] * 3
    assert sources([*OURS, *records[3:]], records) == [None, None, None, 3, 4, 5]
    assert sources(records, records[4:]) == [None, None, None, None, 0, 1]


def test_a_fold_is_of_its_own_text_and_a_checkpoint_of_none():
    records = [user(prose(0, 500)), user(prose(1, 500))]
    assert sources([user(fold(records[0]["content"], 0, 100)), user(STUB)], records) == [0, None]


def langchain_loop(model="claude-opus-5"):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    use = {"type": "tool_use", "id": "c", "name": "read", "input": {"page": 1}}
    call = AIMessage(
        [thinking, {"type": "text", "text": "Reading."}, use],
        tool_calls=[{"id": "c", "name": "read", "args": {"page": 1}}],
        response_metadata={"model_provider": "anthropic", "model_name": model},
    )
    blocks = [{"type": "text", "text": "A page."}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
    return [HumanMessage("Read."), call, ToolMessage(blocks, tool_call_id="c", artifact="kept")]


@only_claudes_thinking_goes
def test_langchain_messages_lose_only_what_the_view_left_out(model, dropped):
    messages = langchain_loop(model)
    asking, call, result = records = to_records(messages)
    view = [*OURS, asking, call | {"content": call["content"][1:]}, result | {"content": STUB}, user(NEW_TURN)]
    sent = from_view(view, messages, records)
    assert [message.type for message in sent[:3]] == ["human", "human", "ai"] and sent[3] is messages[0]
    assert sent[4] == messages[1].model_copy(update={"content": messages[1].content[dropped:]})
    assert [message.text for message in sent[6:]] == [NEW_TURN] * dropped
    assert (sent[5].content, sent[5].artifact) == (STUB, "kept")


def test_langchain_messages_that_were_trimmed_are_rebuilt():
    records = to_records(langchain_loop())
    asking, call, result = from_view(records, [], [])
    assert (asking.text, call.text, call.tool_calls[0]["args"]) == ("Read.", "Reading.", {"page": 1})
    assert to_records([result]) == records[2:]


def pydantic_loop(model="claude-opus-5"):
    thinking = ai.ThinkingPart("Hm.", signature="signed")
    return [
        ai.ModelRequest([ai.SystemPromptPart("Be exact."), ai.UserPromptPart(["Read.", PICTURE])]),
        ai.ModelResponse(
            [thinking, ai.TextPart("Reading."), ai.ToolCallPart("read", {"page": 1}, "c")], model_name=model
        ),
        ai.ModelRequest([ai.ToolReturnPart("read", ["A page.", PICTURE], "c")], instructions="Be brief."),
    ]


@only_claudes_thinking_goes
def test_pydantic_messages_lose_only_what_the_view_left_out(model, dropped):
    messages = pydantic_loop(model)
    history = MessageHistory(messages, sending=True)
    asking, call, result = history.entries
    cleared = user([result["content"][0] | {"content": STUB}])
    view = [*OURS, asking, call | {"content": call["content"][1:]}, cleared, user(NEW_TURN)]
    ours, understood, _, reply, answer, *new_turn = history.messages_of(view)
    assert [part.content for part in ours.parts] == ["Be exact.", "pins", "checkpoint"]
    assert understood.text == "Understood." and reply.parts == messages[1].parts[dropped:]
    assert (answer.parts[0].content, answer.instructions) == (STUB, "Be brief.")
    assert [request.parts[0].content for request in new_turn] == [NEW_TURN] * dropped


def test_pydantic_messages_that_were_trimmed_are_rebuilt():
    trimmed = MessageHistory(pydantic_loop(), sending=True).entries
    history = MessageHistory([ai.ModelRequest([ai.UserPromptPart("Go on.")])], sending=True)
    asking, call, result, last = history.messages_of([*trimmed, *history.entries])
    assert asking.parts[0].content == ["Read.", PICTURE] and last.parts[0].content == "Go on."
    assert call.parts == pydantic_loop()[1].parts[1:]
    assert (result.parts[0].tool_name, result.parts[0].files) == ("read", [PICTURE])
