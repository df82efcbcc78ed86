"""The plugin's page, in Chromium, on the real `dsh web`."""

import re
import threading
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.host import PROVIDER, obedient, wait_until
from tests.support.server import Reply, plausible_summary
from tests.support.talk import prose
from tests.support.web import Web

AUX = "deepseek-official/aux"
expect.set_options(timeout=15_000)


@pytest.fixture
def web(tmp_path, server, page):  # noqa: F811
    running = Web(tmp_path, server)
    running.page = page
    yield running
    running.stop()


@pytest.fixture
def release(server):
    """Summaries wait for this."""
    event = threading.Event()
    server.on_summary = lambda request: Reply(plausible_summary(request).text, hold=event)
    return event


def talked(web, settings=None, **options):
    web.install(**{"retain_tokens": 500, **(settings or {})}).start(web.page, **options)
    web.say(f"The code is <b>PELICAN-42</b>. {prose(1, 1200)}")
    web.say(prose(2, 1200))
    return web.page


def test_long_press_compacts_and_the_job_survives_a_reload(web, server, release):
    tab = talked(web)
    expect(web.control("compact")).to_have_count(0)
    web.ring.click(delay=800)
    expect(web.control("progress")).to_have_text("0/1")
    expect(tab.locator(".bs-figure")).to_be_visible()
    expect(web.ring.locator("svg").first).to_be_hidden()
    expect(tab.get_by_role("dialog")).to_have_count(0)

    tab.reload()
    expect(web.control("progress")).to_have_text("0/1")
    release.set()
    expect(web.control("progress")).to_have_count(0)
    expect(web.ring.locator("svg")).to_be_visible()
    web.ring.click(delay=300)
    expect(tab.get_by_role("dialog")).to_contain_text(re.compile(r"about [\d,]+ → [\d,]+ tokens"))
    assert len(web.checkpoints(web.session)) == len(server.summaries) == 1


@pytest.mark.slow
def test_keyboard_starts_and_cancels_a_job_whose_caption_changes(web, server, release):
    web.page.clock.install()
    tab = talked(web)
    web.ring.focus()
    tab.keyboard.press("Enter")
    expect(web.control("compact")).to_be_visible()
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(web.control("compact")).to_contain_text("Reading back")
    expect(web.control("progress")).to_have_count(1)
    place = web.control("progress").bounding_box()
    tab.clock.fast_forward(6000)
    expect(web.control("compact")).not_to_contain_text("Reading back")
    assert web.control("progress").bounding_box() == place

    tab.emulate_media(reduced_motion="reduce")
    assert tab.evaluate("document.getAnimations().filter((one) => one.animationName?.startsWith('bs-')).length") == 0
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("dialog")).to_contain_text("Cancelled")
    server.wait_until(lambda: server.summaries[0].disconnected)
    assert not web.checkpoints(web.session)


@pytest.mark.slow
def test_failure_shows_its_cause_and_once_uses_the_sessions_model(web, server):
    broke = Reply(status=402, error="Insufficient <i>Balance</i>")
    server.on_summary = lambda request: broke if request.model == "aux" else plausible_summary(request)
    talked(web, {"summary_model": AUX})
    web.ring.click(delay=800)
    expect(web.control("error")).to_contain_text("Insufficient <i>Balance</i>")
    web.control("retry").click()
    server.wait_until(lambda: len(server.summaries) == 2)
    web.control("once").click()
    wait_until(lambda: web.checkpoints(web.session))
    expect(web.control("error")).to_have_count(0)
    assert [request.model for request in server.summaries] == ["aux", "aux", "small"]
    assert web.saved_settings()["summary_model"] == AUX

    server.on_summary = lambda request: broke
    web.say(prose(8, 1200))
    web.say(prose(9, 1200))
    web.ring.click(delay=800)
    web.control("once").click()
    expect(web.control("error")).to_contain_text("small")
    expect(web.control("once")).to_have_count(0)  # it has just failed


@pytest.mark.slow
def test_no_model_offers_the_same_choice_in_chinese(web, server):
    talked(web, {"mode": "rescue"}, language="zh", theme="dark")
    web.ring.click()
    web.control("compact").click()
    expect(web.control("error")).to_contain_text("尚未设置总结模型")
    expect(web.control("once")).to_be_visible()
    web.control("cancel").click()
    expect(web.control("error")).to_have_count(0)
    assert not server.summaries


@pytest.mark.slow
def test_queued_job_is_still(web, server):
    tab = talked(web)
    turn = threading.Event()
    server.on_turn = lambda request: Reply("ok", hold=turn)
    web.send("Take your time.")
    web.ring.click(delay=800)
    expect(tab.locator(".bs-figure[data-still]")).to_be_visible()
    assert not server.summaries
    turn.set()
    wait_until(lambda: web.checkpoints(web.session))


