"""A handle reuses its last request where the view has only grown. That must never show."""

import copy
import random

import pytest

import backscroll
from tests.support.talk import assistant, user

DOCUMENT = {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "abc"}}


def cited(index):
    place = {"document_index": index, "document_title": "Notes", "start_char_index": 0, "end_char_index": 3}
    return {"type": "text", "text": "So.", "citations": [{"type": "char_location", "cited_text": "abc", **place}]}


def call(id, *before):
    return assistant([*before, {"type": "tool_use", "id": id, "name": "read", "input": {"paths": ["a", {"b": 1}]}}])


def result(id):
    return user([{"type": "tool_result", "tool_use_id": id, "content": f"Text of {id}. " * 20}])


def some_messages(chance, n, thinks):
    thought = [{"type": "thinking", "thinking": "Hm.", "signature": f"s{n}"}] if thinks and n > 10 else []
    whole = [call(f"c{n}", *thought), result(f"c{n}")]
    odd = [[call(f"c{n}")], [result("gone")], [user([DOCUMENT])], [assistant([cited(chance.randrange(3))])]]
    return chance.choice([whole] * 12 + [[user("Go on.")], [assistant("Done.")]] * 2 + odd)


@pytest.mark.parametrize("seed", range(4))
def test_one_handle_writes_what_a_new_handle_would(tmp_path, seed):
    chance, options = random.Random(seed), {"format": "anthropic", "context_window": 3000}
    with backscroll.connect(tmp_path / "kept.db") as first, backscroll.connect(tmp_path / "new.db") as second:
        kept = first.session("s", **options)
        for n in range(50):
            system = "Be brief." if n < 30 else "Be kind."
            for message in some_messages(chance, n, thinks=seed % 2):
                new = second.session("s", **options)
                for session in (kept, new):
                    session.append(message)
                    if n % 17 == 16:
                        session.pop()
                assert kept.context(system=system) == new.context(system=system)


def ruin(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            ruin(item)
        value.clear()


def test_the_caller_may_change_a_context_at_any_depth(db):
    session = db.session("s", format="anthropic", context_window=8000)
    history = [user("Go."), call("a"), result("a"), call("b", {"type": "text", "text": "And."}), result("b")]
    session.extend(copy.deepcopy(history))
    earlier = session.context()
    ruin(session.context())
    assert earlier == session.context() == history


def test_tools_changed_in_place_are_measured_again(db):
    session, tools = db.session("s", context_window=4000), [{"name": "read", "description": "Reads."}]
    session.append(user("Go."))
    session.context(tools=tools)
    tools[0]["description"] *= 5000
    with pytest.raises(backscroll.ContextTooSmall):
        session.context(tools=tools)
