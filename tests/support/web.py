"""The real `dsh web`, and a person's moves on its page."""

import os
import re
import subprocess

from deepseek_harness_runtime import bundled_runtime_path
from playwright.sync_api import expect

from tests.support.host import PROVIDER, Home, wait_until

RING = '[data-composer-dock] button[aria-haspopup=dialog]:has(svg[viewBox="0 0 14 14"] > circle[stroke-dasharray])'

# The host's wheel cannot resolve one of its own packages, and its page does not boot until it can.
_REPAIR = r"""
- id: workspace-controller
  disabled: !!js >-
    (globalThis.__pickerFix ??= process.getBuiltinModule('node:module').registerHooks({ resolve: (s, c, next) =>
    s === '@deepseek-ai/dsh-host-directory-picker' && c.parentURL?.includes('/dsh-api-workspace-controller/')
    ? next(s, { ...c, parentURL:
    c.parentURL.replace(/dsh-web-app\/.*$/, 'dsh-host-directory-picker-browse/lib/index.js') })
    : next(s, c) }), false)
- {id: office-to-pdf, disabled: true}
"""


class Web(Home):
    profile = "web"
    process = None

    def start(self, page, *, language="en", theme="light", rows=()):
        self.stop()
        self.page = page
        (repair := self.home / "repair.yml").write_text(_REPAIR)
        patch = self.patch(
            [
                {"id": "ui-settings-general", "config": {"welcomeNoticeVersion": "2026-09-28.1"}},
                {"id": "workspace-controller", "config": {"documentsDirectory": str(self.work)}},
                {"id": "agent-default-model", "config": {"provider": PROVIDER, "model": "small"}},
                {"id": "locale", "config": {"preference": language}},
                {"id": "ui-theme", "config": {"preference": theme}},
                *rows,
            ]
        )
        command = [bundled_runtime_path(), "web", "--patch", repair, "--patch", patch, "--no-open", "--port", "0"]
        with (output := self.home / "web.log").open("w") as file:
            env = {**os.environ, **self.env}
            self.process = subprocess.Popen(command, cwd=self.work, env=env, stdout=file, stderr=file)
        self.url = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", output.read_text()), 120)[0]
        page.context.add_init_script("Object.defineProperty(Navigator.prototype, 'onLine', { get: () => true })")
        page.goto(self.url)
        return self

    def stop(self):
        if self.process:
            self.page.goto("about:blank")
            self.process.terminate()
            self.process.wait()
            self.process = None

    @property
    def session(self):
        return self.inside("return ctx.agents.list().find((agent) => agent.session.requestHeader()).session.id")

    @property
    def ring(self):
        return self.page.locator(RING)

    def control(self, name):
        return self.page.locator(f"[data-backscroll={name}]")

    def send(self, prompt):
        turns = len(self.server.requests) - len(self.server.summaries)
        composer = self.page.locator("[contenteditable=true]").last
        composer.click()
        self.page.keyboard.insert_text(prompt)
        self.page.keyboard.press("Enter")
        self.server.wait_until(lambda: len(self.server.requests) - len(self.server.summaries) > turns, 30)

    def say(self, prompt):
        self.send(prompt)
        wait_until(lambda: self.inside("return ctx.agents.list().every((agent) => agent.status === 'idle')"))
        expect(self.ring).to_be_visible()

    def open_settings(self, new_tab=None):
        tab = new_tab or self.page
        if new_tab:
            tab.goto(self.url)
        tab.get_by_role("button", name=re.compile("Account menu|账[号户]菜单")).click()
        tab.get_by_role("menuitem", name=re.compile("Settings|设置")).click()
        tab.get_by_role("dialog").get_by_text("Backscroll", exact=True).first.click()
        return tab.locator(".bs-settings")

    def saved_settings(self):
        code = "return [...ctx.loader.entries()].find((entry) => entry.options.id === 'backscroll').options.config"
        return self.inside(code)
