"""Clearing as the user sees it, in Chromium, on the real `dsh web`."""

import re

import pytest
from playwright.sync_api import expect

from tests.hosts.dsh.test_clearing import file_text
from tests.hosts.dsh.test_page import web  # noqa: F401 (fixture)
from tests.hosts.dsh.test_settings_page import save
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.server import Reply


@pytest.mark.slow
def test_early_is_chosen_on_the_page_and_the_popup_gives_one_size(web, server):  # noqa: F811
    tab = web.install().start(web.page).page
    form = web.open_settings()
    choice = form.get_by_label("Clear old tool output")
    expect(choice.locator("option")).to_have_text(["When the context fills up", "Early, to save money", "Never"])
    choice.select_option(label="Early, to save money")
    save(form)
    assert web.saved_settings()["clearing"] == "early"
    tab.keyboard.press("Escape")

    calls = [("write", {"file_path": f"file{number}.txt", "content": file_text(number)}) for number in range(10)]
    replies = iter([*(Reply(calls=[call]) for call in calls), Reply("All written.")])
    server.on_turn = lambda request: next(replies)
    web.say("Write them.")
    assert "[Cleared argument" in server.requests[-1].text
    assert not server.summaries
    web.ring.click()
    expect(panel := tab.locator(".bs-panel")).to_contain_text("Last step: old tool output was cleared.")
    assert len(re.findall(r"\d[\d,.]*", panel.inner_text())) == 1
    assert "Last compaction" not in (status := web.status(web.session)) and "Last step: cleared" in status
    tab.reload()
    expect(tab.get_by_text("All written.")).to_be_visible()
    expect(tab.get_by_text("not from the user")).to_have_count(0)
