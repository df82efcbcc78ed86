"""All that a message sends is counted, whichever field holds it."""

import base64
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from shutil import copy

import pytest

import backscroll
from tests.support.talk import assistant, prose, tokens_of, tool_step, user
from tests.support.tokenizer import true_count

TEXT = prose(1, 1500)
ENCODED = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
PLAIN = {"type": "text", "media_type": "text/plain", "data": "Short."}
PDF = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjQKJcfsj6IK"}


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("anthropic", assistant([{"type": "text", "text": "So.", "citations": [{"cited_text": TEXT}]}])),
        ("anthropic", user([{"type": "document", "source": PLAIN, "context": TEXT}])),
        ("anthropic", user([{"type": "document", "source": PDF, "title": TEXT + TEXT}])),
        ("anthropic", {"role": "system", "content": "Now.", "a_field_yet_to_come": {"note": TEXT}}),
        ("openai-chat", assistant("So.") | {"reasoning_details": [{"type": "reasoning.text", "text": TEXT}]}),
        ("openai-chat", assistant("So.") | {"reasoning_content": "Hm.", "reasoning": TEXT}),
        ("openai-chat", tool_step("1", TEXT, {}, "")[0]),
        ("openai-responses", {"type": "mcp_call", "name": "f", "arguments": "{}", "error": "No.", "output": TEXT}),
        ("openai-responses", {"type": "tool_search_output", "output": "", "tools": [{"description": TEXT}]}),
        ("openai-responses", assistant([{"type": "output_text", "text": "So.", "annotations": [{"title": TEXT}]}])),
    ],
)
def test_text_in_any_field_is_counted(format, message):
    assert tokens_of([message], format) >= true_count(TEXT)


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("anthropic", assistant([{"type": "thinking", "thinking": "In short.", "signature": ENCODED}])),
        ("openai-chat", assistant("So.") | {"extra_content": {"google": {"thought_signature": ENCODED}}}),
        ("openai-chat", tool_step(f"call_1__thought__{ENCODED}", "bash", {}, "")[0]),
    ],
)
def test_signature_is_counted_as_the_reasoning_that_it_hides(format, message):
    assert 6000 < tokens_of([message], format) < 7000


def test_data_url_costs_its_length_in_text_and_one_image_in_an_image_block():
    url = f"data:image/png;base64,{ENCODED}"
    assert tokens_of([tool_step("1", "bash", {}, url)[1]]) >= true_count(url) * 0.9
    assert tokens_of([user([{"type": "image_url", "image_url": {"url": url}}])]) < 1700


def test_reasoning_that_a_gateway_repeats_is_counted_once():
    once = assistant("So.") | {"reasoning": TEXT}
    assert tokens_of([once | {"reasoning_details": [{"type": "reasoning.text", "text": TEXT}]}]) == tokens_of([once])


def test_events_of_format_1_are_counted_again(tmp_path):
    path = copy(Path(__file__).parents[1] / "store/formats/1.sqlite", tmp_path / "old.db")
    with closing(sqlite3.connect(path)) as old, old:
        old.execute("UPDATE events SET tokens = 1")
    backscroll.connect(path).close()
    with closing(sqlite3.connect(path)) as new:
        assert new.execute("SELECT min(tokens) FROM events JOIN bodies USING (id)").fetchone()[0] > 5
