"""Coming from another compaction plugin, on the settings page."""

import json

import pytest
from playwright.sync_api import expect

from tests.hosts.dsh.test_page import AUX, web  # noqa: F401 (fixture)
from tests.hosts.dsh.test_switching import saved, stand_in
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.host import PROVIDER, wait_until


@pytest.mark.slow
def test_page_says_what_to_remove_and_carries_settings_over(web):  # noqa: F811
    folder = web.home / "profiles/web"
    folder.mkdir(parents=True)
    saviour = stand_in("dsh-compact-saviour", provider=PROVIDER, model="aux")
    (folder / "cordis.patch.yml").write_text(json.dumps([{"insert": [saviour]}]))
    form = web.install().start(web.page).open_settings()
    notice = web.control("switching")
    expect(notice).to_contain_text("remove dsh-compact-saviour")
    expect(notice.get_by_role("listitem").first).to_have_text(f'summary_model = "{AUX}" (dsh-compact-saviour)')

    notice.get_by_role("button", name="Carry over").click()
    expect(form.get_by_label("Summary model")).to_have_value(AUX)
    assert saved(folder) == {"mode": "direct"}
    form.get_by_role("button", name="Save").click()
    wait_until(lambda: saved(folder) == {"mode": "rescue", "summary_model": AUX})
    expect(notice.get_by_role("listitem")).to_have_count(0)
