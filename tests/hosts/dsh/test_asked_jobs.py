"""What a person is told about a compaction that they asked for, in Chromium, on the real `dsh web`."""

# ruff: noqa: F811 (fixtures)

import os
import re
import signal
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.hosts.dsh.test_page import AUX, browser, page, talked, web  # noqa: F401 (fixtures)
from tests.support.host import obedient, wait_until
from tests.support.server import Reply, plausible_summary
from tests.support.talk import prose

BROKE = Reply(status=402, error="Insufficient Balance")

# Both colours are painted, since either may be translucent or mixed.
CONTRAST = """(text) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = [];
  for (let box = text; box; box = box.parentElement) behind.unshift(getComputedStyle(box).backgroundColor);
  const pair = [luminance(["white", ...behind]), luminance([getComputedStyle(text).color])];
  return Math.max(...pair) / Math.min(...pair);
}"""


def type_command(web, line):
    web.page.locator("[contenteditable=true]").last.click()
    web.page.keyboard.type(line)
    web.page.keyboard.press("Enter")


def last_reply(web):
    return web.page.locator("[data-variant=others][data-state]").last


def say_more(web, seed):
    web.say(prose(seed, 1200))
    web.say(prose(seed + 1, 1200))


@contextmanager
def during_a_turn(web):
    turn = threading.Event()
    web.server.on_turn = lambda request: Reply("ok", hold=turn)
    web.send("Take your time.")
    yield
    web.server.on_turn = obedient
    turn.set()


@pytest.mark.slow
def test_user_hears_how_each_job_ends(web, server):
    talked(web, {"summary_model": AUX})
    assert_failed_job_is_tried_again_with_its_focus_or_given_up(web, server)
    assert_queued_job_takes_a_later_focus_and_reports_its_failure(web, server)
    assert_queued_job_whose_sidecar_dies_is_reported(web, server)
    say_more(web, 5)
    assert_chat_follows_a_job_through_a_reload(web, server)


def assert_failed_job_is_tried_again_with_its_focus_or_given_up(web, server):
    server.on_summary = lambda request: BROKE if request.model == "aux" else plausible_summary(request)
    popup = web.page.get_by_role("dialog")
    type_command(web, "/compact the refund rules")
    expect(last_reply(web)).to_contain_text("Insufficient Balance")
    web.ring.click()
    web.control("retry").click()
    server.wait_until(lambda: len(server.summaries) == 2)
    web.control("once").click()
    expect(popup).to_contain_text("Compacted: about")
    assert ["the refund rules" in request.text for request in server.summaries] == [True] * 3

    say_more(web, 3)
    web.ring.click(delay=800)
    expect(web.control("error")).to_contain_text(AUX)
    assert "the refund rules" not in server.summaries[-1].text
    buttons = popup.get_by_role("button")
    expect(buttons).to_have_text(["Retry", "Use the session's model this once", "Cancel"])
    expect(web.control("compact")).to_have_count(0)
    fills = buttons.evaluate_all("(all) => all.map((one) => getComputedStyle(one).backgroundColor)")
    assert fills[0] != fills[1] == fills[2]
    assert web.control("error").evaluate(CONTRAST) >= 4.5
    web.control("cancel").click()
    expect(popup).to_contain_text("Nothing changed")


def assert_queued_job_takes_a_later_focus_and_reports_its_failure(web, server):
    tab = web.page
    server.on_summary = lambda request: BROKE
    with during_a_turn(web):
        web.ring.click(delay=800)
        expect(tab.locator(".bs-figure[data-still]")).to_be_visible()
        type_command(web, "/compact the refund rules")
        expect(last_reply(web)).to_contain_text("queued")
    expect(last_reply(web)).to_contain_text(re.compile(f"{AUX}.*Insufficient Balance"))
    assert "the refund rules" in server.summaries[-1].text
    expect(web.control("error")).to_contain_text("Insufficient Balance")


def assert_queued_job_whose_sidecar_dies_is_reported(web, server):
    tab = web.page
    server.on_summary = plausible_summary
    with during_a_turn(web):
        type_command(web, "/compact the ports")
        expect(last_reply(web)).to_contain_text("queued")
        expect(tab.locator(".bs-figure[data-still]")).to_be_visible()
        os.kill(web.sidecar_pid(), signal.SIGKILL)
        expect(last_reply(web)).to_contain_text("sidecar ended")
    expect(web.control("error")).to_contain_text("sidecar ended")
    web.control("retry").click()
    wait_until(lambda: len(web.checkpoints(web.session)) == 2)
    assert "the ports" in server.summaries[-1].text


def assert_chat_follows_a_job_through_a_reload(web, server):
    tab, failure, calls = web.page, threading.Event(), len(server.summaries)
    server.on_summary = lambda request: Reply(status=402, error="Insufficient Balance", hold=failure)
    type_command(web, "/compact now")
    server.wait_until(lambda: len(server.summaries) > calls)
    tab.reload()
    expect(last_reply(web)).to_contain_text("goes on")
    failure.set()
    expect(last_reply(web)).to_contain_text("Insufficient Balance")
    expect(tab.locator("body")).not_to_contain_text("aborted")


@pytest.mark.slow
def test_replies_and_causes_are_in_chinese_and_legible_in_the_dark(web, server):
    web.install(retain_tokens=500, summary_model=AUX).start(tab := web.page, language="zh", theme="dark")
    web.say("你好")
    web.ring.click(delay=800)
    expect(tab.get_by_role("dialog")).to_contain_text("暂时没有可压缩的内容")

    say_more(web, 1)
    server.on_summary = lambda request: BROKE
    type_command(web, "/compact 退款规则")
    expect(last_reply(web)).to_contain_text(re.compile(f"{AUX}.*余额或额度不足.*Insufficient Balance"))
    web.ring.click()
    expect(web.control("error")).to_contain_text("余额或额度不足")
    assert web.control("error").evaluate(CONTRAST) >= 4.5

    lines = ["/backscroll pin 用制表符", "/backscroll unpin 9", "/backscroll ?", "/backscroll"]
    replies = [web.command(line, web.session)["text"] for line in lines]
    listed = "return ctx.commands.list(ctx.agents.get(id)).filter(({ name }) => /^(compact|backscroll)$/.test(name))"
    for command in web.inside(listed, id=web.session):
        replies += [command["description"], command["input"]["hint"]]
    names = rf"(?i)backscroll|unpin|pin|tokens|lcm_recall|{AUX}|Insufficient Balance|HTTP"
    assert [reply for reply in replies if re.search("[a-z]{3}", re.sub(names, "", reply))] == []
