import json

import pytest

from backscroll.formats import FORMATS
from backscroll.formats.reader.files import read_transcript
from backscroll.formats.wire.openai_chat import NO_RESULT, as_chat
from backscroll.history.events import Content, Kind, Origin, Part
from tests.support.shared import TRANSCRIPT_NAMES, TRANSCRIPTS, needs_data


def says(origin, text):
    return Content(origin, (Part(Kind.TEXT, text),))


def call(call_id, arguments="{}"):
    return Content(Origin.ASSISTANT, (Part(Kind.CALL, arguments, "run", call_id),))


def result(call_id, text, *media):
    return Content(Origin.TOOL, (Part(Kind.RESULT, text, call_id=call_id), *media))


def valid_chat(contents):
    messages, owed = as_chat(contents), []
    for message in messages:
        assert (message["content"] or "").strip() or message["tool_calls"]
        if message["role"] == "tool":
            assert message["tool_call_id"] == owed.pop(0)
            continue
        assert not owed
        calls = message.get("tool_calls", [])
        owed = [call["id"] for call in calls]
        assert len(set(owed)) == len(owed)
        assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)
    assert not owed
    return messages


def outline(*contents):
    return [(message["role"], message["content"]) for message in valid_chat(contents)]


def test_results_follow_their_calls_and_what_fell_between_comes_after():
    contents = [says(Origin.ASSISTANT, "On it."), call("a"), call("b"), says(Origin.HOST, "Note.")]
    assert outline(*contents, result("b", "B"), call("c"), result("a", "A")) == [
        ("assistant", "On it."),
        ("tool", "A"),
        ("tool", "B"),
        ("user", "<system-reminder>\nNote.\n</system-reminder>"),
        ("assistant", None),
        ("tool", NO_RESULT),
    ]


def test_an_orphan_result_is_quoted_and_never_read_as_the_user():
    (message,) = valid_chat([result("gone", "one\ntwo")])
    assert message["content"].endswith("\n> one\n> two")
    assert FORMATS["openai-chat"].read(message).origin is Origin.HOST


def test_reused_call_ids_each_get_their_own_result():
    written = outline(call("a"), call("a"), result("a", "1"), result("a", "2"), call("a"), result("a", "3"))
    assert [text for role, text in written if role == "tool"] == ["1", "2", "3"]


def test_free_text_arguments_are_wrapped_in_an_object():
    function = valid_chat([call("a", "*** Begin Patch")])[0]["tool_calls"][0]["function"]
    assert json.loads(function["arguments"]) == {"input": "*** Begin Patch"}


def test_reasoning_and_empty_events_are_dropped_and_media_is_named():
    thought = Content(Origin.ASSISTANT, (Part(Kind.REASONING, "Hm."),))
    picture = result("a", "", Part(Kind.MEDIA, "image/png", size=9))
    assert outline(thought, says(Origin.USER, " "), call("a"), picture) == [
        ("assistant", None),
        ("tool", "[media: image/png]"),
    ]


@needs_data
@pytest.mark.parametrize("name", TRANSCRIPT_NAMES)
def test_a_real_transcript_becomes_a_valid_request(name):
    transcript = read_transcript(TRANSCRIPTS / name)
    assert valid_chat(transcript.format.read(entry.message) for entry in transcript.entries)
