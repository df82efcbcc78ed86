"""The page, in Chromium, against `backscroll explore`."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

import backscroll
from backscroll.record.logs.host_log import catch_up, link
from backscroll.store import connect_to
from backscroll.store.session import PinRow
from tests.explorer.conftest import LONG, MARKUP
from tests.explorer.story import WARNING
from tests.support.logs import PI_HEADER, pi, write
from tests.support.talk import prose, turns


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


def test_the_models_view_has_the_pins_where_the_model_reads_them(page, address, database):
    with backscroll.connect(database) as db:
        session = db.session("pinned", context_window=8000)
        session.extend([{"role": "system", "content": "Be brief."}, *turns(20)])
        session.compact()
        session.pin(text=MARKUP)
        session.pin(seq=40)
        sent = session.context()[1]["content"]
    page.goto(f"{address}&session=pinned")
    expect(page.locator(".list .row b").nth(1)).to_have_text("Pins")
    expect(page.locator(".list .row").last).to_contain_text("Pin 2")
    page.locator(".list .row").nth(1).click()
    expect(page.locator("h2")).to_have_text("Pins")
    page.reload()
    assert page.locator("pre").text_content() == sent
    expect(page.locator("img")).to_have_count(0)


def test_a_linked_sessions_view_has_its_pins_once(page, address, database, tmp_path):
    def linked(name, format, rows):
        write(log := tmp_path / f"{name}.jsonl", rows)
        with closing(connect_to(database)) as db:
            catch_up(record := link(db, name, log, format=format))
            with db.writing():
                record.store.pins.add(PinRow(1, 0, note="Use tabs."))
        page.goto(f"{address}&session={name}")
        return page.locator(".list .row")

    def dsh(*texts):
        yield {"type": "session", "version": 4, "id": "s", "createdAt": 0}
        for seq, text in enumerate(texts):
            source = {"kind": "backscroll-pins" if seq else "user"}
            data = {"role": "user", "content": [{"type": "text", "text": text}], "source": source}
            yield {"type": "user/message", "seq": seq, "time": 0, "data": data, "surfaceOp": "append"}

    expect(linked("pi", "pi", [PI_HEADER, pi("user", "Hello", None)])).to_have_text(
        [re.compile("^Pins"), re.compile("Hello")]
    )
    rows = linked("due", "dsh", dsh("Hello"))
    expect(rows).to_contain_text(["Hello", "from the next request"])
    rows.last.click()
    expect(page.locator("pre")).to_contain_text("Use tabs.")
    rows = linked("logged", "dsh", dsh("Hello", page.locator("pre").text_content()))
    expect(rows.locator("b")).to_have_text(["#0 User", "#1 Host"])


def test_an_undone_compaction_is_said_to_be_undone(page, address, database):
    with backscroll.connect(database) as db:
        session = db.session("undone", context_window=8000)
        for start in (0, 20):
            session.extend(turns(20, start=start))
            session.compact()
        page.goto(f"{address}&session=undone#tab=compactions")
        expect(page.locator(".reader")).to_contain_text("The model reads this now")
        session.undo()
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".reader")).to_contain_text("This compaction was undone")
    page.goto(page.url.replace("checkpoint=", "compaction="))
    expect(page.locator(".reader")).to_have_text(re.compile("^This compaction was undone"))


def test_an_empty_digest_or_event_says_that_it_is_empty(page, address):
    page.goto(f"{address}&session=calls")
    page.locator(".node.digest", has_text="Nothing to quote").first.click()
    expect(page.locator(".reader > .note")).to_contain_text("Nothing to quote")
    expect(page.locator("pre")).to_have_count(0)
    page.goto(f"{address}&session=calls#event=3&tab=events")
    expect(page.locator(".reader > .note")).to_have_text("No text.")
    expect(page.locator(".list [aria-current=true]")).to_contain_text("No text.")
