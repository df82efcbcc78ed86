"""Stubs in a framework's own message objects."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import messages as ai

from backscroll.integrations.langchain.messages import from_view, to_records
from backscroll.integrations.pydantic_ai.transcript import MessageHistory
from tests.support.talk import prose

PIXELS = "QUJD" * 1000


def view_of(db, records, format):
    session = db.session("s", format=format, context_window=32_000)
    session.sync(records)
    return session.context()


@pytest.mark.parametrize(
    "image",
    [
        {"type": "image", "base64": PIXELS, "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXELS}"}},
    ],
)
def test_langchain_sends_stubs_for_arguments_results_and_images(db, image):
    messages = [HumanMessage([{"type": "text", "text": "Match this."}, image])]
    for n in range(12):
        call = {"id": f"c{n}", "name": "draw", "args": {"code": prose(n, 500)}}
        result = [{"type": "text", "text": prose(-n, 100)}, image]
        messages += [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=f"c{n}", artifact=n)]
    records = to_records(messages)
    asked, call, result, *later = from_view(view_of(db, records, "openai-chat"), messages, records)
    assert [block["text"][:14] for block in asked.content] == ["Match this.", "[Cleared image"]
    assert call.tool_calls[0]["args"] == {}
    assert '[Cleared argument "code"' in result.text
    assert "1 attached file" in result.text
    assert PIXELS not in json.dumps(result.content)
    assert (result.artifact, later[-1]) == (0, messages[-1])


def test_pydantic_ai_sends_stubs_for_arguments_results_and_images(db):
    image = ai.BinaryContent(b"ABC" * 1000, media_type="image/png")
    messages = [ai.ModelRequest([ai.UserPromptPart(["Match this.", image])])]
    for n in range(12):
        messages.append(ai.ModelResponse([ai.ToolCallPart("draw", {"code": prose(n, 500)}, f"c{n}")]))
        messages.append(ai.ModelRequest([ai.ToolReturnPart("draw", [prose(-n, 100), image], f"c{n}")]))
    history = MessageHistory(messages, sending=True)
    asked, call, result, *_ = (m.parts[0] for m in history.messages_of(view_of(db, history.entries, "anthropic")))
    assert [text[:14] for text in asked.content] == ["Match this.", "[Cleared image"]
    assert call.args_as_dict() == {}
    assert "1 attached file" in result.content[0]
    assert result.content[1].startswith('[Cleared argument "code"')