@pytest.mark.slow
def test_failed_rescue_waits_in_the_popup_and_takes_no_focus(web, server):
    server.on_summary = lambda request: Reply(status=402, error="Insufficient Balance")
    tab = talked(web, {"mode": "rescue", "summary_model": AUX, "threshold_ratio": 0.3})
    web.say(prose(3, 1200))
    web.say("And again.")
    expect(web.ring).to_have_attribute("data-backscroll-state", "failed")
    expect(tab.get_by_role("dialog")).to_have_count(0)
    expect(tab.locator("[contenteditable=true]").last).to_be_focused()
    web.ring.click()
    expect(web.control("error")).to_contain_text("Insufficient Balance")


@pytest.mark.slow
def test_implausible_usage_shows_the_estimate_until_it_passes(web, server):
    server.on_turn = lambda request: Reply("ok", input_tokens=90_000)
    tab = talked(web)
    expect(web.ring).to_have_text(re.compile(r"^~\d\d% est\.$"), use_inner_text=True)
    web.ring.click()
    expect(tab.get_by_role("dialog")).to_contain_text("Backscroll's estimate")
    server.on_turn = obedient
    web.say("Again.")
    expect(web.ring).to_have_text(re.compile(r"^\d\d%$"), use_inner_text=True)


@pytest.mark.slow
def test_preset_that_is_opted_out_has_a_disabled_button(web):
    tab = talked(web, {"excluded_presets": ["standard"]}, language="zh")
    web.ring.click()
    expect(web.control("compact")).to_be_disabled()
    expect(tab.get_by_role("dialog")).to_contain_text("预设 standard 已被排除")


def test_explorer_tab_routes_and_unloading(web):
    tab = talked(web)
    web.command("/compact", web.session)
    tab.get_by_role("tab", name="Backscroll").click()
    frame = tab.frame_locator(".bs-explorer")
    frame.get_by_role("searchbox").fill("pelican")
    frame.get_by_role("searchbox").press("Enter")
    expect(frame.locator("body")).to_contain_text("<b>PELICAN-42</b>")

    for route in ("settings", "explorer", "session"):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(web.url.partition("?")[0] + f"api/backscroll/{route}")

    web.unload("backscroll")
    expect(tab.get_by_role("tab", name="Backscroll")).to_have_count(0)
    expect(tab.locator("[class^=bs-], link[rel=stylesheet][href*=backscroll]")).to_have_count(0)


@pytest.mark.slow
def test_compact_straight_after_a_model_switch_goes_by_the_new_model(web, server):
    talked(web)
    select = "await ctx.get('sessionController').selectModel({ sessionId, provider, model: 'aux' })"
    web.inside(select, sessionId=web.session, provider=PROVIDER)
    assert "of 64,000" in web.status(web.session)
    web.command("/compact", web.session)
    assert [request.model for request in server.summaries] == ["aux"]


@pytest.mark.slow
def test_pin_before_the_first_request_and_from_the_explorer(web, server):
    web.install(retain_tokens=500).start(web.page)
    session = wait_until(lambda: web.inside("return ctx.agents.list()[0]?.session.id"))
    assert web.command("/backscroll pin Use <i>tabs</i>.", session)["kind"] == "success"
    web.say(first := f"The code is PELICAN-42. {prose(1, 1200)}")
    assert "Use <i>tabs</i>." in server.requests[-1].text
    assert server.requests[-1].system
    web.say(f"HERON {prose(2, 7000)}")
    web.say("thanks")
    web.command("/compact", session)
    web.page.get_by_role("tab", name="Backscroll").click()
    frame = web.page.frame_locator(".bs-explorer")
    reader = frame.locator(".reader")

    def press_pin(query):
        frame.get_by_role("searchbox").fill(query)
        frame.get_by_role("searchbox").press("Enter")
        frame.locator(".list .from-user", has=frame.locator("mark", has_text=query)).click()
        expect(reader.locator("pre mark").first).to_have_text(query)
        reader.get_by_role("button", name="Pin", exact=True).click()

    press_pin("HERON")
    expect(reader.get_by_role("alert")).to_contain_text("cannot be pinned")
    press_pin("PELICAN")
    expect(reader.get_by_role("button", name="Unpin")).to_be_visible()
    frame.get_by_role("button", name="Pins", exact=True).click()
    frame.locator(".list .row", has_text="Use <i>tabs</i>.").get_by_role("button", name="Unpin").click()
    expect(frame.locator(".list .row")).to_have_count(1)
    web.say("go on")
    assert f'origin="user">{first}</pinned>' in server.requests[-1].text
    assert "Use <i>tabs</i>." not in server.requests[-1].text
