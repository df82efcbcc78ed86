"""The explorer inside DSH's tab, in Chromium, on the real `dsh web`."""

import re

import pytest
from playwright.sync_api import expect

from tests.hosts.dsh.test_clearing import file_text
from tests.hosts.dsh.test_page import talked, web  # noqa: F401 (fixture)
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.host import obedient
from tests.support.server import Reply
from tests.support.talk import prose


def opened(tab):
    tab.get_by_role("tab", name=re.compile("Backscroll|回溯")).click()
    return tab.frame_locator(".bs-explorer")


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_small_window_has_one_figure_room_to_read_and_keeps_its_place(web, language):  # noqa: F811
    web.page.set_viewport_size({"width": 1366, "height": 657})
    tab = talked(web, language=language)
    reply = web.command("/compact", web.session)["text"]
    frame = opened(tab)
    figure = re.search(r"\d+(,\d{3})*", frame.locator(".sees").inner_text())[0]
    assert f"→ {figure}" in reply
    assert figure in web.command("/backscroll", web.session)["text"]
    frame.locator(".tabs button").nth(2).click()
    expect(frame.locator(".list .row")).to_contain_text([f"→ ~{figure}"])
    web.ring.click()
    expect(tab.get_by_role("dialog")).to_contain_text(figure)
    tab.keyboard.press("Escape")

    frame.get_by_role("searchbox").fill("pelican")
    frame.locator(".list .from-user", has=frame.locator("mark")).click()
    reader = frame.locator(".reader")
    expect(reader).to_be_focused()
    expect(frame.locator(".map")).to_be_hidden()
    box, composer = reader.bounding_box(), tab.locator("[contenteditable=true]").last.bounding_box()
    assert box["height"] > 300
    assert box["y"] + box["height"] <= composer["y"]

    for leave in (tab.get_by_role("tab").first.click, tab.reload):
        leave()
        opened(tab)
        expect(frame.get_by_role("searchbox")).to_have_value("pelican")
        expect(reader.locator("mark.chosen")).to_have_text("PELICAN")


@pytest.mark.slow
def test_a_cleared_original_reads_as_cleared_and_then_leads_to_its_summary(web, server):  # noqa: F811
    tab = web.install(clearing="early", retain_tokens=500).start(web.page).page
    for number in range(10):
        (web.work / f"file{number}.txt").write_text(file_text(number), newline="\n")
    calls = [("read", {"file_path": str(web.work / f"file{number}.txt")}) for number in range(10)]
    replies = iter([*(Reply(calls=[call]) for call in calls), Reply("All read.")])
    server.on_turn = lambda request: next(replies)
    web.say("Read them.")
    server.on_turn = obedient
    frame = opened(tab)
    frame.get_by_role("searchbox").fill("heron0x")
    frame.locator(".list .from-tool", has=frame.locator("mark")).click()
    expect(frame.locator(".reader header")).to_contain_text("· Cleared ·")
    expect(frame.locator(".shown pre")).to_contain_text("[Cleared")
    expect(frame.locator(".reader > pre")).to_contain_text("The mark of this file is heron0x")
    expect(frame.locator(".bar.retracted")).to_have_count(0)

    web.say(prose(2, 1200))
    web.command("/compact", web.session)
    frame.get_by_role("button", name="Refresh").click()
    frame.locator(".path .chip").last.click()
    expect(frame.locator("h2")).to_have_text("Summary")
