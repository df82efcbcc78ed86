"""A new user's first start and first compactions, in Chromium, on the real `dsh web`."""

import os
import signal
import sys
import threading

import pytest
from playwright.sync_api import expect

from backscroll.hosts.dsh import packaging
from tests.hosts.dsh.test_asked_jobs import CONTRAST, last_reply, say_more, type_command
from tests.hosts.dsh.test_page import web  # noqa: F401 (fixture)
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.host import wait_until
from tests.support.server import Reply, plausible_summary

pytestmark = pytest.mark.slow

# It stands in for uv, and makes an environment of this Python once the test lets it.
SLOW_UV = """#!/bin/sh
[ "$1" = venv ] || exit 0
for folder; do :; done
until [ -e "{go}" ]; do sleep 0.1; done
mkdir -p "$folder/bin"
printf '#!/bin/sh\\nexec "{python}" "$@"\\n' > "$folder/bin/python"
chmod +x "$folder/bin/python"
"""


def test_first_start(web, server, tmp_path):  # noqa: F811
    go = set_up_slowly(web, tmp_path)
    pages_show_progress_and_then_themselves(web, go)
    first_compact_fails_with_a_choice_and_one_click_mends_it(web, server)


def set_up_slowly(web, tmp_path):  # noqa: F811
    """As after the host's own installer: no interpreter is recorded, and the mode is the default."""
    web.install(retain_tokens=500).install(python=None, mode=None)
    for bundle in (web.home / "profiles/web").glob("*/dsh-backscroll"):
        packaging.write_folder(bundle, {})
    (uv := tmp_path / "bin" / "uv").parent.mkdir()
    uv.write_text(SLOW_UV.format(go=(go := tmp_path / "go"), python=sys.executable))
    uv.chmod(0o755)
    web.env["PATH"] = f"{uv.parent}{os.pathsep}{os.environ['PATH']}"
    web.start(web.page)
    return go


def pages_show_progress_and_then_themselves(web, go):  # noqa: F811
    tab = web.page
    say_more(web, 1)
    tab.get_by_role("tab", name="Backscroll").click()
    expect(tab.get_by_role("progressbar")).to_be_visible()
    form = web.open_settings()
    expect(tab.get_by_role("dialog").get_by_role("progressbar")).to_be_visible()
    go.touch()
    expect(form.locator("[data-backscroll=own-model]")).to_be_visible(timeout=60_000)
    tab.keyboard.press("Escape")
    expect(tab.frame_locator(".bs-explorer").get_by_role("searchbox")).to_be_visible()
    tab.get_by_role("tab", name="Chat").click()


def first_compact_fails_with_a_choice_and_one_click_mends_it(web, server):  # noqa: F811
    web.ring.click()
    expect(web.control("own-model")).to_be_visible()
    web.page.keyboard.press("Escape")
    assert "dsh install" not in web.command("/compact", web.session)["text"]
    web.ring.click()
    expect(web.control("error")).to_contain_text("No summary model is set")
    web.control("own-model").click()
    wait_until(lambda: web.checkpoints(web.session))
    assert [request.model for request in server.summaries] == ["small"]
    expect(web.control("own-model")).to_have_count(0)


def test_popup_and_chat_say_what_is_so(web, server):  # noqa: F811
    web.install(retain_tokens=500, mode="rescue").start(web.page).say("Hello.")
    old_lines_go(web)
    focus_survives_closing_and_enter_uses_it(web, server)
    long_reply_can_be_opened(web)
    settings_are_called_by_their_labels(web, server)
    cancelled_and_interrupted_compactions_say_so(web, server)


def old_lines_go(web):  # noqa: F811
    popup = web.page.get_by_role("dialog")
    web.ring.click(delay=800)
    expect(popup).to_contain_text("No summary model is set")
    web.install(summary_model="deepseek-official/aux")
    expect(popup).not_to_contain_text("No summary model")
    web.control("compact").click()
    expect(popup).to_contain_text("Nothing to compact yet")
    say_more(web, 1)
    web.ring.click()
    expect(web.control("compact")).to_be_visible()
    expect(popup).not_to_contain_text("Nothing to compact yet")


def focus_survives_closing_and_enter_uses_it(web, server):  # noqa: F811
    assert web.page.locator(".bs-panel label").evaluate(CONTRAST) >= 4.5
    web.page.get_by_label("What to focus on").fill("the refund rules")
    web.page.keyboard.press("Escape")
    expect(web.control("focus")).to_have_count(0)
    web.ring.click()
    web.control("focus").press("Enter")
    wait_until(lambda: web.checkpoints(web.session))
    assert "the refund rules" in server.summaries[0].text
    expect(web.control("focus")).to_have_value("")


def long_reply_can_be_opened(web):  # noqa: F811
    type_command(web, "/backscroll dance")
    expect(last_reply(web)).to_contain_text("lists the pins")
    last_reply(web).click()
    expect(last_reply(web).locator("pre")).to_contain_text("lists the pins")


def settings_are_called_by_their_labels(web, server):  # noqa: F811
    server.on_summary = lambda request: Reply("Late.", hold=threading.Event())
    say_more(web, 3)
    web.install(request_timeout=0.2, transport_retries=0)
    wait_until(lambda: web.saved_settings().get("request_timeout"))
    web.ring.click(delay=800)
    expect(web.control("error")).to_contain_text("within “Call timeout”")
    web.control("cancel").press("Enter")
    expect(web.control("compact")).not_to_be_focused()  # or a second Enter would compact
    type_command(web, "/compact the refunds")
    expect(last_reply(web)).to_contain_text("within “Call timeout”")
    web.install(request_timeout=None)
    wait_until(lambda: "request_timeout" not in web.saved_settings())


def cancelled_and_interrupted_compactions_say_so(web, server):  # noqa: F811
    def begin():
        calls = len(server.summaries)
        type_command(web, "/compact now")
        server.wait_until(lambda: len(server.summaries) > calls)

    begin()
    web.ring.click()
    web.control("cancel").click()
    expect(last_reply(web)).to_contain_text("was cancelled")
    expect(last_reply(web)).not_to_have_attribute("data-state", "error")

    begin()
    web.page.get_by_role("tab", name="Backscroll").click()
    web.rows("command/run", web.session)  # which flushes the log
    os.kill(web.process.pid, signal.SIGKILL)
    server.on_summary = plausible_summary
    web.start(web.page).page.get_by_role("treeitem").filter(has_text="Hello.").click()
    web.page.get_by_role("tab", name="Backscroll").click()
    expect(web.page.frame_locator(".bs-explorer").locator(".sees")).to_be_visible()
    web.page.get_by_role("tab", name="Chat").click()
    expect(last_reply(web)).to_contain_text("DSH stopped before this compaction ended")
    web.say("Still here.")

    server.on_summary = lambda request: Reply("Late.", hold=threading.Event())
    begin()
    web.page.reload()
    wait_until(lambda: "goes on" in str(web.rows("command/done", web.session)[-1]))
    os.kill(web.process.pid, signal.SIGKILL)
    web.start(web.page).page.get_by_role("treeitem").filter(has_text="Hello.").click()
    expect(last_reply(web)).to_contain_text("DSH stopped before this compaction ended")
