"""The page, in Chromium, against `backscroll explore`."""

import pytest
from playwright.sync_api import expect

from tests.explorer.conftest import LONG, MARKUP
from tests.explorer.story import WARNING
from tests.support.talk import prose


@pytest.fixture
def story(page, address):
    page.goto(f"{address}&session=postgres-move")
    expect(page.locator(".reader pre")).to_contain_text("<backscroll-checkpoint>")
    return page


@pytest.fixture
def odd(page, address):
    page.goto(address)
    page.get_by_role("link", name="odd & <b>").click()
    return page


def test_live_folded_and_digested_stretches_look_different(story):
    tone = "bar => getComputedStyle(bar).backgroundImage"
    assert len({story.locator(f".bar.{look}").first.evaluate(tone) for look in ("live", "covered", "digest")}) == 3


def test_a_summary_leads_down_to_its_exact_source_and_back(story):
    story.locator(".node.branch").first.click()
    story.locator(".sources .row.leaf").first.click()
    story.locator(".sources .from-user").first.click()
    expect(story.locator("pre")).to_have_text(
        "Move every service to Postgres 17. Never drop a column that is still read."
    )
    story.get_by_role("button", name="Back").click()
    expect(story.locator("h2")).to_have_text("Summary")


def test_a_match_is_marked_in_the_hit_the_text_and_the_timeline(story):
    story.keyboard.press("/")
    story.keyboard.type("certificate\n")
    story.locator(".list .row", has=story.locator("mark")).first.click()
    expect(story.locator("pre")).to_contain_text(WARNING)
    expect(story.locator("pre mark")).to_have_text("certificate")
    expect(story.locator(".hit")).to_be_visible()


def test_a_compaction_shows_its_cost_and_links_to_what_left(story):
    story.get_by_role("button", name="Compactions").click()
    story.get_by_role("button", name="Compaction 1").click()
    expect(story.locator("dl")).to_contain_text("scripted-summariser")
    expect(story.locator(".sources .row").first).to_contain_text("still in the checkpoint")
    story.get_by_role("button", name="orders/settings.py").click()
    expect(story.locator("pre")).to_contain_text("ORDERS_DATABASE_URL")


def test_the_dag_and_timeline_work_by_keyboard(story):
    story.locator(".node[tabindex='0']").press("ArrowDown")
    story.keyboard.press("Enter")
    expect(story.locator(".reader .path")).to_contain_text("Merged summary")
    story.keyboard.press("Escape")
    story.keyboard.press("Tab")
    story.keyboard.press("+")
    expect(story.locator(".axis span").first).not_to_have_text("#0")
    story.keyboard.press("Enter")
    expect(story.locator("h2")).to_contain_text(story.locator(".axis span").first.inner_text())


def test_dragging_over_the_timeline_zooms(story):
    track = story.locator(".track")
    track.drag_to(track, source_position={"x": 300, "y": 30}, target_position={"x": 500, "y": 30})
    expect(story.locator(".axis span").first).not_to_have_text("#0")


def test_markup_in_a_transcript_stays_text(odd):
    odd.locator(".list .from-user").click()
    expect(odd.locator("pre")).to_have_text(MARKUP)
    expect(odd.locator("img")).to_have_count(0)


def test_a_long_event_opens_at_its_match_and_turns_pages(odd):
    odd.get_by_role("searchbox").fill("needle_at_the_end")
    odd.locator(".list mark").click()
    expect(odd.locator("pre mark")).to_be_in_viewport()
    odd.get_by_role("button", name="Previous", exact=True).click()
    expect(odd.locator(".reader .pager")).to_contain_text("8,001–16,000")
    assert odd.locator("pre").text_content() == LONG[8000:16000]


def test_language_and_theme_follow_the_address_and_then_the_parent(page, address):
    page.goto(f"{address}&session=postgres-move&lang=zh&theme=dark")
    expect(page.get_by_role("button", name="压缩记录")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 21, 23)")
    page.evaluate("postMessage({lang: 'en', theme: 'light'})")
    expect(page.get_by_role("button", name="Compactions")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_an_error_is_shown(page, address):
    page.goto(f"{address}&session=missing")
    expect(page.get_by_role("alert")).to_contain_text("there is no session 'missing'")


def test_a_cleared_event_is_shown_both_ways_and_the_saving_is_counted(page, address):
    page.goto(f"{address}&session=cleared")
    expect(page.get_by_text("Clearing saved ~")).to_be_visible()
    page.locator(".row", has_text="· Cleared ·").first.click()
    expect(page.locator(".reader .shown pre")).to_contain_text("[Cleared bash result")
    expect(page.locator(".reader > pre")).to_contain_text(prose(0, 1000))
    page.get_by_role("button", name="Compactions").click()
    expect(page.locator(".row", has_text="Old tool output cleared")).to_contain_text("tokens saved")
