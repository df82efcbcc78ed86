import json

import pytest

from backscroll.errors import InvalidInput
from backscroll.formats import FORMATS, format_named
from backscroll.history.events import Content, Kind, Origin, Part
from backscroll.history.media import Media

CHAT, RESPONSES, ANTHROPIC = WIRE = [FORMATS[name] for name in ("openai-chat", "openai-responses", "anthropic")]
BASE64 = "QUJD" * 100
URL = f"data:image/png;base64,{BASE64}"
REMINDER = "<system-reminder>Be brief.</system-reminder>"


def user(content):
    return {"role": "user", "content": content}


def test_an_unknown_format_name_lists_the_known_ones():
    with pytest.raises(InvalidInput, match=r"openai-chat.*dsh"):
        format_named("gemini")


@pytest.mark.parametrize("format", WIRE)
def test_a_format_reads_what_it_writes(format):
    assert format.read(format.user_message("hi")) == Content(Origin.USER, (Part(Kind.TEXT, "hi"),))
    results = [format.read(message) for message in format.tool_results(["a", "b"], "done")]
    assert {content.origin for content in results} == {Origin.TOOL}
    assert [part.call_id for content in results for part in content.parts] == ["a", "b"]
    assert '"look"' in json.dumps(format.tool_definition("look", "Looks.", {"type": "object"}))


def test_chat_reasoning_text_and_calls_keep_their_order():
    call = {"id": "a", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    message = {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [call]}
    assert CHAT.read(message).parts == (
        Part(Kind.REASONING, "Hm."),
        Part(Kind.TEXT, "Looking."),
        Part(Kind.CALL, "{}", "ls", "a"),
    )


def test_one_chat_message_can_answer_several_calls():
    content = CHAT.read({"role": "tool", "content": "ok", "tool_call_ids": ["a", "b"]})
    assert ([part.call_id for part in content.parts], content.text) == (["a", "b"], "ok")


@pytest.mark.parametrize(
    ("beside", "origin"), [([], Origin.TOOL), ([REMINDER], Origin.TOOL), (["Stop there."], Origin.USER)]
)
def test_a_result_in_the_user_role_is_the_users_only_with_their_words(beside, origin):
    result = {"type": "tool_result", "tool_use_id": "a", "content": "boom", "is_error": True}
    content = ANTHROPIC.read(user([result, *({"type": "text", "text": text} for text in beside)]))
    assert (content.origin, content.parts[0]) == (origin, Part(Kind.RESULT, "boom", "", "a", failed=True))


@pytest.mark.parametrize("format", WIRE)
@pytest.mark.parametrize(
    "text",
    [
        f"  {REMINDER}\n\n{REMINDER} ",
        "<environment_context>\n<cwd>/srv</cwd>\n</environment_context>",
        "# AGENTS.md instructions for /srv\n\nUse tabs.",
        "<command-name>/clear</command-name>\n    <command-args></command-args>",
        "[Request interrupted by user]",
    ],
)
def test_what_a_host_injects_is_not_the_user(format, text):
    content = format.read(user(text))
    assert (content.origin, content.text) == (Origin.HOST, text)


def test_reminders_are_parted_from_the_users_words_without_changing_the_text():
    text = f"{REMINDER}\n\n  Use port 81.\n{REMINDER}\n"
    content = CHAT.read(user(text))
    assert (content.origin, content.text) == (Origin.USER, text)
    assert [part.text for part in content.parts if part.kind is Kind.TEXT] == ["  Use port 81."]


@pytest.mark.parametrize("text", ["Why is <skill>x</skill> here?", "<system-reminder>" * 50_000], ids=len)
def test_a_tag_that_is_quoted_or_never_closed_is_the_users(text):
    assert CHAT.read(user(text)) == Content(Origin.USER, (Part(Kind.TEXT, text),))


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": URL}},
        {"type": "input_image", "image_url": URL},
        {"type": "input_audio", "input_audio": {"data": BASE64, "format": "wav"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": BASE64}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": BASE64}},
        {"type": "image", "data": BASE64, "mimeType": "image/png"},
        {"type": "text", "text": f"See ![]({URL}) here"},
        {"type": "tool_result", "content": [{"type": "image", "source": {"data": BASE64}}]},
        {"type": "tool_use", "id": "a", "name": "show", "input": {"url": URL}},
        {"type": "hologram", "frames": [BASE64]},
    ],
    ids=lambda block: block["type"],
)
def test_media_has_a_size_and_stays_out_of_the_text(block):
    content = ANTHROPIC.read(user([block]))
    assert [part.size for part in content.parts if part.kind is Kind.MEDIA] == [len(BASE64)]
    assert "QUJD" not in content.text


def test_a_plain_text_document_is_searchable_but_not_the_users_words():
    document = {"type": "document", "source": {"type": "text", "data": "Clause 4."}}
    named = Media(is_text=True, type="text/plain")
    assert ANTHROPIC.read(user([document])).parts == (Part(Kind.REMINDER, "Clause 4.", media=named),)


def test_encrypted_reasoning_has_a_size_and_no_text():
    hidden = (Part(Kind.REASONING, size=len(BASE64)),)
    redacted = {"role": "assistant", "content": [{"type": "redacted_thinking", "data": BASE64}]}
    assert ANTHROPIC.read(redacted).parts == hidden
    assert RESPONSES.read({"type": "reasoning", "summary": [], "encrypted_content": BASE64}).parts == hidden


def test_server_side_calls_wait_for_no_result():
    found = [{"type": "web_search_result", "title": "Herons", "encrypted_content": BASE64}]
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "birds"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": found},
    ]
    for content in (
        ANTHROPIC.read({"role": "assistant", "content": blocks}),
        RESPONSES.read({"type": "web_search_call", "id": "s", "action": {"query": "Herons"}}),
        RESPONSES.read({"type": "mcp_call", "id": "s", "name": "f", "arguments": "{}", "output": "Herons"}),
    ):
        assert content.parts[0].kind is Kind.CALL
        assert not any(part.must_pair for part in content.parts)
        assert "Herons" in content.text
        assert "QUJD" not in content.text


def test_unknown_blocks_and_items_are_kept_as_json():
    novel = {"type": "poll", "question": "你好?"}
    assert json.loads(CHAT.read(user([novel])).text) == novel
    assert json.loads(RESPONSES.read(novel).text) == novel


@pytest.mark.parametrize(
    ("format", "message", "cause"),
    [
        (CHAT, {"content": "hi"}, 'no "role"'),
        (CHAT, {"role": "robot", "content": "hi"}, "robot"),
        (CHAT, {"role": "user", "parts": ["hi"]}, 'no "content"'),
        (CHAT, user(7), "must be text"),
        (CHAT, {"role": "assistant", "tool_calls": "ls"}, "list of objects"),
        (ANTHROPIC, {"role": "assistant", "tool_calls": [{"id": "a"}]}, "openai-chat"),
        (RESPONSES, {"role": "tool", "content": "ok"}, "unknown role"),
    ],
)
def test_what_is_no_message_is_refused_with_the_cause(format, message, cause):
    with pytest.raises(InvalidInput, match=cause):
        format.check_role(message)
        format.read(message)
