"""Preview, redo and fork, in Chromium, on the real `dsh web`."""

import pytest
from playwright.sync_api import expect

from tests.hosts.dsh.test_page import talked, web  # noqa: F401 (fixture)
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.host import wait_until
from tests.support.server import Reply, plausible_summary
from tests.support.talk import prose


@pytest.mark.slow
def test_preview_redo_and_fork(web, server):  # noqa: F811
    talked(web)
    web.say("Thanks.")
    session = web.session
    failed_preview_is_a_failed_job_and_is_retried_as_a_preview(web, server, session)
    preview_is_applied_as_shown_with_no_further_call(web, server, session)
    redo_may_lengthen_the_checkpoint(web, server, session)
    fork_has_the_view_as_it_was(web, server, session)
    redone_checkpoint_survives_a_restart(web, server, session)
    overtaken_preview_cannot_be_applied(web, session)
    double_click_on_discard_does_no_more(web, server, session)


def failed_preview_is_a_failed_job_and_is_retried_as_a_preview(web, server, session):  # noqa: F811
    server.on_summary = lambda request: Reply(status=402, error="Insufficient <i>Balance</i>")
    web.ring.click()
    web.control("preview").click()
    expect(web.page.get_by_role("dialog")).to_contain_text("Insufficient <i>Balance</i>")
    expect(web.ring).to_have_attribute("data-backscroll-state", "failed")
    assert "Insufficient" in web.status(session)
    server.on_summary = plausible_summary
    web.control("retry").click()
    expect(web.control("previewed")).to_be_visible()
    assert "Last error: none" in web.status(session)
    for size in ({"width": 1280, "height": 560}, {"width": 560, "height": 560}):
        web.page.set_viewport_size(size)
        expect(web.page.get_by_role("dialog")).to_be_in_viewport(ratio=1)
        expect(web.control("discard")).to_be_in_viewport(ratio=1)
    web.page.set_viewport_size({"width": 1280, "height": 800})
    web.control("discard").click()
    assert not web.checkpoints(session)


def preview_is_applied_as_shown_with_no_further_call(web, server, session):  # noqa: F811
    web.control("focus").press_sequentially("the code")
    web.control("preview").click()
    expect(web.control("previewed")).to_contain_text("PELICAN-42")
    shown, calls = web.control("previewed").text_content(), len(server.summaries)
    assert "the code" in server.summaries[-1].system + server.summaries[-1].text
    assert not web.checkpoints(session)

    web.say("One more thing: HERON.")
    web.ring.click()
    expect(web.page.get_by_role("dialog")).to_contain_text("The session has moved on since")
    web.control("apply").click()
    assert wait_until(lambda: web.checkpoints(session)) == [shown]
    assert len(server.summaries) == calls


def redo_may_lengthen_the_checkpoint(web, server, session):  # noqa: F811
    server.on_summary = lambda request: Reply(f"- EGRET was the topic: {prose(9, 100)}")
    expect(web.control("redo")).to_be_enabled()
    web.control("focus").fill("the egret")
    web.control("redo").click()
    wait_until(lambda: len(web.checkpoints(session)) == 2)
    first, second = web.checkpoints(session)
    assert "EGRET" in second
    assert len(second) > len(first)
    assert "the egret" in server.summaries[-1].system + server.summaries[-1].text


def fork_has_the_view_as_it_was(web, server, session):  # noqa: F811
    web.page.get_by_role("tab", name="Backscroll").click()
    frame = web.page.frame_locator(".bs-explorer")
    frame.get_by_role("button", name="Compactions").click()
    frame.locator(".list .row", has_text="Compaction 1").click()
    frame.get_by_role("button", name="Fork from before this compaction").click()
    expect(web.page.locator(".bs-explorer")).to_have_count(0)
    web.say("In the fork.")
    assert prose(1, 1200) in server.requests[-1].text
    assert "HERON" in server.requests[-1].text
    assert "<compacted-summary>" not in server.requests[-1].text
    assert len(web.checkpoints(session)) == 2
    web.page.get_by_role("treeitem", selected=False).filter(has_text="The code is").click()
    expect(web.page.locator(".bs-explorer")).to_be_visible()
    web.page.get_by_role("tab", name="Chat").click()


def redone_checkpoint_survives_a_restart(web, server, session):  # noqa: F811
    web.start(web.page, language="zh")
    web.page.get_by_role("treeitem").filter(has_text="The code is").filter(has_not_text="(1)").click()
    expect(web.ring).to_be_visible()
    web.say(prose(3, 1200))
    assert web.checkpoints(session)[1] in server.requests[-1].text
    assert server.requests[-1].text.count("<compacted-summary>") == 1


def overtaken_preview_cannot_be_applied(web, session):  # noqa: F811
    web.ring.click()
    web.control("preview").click()
    expect(web.control("apply")).to_have_text("应用")
    web.command("/compact", session)
    expect(web.page.get_by_role("dialog")).to_contain_text("这份预览不再适用")
    expect(web.control("apply")).to_have_count(0)


def double_click_on_discard_does_no_more(web, server, session):  # noqa: F811
    web.control("discard").click()
    expect(web.control("redo")).to_be_visible()
    calls, checkpoints = len(server.summaries), web.checkpoints(session)
    web.control("redo").hover()
    web.page.mouse.down(click_count=2)
    web.page.mouse.up(click_count=2)
    web.settle(session)
    assert (len(server.summaries), web.checkpoints(session)) == (calls, checkpoints)
