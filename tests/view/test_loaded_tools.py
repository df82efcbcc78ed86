"""Tools with `defer_loading` cost nothing until a search loads them, and then stay loaded."""

import json
import re

import pytest

import backscroll
from tests.support import checker
from tests.support.talk import assistant, checkpoint_of, prose, turns, user
from tests.support.wire import thinking
from tests.test_clearing import step, stubs_in, work

FORMS = [(format, by) for format in ("anthropic", "openai-responses") for by in ("client", "server")]


def definition(format, n):
    tool = {"name": f"tool_{n}", "description": prose(n, 600), "defer_loading": True}
    return tool | ({"input_schema": {}} if format == "anthropic" else {"type": "function", "parameters": {}})


def search(format, by, numbers):
    id, query = f"find{numbers[0]}", {"query": "weather"}
    if format == "openai-responses":
        both = {"call_id": id if by == "client" else None, "execution": by, "status": "completed"}
        tools = [definition(format, n) for n in numbers]
        return [
            {"type": "tool_search_call", "id": f"tsc_{id}", "arguments": query, **both},
            {"type": "tool_search_output", "id": f"tso_{id}", "tools": tools, **both},
        ]
    references = [{"type": "tool_reference", "tool_name": f"tool_{n}"} for n in numbers]
    if by == "client":
        return step(format, id, query, references, "find_tools")
    call = {"type": "server_tool_use", "id": f"srvtoolu_{id}", "name": "tool_search_tool_bm25", "input": query}
    found = {"type": "tool_search_tool_search_result", "tool_references": references}
    return [assistant([call, {"type": "tool_search_tool_result", "tool_use_id": call["id"], "content": found}])]


def use(format, n, id=""):
    return [*step(format, f"use{n}{id}", {}, "sunny", f"tool_{n}"), assistant("It is sunny.")]


def loaded(view):
    loads = [m for m in view if m.get("type") == "tool_search_output" or "tool_reference" in json.dumps(m)]
    return [int(n) for n in re.findall(r'"(?:tool_)?name": "tool_(\d+)"(?!, "input")', json.dumps(loads))]


def checked(session, format, tools):
    view, given = session.context(tools=tools), session.messages()
    checker.assert_paired(view, format)
    checker.assert_accepted({"messages": view, "tools": tools}, format)
    assert session.sync(view) == []
    assert session.messages() == given
    return view


@pytest.mark.parametrize(("format", "by"), FORMS)
def test_a_tool_in_use_stays_loaded_through_compactions_restarts_and_retractions(location, format, by):
    tools = [definition(format, n) for n in range(6)]
    given = [user("Weather?"), *search(format, by, [0, 1, 2]), *use(format, 0), user("More.")]
    given += [*search(format, by, [3]), *use(format, 3), *turns(40), user("Again."), *use(format, 1)]
    for round in range(3):
        with backscroll.connect(location) as db:
            session = db.session("s", format=format, context_window=32_000)
            session.extend([*turns(40), user("Again."), *use(format, 1, round)] if round else given)
            session.pin(text=f"Note {round}.")
            session.compact()
            view = checked(session, format, tools)
            assert checkpoint_of(view) and loaded(view) == [0, 1, 3]
            session.extend(turns(1))
            assert checked(session, format, tools)[: len(view)] == view
    with backscroll.connect(location) as db:
        session = db.session("s", context_window=32_000)
        session.clear()
        session.extend(turns(40))
        session.compact()
        assert loaded(checked(session, format, tools)) == []


@pytest.mark.parametrize(("format", "by"), FORMS)
def test_a_search_is_not_cleared(db, format, by):
    session = db.session("s", format=format, context_window=32_000)
    session.extend([user("Go."), *search(format, by, range(8)), *use(format, 0), user("Build."), *work(30, format)])
    view = checked(session, format, None)
    assert stubs_in(view) and loaded(view) == list(range(8))


@pytest.mark.parametrize(("format", "by"), FORMS)
@pytest.mark.slow
def test_four_hundred_tools_cost_only_as_they_are_loaded(db, format, by):
    tools = [definition(format, n) for n in range(400)]
    session = db.session("s", format=format, context_window=200_000)
    session.append(user("Hi."))
    assert session.context(tools=tools) == [user("Hi.")]
    for n in range(400):
        session.extend([*search(format, by, [n]), *use(format, n), user("Next.")])
    kept = loaded(checked(session, format, tools))
    assert kept == list(range(400 - len(kept), 400))
    assert 50 < len(kept) < 200_000 // 600


@pytest.mark.parametrize("by", ["client", "server"])
def test_thinking_stays_valid_and_is_kept_after_a_repeated_search(db, by):
    tools = [definition("anthropic", 0)]
    session = db.session("s", format="anthropic", context_window=32_000)
    session.extend([user("Go."), *search("anthropic", by, [0]), *use("anthropic", 0), *turns(40), user("Again.")])
    for n in range(4):
        if n == 1:
            session.compact()
        view = checked(session, "anthropic", tools)
        call, result, _ = use("anthropic", 0, n)
        thought = {"type": "thinking", "thinking": "Hm.", "signature": thinking.signature({"tools": tools}, view)}
        session.extend([assistant([thought, *call["content"]]), result])
    view = checked(session, "anthropic", tools)
    assert checkpoint_of(view) and loaded(view) == [0]
    assert sum(len(thinking.blocks_of(message)) for message in view) == 3
