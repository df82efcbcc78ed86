"""A view holds valid citations, or none."""

import pytest

from tests.support import checker
from tests.support.talk import assistant, checkpoint_of, prose, turns, user
from tests.support.wire import thinking
from tests.test_clearing import step, stubs_in, work

KINDS = ["text", "pdf", "search", "web"]


def source(kind, n, index, words=20):
    """Messages that bring a source, and a reply that cites it by `index`."""
    quote, url = f"Fact {n} holds.", f"https://example.com/{n}"
    text, citation = f"{quote} {prose(n, words)}", {"cited_text": quote}
    if kind == "web":
        call = {"type": "server_tool_use", "id": f"srvtoolu_{n}", "name": "web_search", "input": {"query": "facts"}}
        found = [{"type": "web_search_result", "url": url, "title": "Facts", "encrypted_content": "x"}]
        result = {"type": "web_search_tool_result", "tool_use_id": f"srvtoolu_{n}", "content": found}
        messages = [user("Search."), assistant([call, result]), user("And?")]
        citation |= {"type": "web_search_result_location", "url": url, "title": "Facts", "encrypted_index": "x"}
    elif kind == "search":
        block = {"type": "search_result", "source": url, "title": "Facts", "content": [{"type": "text", "text": text}]}
        messages = [user("Search."), *step("anthropic", n, {}, [block], "kb")]
        citation |= {"type": "search_result_location", "source": url, "title": "Facts", "search_result_index": index}
        citation |= {"start_block_index": 0, "end_block_index": 1}
    else:
        body = {"type": "text", "media_type": "text/plain", "data": text}
        place = {"type": "char_location", "start_char_index": 0, "end_char_index": len(quote)}
        if kind == "pdf":
            body = {"type": "url", "url": url}
            place = {"type": "page_location", "start_page_number": 1, "end_page_number": 2}
        messages = [user([{"type": "document", "source": body, "title": f"Doc {n}", "citations": {"enabled": True}}])]
        citation |= place | {"document_index": index, "document_title": f"Doc {n}"}
    return messages, assistant([{"type": "text", "text": f"So {n}.", "citations": [citation]}])


def checked(session):
    view = session.context()
    checker.assert_accepted({"messages": view}, "anthropic")
    given = session.messages()
    assert session.sync(view) == []
    assert session.messages() == given
    return view


def citations_in(view):
    blocks = [block for m in view if m["role"] == "assistant" for block in m["content"] if isinstance(block, dict)]
    return [citation for block in blocks for citation in block.get("citations", ())]


@pytest.fixture
def session(db):
    return db.session("s", format="anthropic", context_window=32_000)


@pytest.mark.parametrize("kind", KINDS)
def test_a_compaction_drops_or_renumbers_citations(session, kind):
    (old, cites_old), (new, cites_new) = source(kind, 0, 0), source(kind, 1, 1)
    given = [*old, cites_old, *turns(40), *new, cites_new, user("And the first?"), cites_old, user("Thanks.")]
    session.extend(given)
    assert checked(session) == given
    session.compact()
    assert [one["cited_text"] for one in citations_in(checked(session))] == ["Fact 1 holds."] * (kind != "pdf")
    assert session.messages() == given


@pytest.mark.parametrize("kind", ["text", "pdf", "search"])
def test_a_reply_that_counted_in_a_compacted_view_is_renumbered_after_an_undo(session, kind):
    (old, cites_old), (new, cites_new) = source(kind, 0, 0), source(kind, 1, 0)
    session.extend([*old, cites_old, *turns(40)])
    session.compact()
    session.extend([*new, cites_new, user("Thanks.")])
    checked(session)
    session.undo()
    assert [one["cited_text"] for one in citations_in(checked(session))] == ["Fact 0 holds.", "Fact 1 holds."]


def test_clearing_search_results_drops_or_renumbers_citations(session):
    (old, cites_old), (new, cites_new) = source("search", 100, 0, 1000), source("search", 101, 1)
    session.extend([*old, cites_old, user("Build."), *work(30, "anthropic"), assistant("Built."), *new, cites_new])
    view = checked(session)
    assert stubs_in(view[:3])
    assert [(one["cited_text"], one["search_result_index"]) for one in citations_in(view)] == [("Fact 101 holds.", 0)]


def test_thinking_stays_valid_and_is_kept_around_dropped_citations(session):
    old, cites_old = source("text", 0, 0)
    session.extend([*old, cites_old, *turns(40)])
    session.compact()
    for _ in range(3):
        session.append(user("Again?"))
        view = checked(session)
        thought = {"type": "thinking", "thinking": "Hm.", "signature": thinking.signature({}, view)}
        session.append(assistant([thought, *cites_old["content"]]))
    view = checked(session)
    assert checkpoint_of(view) and not citations_in(view)
    assert sum(len(thinking.blocks_of(message)) for message in view) == 3
