import pytest

from tests.support.server import Reply
from tests.support.working_state import ITEMS, begin, counts, first_request_after_compaction, text

INSTRUCTIONS = ("root", "nested", "catalogue")


@pytest.fixture(autouse=True)
def useless_summaries(server):
    server.on_summary = lambda request: Reply("Some work was done.")


def times_held(request, kinds):
    return {request.text.count(item) for kind in kinds for item in ITEMS[kind]}


def test_very_next_request_holds_all_working_state_once(host):
    begin(host.install(mode="direct"), "small")
    request = first_request_after_compaction(host, text("request"))
    assert times_held(request, ["request", "skill", *INSTRUCTIONS]) == {1}
    state = request.text.partition("<working-state>")[2].partition("</working-state>")[0]
    assert text("plan") in state
    assert all(item in state for item in ITEMS["todo"])

    request = first_request_after_compaction(host, f"/goal {text('goal')}")
    assert times_held(request, ["goal", "skill", *INSTRUCTIONS]) == {1}

    host.command("/goal clear")
    (host.work / "AGENTS.md").write_text("The new rule.")
    host.call("read", file_path="AGENTS.md")
    request = first_request_after_compaction(host, "Carry on.")
    assert (counts(request)["goal"], counts(request)["root"]) == (0, 0)
    assert "The new rule." in request.text
    assert times_held(request, ["nested", "catalogue"]) == {1}


@pytest.mark.slow
def test_state_survives_the_stock_engines_own_checkpoint(host):
    begin(host.install(mode="rescue"), "small", stock={"headroomTokens": 4096})
    request = first_request_after_compaction(host, "Go.")
    assert "<backscroll-checkpoint>" not in request.text
    assert times_held(request, INSTRUCTIONS) == {1}

    host.stop()
    host.install(mode="direct").start("small", resume=["s"])
    held = counts(first_request_after_compaction(host, "Go on."))
    assert [held[kind] for kind in ("plan", "todo", "skill", "nested")] == [20, 12, 20, 10]
