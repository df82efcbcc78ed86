"""The settings page, in Chromium, on the real `dsh web`. Most tests share one host, which lacks the redact extra."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.host import PROVIDER
from tests.support.server import ScriptedServer
from tests.support.talk import prose
from tests.support.web import Web

expect.set_options(timeout=15_000)

_SET_ROW = """
const entry = [...ctx.loader.entries()].find((one) => one.options.id === id);
await ctx.get("configEditor").edit(entry, ({ python }) => ({ ...(python && { python }), ...config }));
"""


@pytest.fixture(scope="module")
def shared_web(tmp_path_factory, browser):  # noqa: F811
    folder = tmp_path_factory.mktemp("settings")
    (hidden := folder / "hidden").mkdir()
    (hidden / "detect_secrets.py").write_text("raise ImportError")
    with ScriptedServer() as server, browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        web = Web(folder, server)
        web.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(hidden), os.environ.get("PYTHONPATH")]))
        try:
            yield web.install().start(context.new_page())
        finally:
            web.stop()


@pytest.fixture
def web(shared_web):
    """With the default settings, and the dialog closed."""
    tab = shared_web.page
    shared_web.inside(_SET_ROW, id="backscroll", config={})
    yield shared_web
    tab.on("dialog", accept := lambda dialog: dialog.accept())
    tab.keyboard.press("Escape")
    tab.remove_listener("dialog", accept)


@pytest.fixture
def own_web(tmp_path, server, page):  # noqa: F811 (the page must outlive it)
    running = Web(tmp_path, server)
    yield running
    running.stop()


def press_save(form):
    form.locator("footer").get_by_role("button").click()


def save(form):
    press_save(form)
    expect(form.get_by_role("status")).to_have_text("Saved, and in force now.")


def assert_refused(form, control, words):
    """The control is marked, and the words stand in its own row or label."""
    press_save(form)
    row = control.locator("xpath=ancestor::*[self::label or contains(@class, 'bs-field')][1]")
    expect(row.get_by_role("alert")).to_have_text(words)


def add_policy(form, model, window):
    form.get_by_role("button", name="Add a policy").click()
    policy = form.get_by_role("group").last
    policy.locator("[name=model]").fill(model)
    policy.get_by_label("Context window").fill(window)
    return policy


@pytest.mark.slow
def test_redaction_without_its_extra_is_refused_beside_the_switch(web):
    form = web.open_settings()
    (switch := form.get_by_role("switch", name="Redact credentials")).click()
    assert_refused(form, switch, re.compile("extra is not installed"))
    assert "redact" not in web.saved_settings()


@pytest.mark.slow
def test_masking_can_be_turned_off_and_back_to_the_default(web):
    form = web.open_settings()
    for saved in ({"redact": False}, {}):
        form.get_by_role("switch", name="Mask keys that leave a session").click()
        form.get_by_role("button", name="Save").click()
        expect(form.get_by_role("status").last).to_contain_text("Saved")
        assert {name: value for name, value in web.saved_settings().items() if name == "redact"} == saved


@pytest.mark.slow
def test_search_by_meaning_is_saved_with_its_model(web, tmp_path):
    form = web.open_settings()
    expect(model := form.locator("[name=semantic_model]")).to_have_count(0)
    form.get_by_role("switch", name="Search by meaning").click()
    model.fill(str(tmp_path))
    save(form)
    assert web.saved_settings().items() >= {"semantic": True, "semantic_model": str(tmp_path)}.items()


@pytest.mark.slow
def test_policy_needs_a_model_and_a_plausible_window(web):
    form = web.open_settings()
    policy = add_policy(form, "", "128")
    window, model = policy.get_by_label("Context window"), policy.locator("[name=model]")
    assert_refused(form, window, re.compile("at least 4000 tokens"))
    assert_refused(form, model, "Must be filled in.")
    model.fill("small")
    window.fill("NaN")
    assert_refused(form, window, "Must be a whole number.")
    assert "model_policies" not in web.saved_settings()
    window.fill("128K")
    save(form)
    assert web.saved_settings()["model_policies"] == [
        {"provider": PROVIDER, "model": "small", "context_window": "128K"}
    ]


@pytest.mark.slow
def test_what_is_not_a_finite_number_is_refused(web):
    form = web.open_settings()
    for label, text in (("Compact at", "NaN"), ("Call timeout", "Infinity")):
        form.get_by_label(label).fill(text)
        assert_refused(form, form.get_by_label(label), "Must be a number.")


@pytest.mark.slow
def test_threshold_below_the_share_to_keep_is_an_error_on_its_field(web):
    form = web.open_settings()
    (threshold := form.get_by_label("Compact at")).fill("0.1")
    assert_refused(form, threshold, "Must be above “Share to keep”, which is 0.16.")
    expect(form).not_to_contain_text("_ratio")


@pytest.mark.slow
def test_two_tabs_that_each_add_a_policy_keep_both(web):
    first, second = web.open_settings(), web.open_settings(tab := web.page.context.new_page())
    add_policy(first, "small", "30000")
    add_policy(second, "large", "90000")
    save(first)
    press_save(second)
    expect(second.get_by_role("alert")).to_contain_text("changed elsewhere")
    expect(second.get_by_role("group")).to_have_count(2)
    save(second)
    assert [policy["model"] for policy in web.saved_settings()["model_policies"]] == ["small", "large"]
    tab.close()


@pytest.mark.slow
def test_leaving_with_unsaved_changes_warns(web):
    tab, form, asked = web.page, web.open_settings(), []
    form.get_by_label("Compact at").fill("0.7")
    expect(form.get_by_role("status")).to_have_text("Not saved yet.")
    tab.on("dialog", stay := lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    tab.keyboard.press("Escape")
    tab.get_by_role("dialog").get_by_role("button", name="Close").click()
    tab.get_by_role("dialog").get_by_role("navigation").get_by_role("button").first.click()
    tab.mouse.click(2, 2)
    with tab.expect_event("dialog"):
        tab.evaluate("setTimeout(() => location.reload())")
    expect(form.get_by_label("Compact at")).to_have_value("0.7")
    save(form)
    tab.keyboard.press("Escape")
    expect(form).to_have_count(0)
    tab.remove_listener("dialog", stay)
    assert asked == ["confirm"] * 4 + ["beforeunload"]


@pytest.mark.slow
def test_tools_to_keep_are_typed_between_commas_and_can_be_cleared(web):
    web.inside(_SET_ROW, id="backscroll", config={"keep_tools": ["plan", "todo"]})
    form = web.open_settings()
    expect(tools := form.get_by_label("Tools to keep")).to_have_value("plan, todo")
    tools.press("End")
    tools.press_sequentially(", ls")
    save(form)
    assert web.saved_settings()["keep_tools"] == "plan, todo, ls"
    tools.clear()
    save(form)
    assert "keep_tools" not in web.saved_settings()


@pytest.mark.slow
def test_errors_are_in_chinese_and_leave_save_its_room(own_web, page):  # noqa: F811
    policies = [{"provider": PROVIDER, "model": "", "context_window": 128}]
    form = own_web.install(model_policies=policies).start(page, language="zh", theme="dark").open_settings()
    page.set_viewport_size({"width": 640, "height": 800})
    button = form.get_by_role("button", name="保存")
    size = button.evaluate(measure := "(button) => [button.offsetWidth, button.scrollHeight]")
    expect(form.get_by_role("group").get_by_role("alert")).to_have_count(2)
    form.get_by_role("group").locator("[name=retain_ratio]").fill("2")
    wrong = {"leaf_tokens": "x", "request_timeout": "inf", "concurrency": "1e+30", "guidance": "长" * 8001}
    for name, text in wrong.items():
        form.locator(f"[name={name}]").fill(text)
    button.click()
    expect(form.get_by_role("status")).to_contain_text("总结指引")
    errors = form.locator(".bs-error").all_inner_texts()
    assert len(errors) > len(wrong)
    assert not re.findall("[A-Za-z_]{3,}", " ".join(errors).replace("tokens", ""))
    assert button.evaluate(measure) == size

    page.route("**/api/backscroll/settings?*", lambda route: route.abort())
    button.click()
    expect(form.get_by_role("status")).to_have_text("未保存。无法连接 DSH。")


def test_settings_say_what_is_wrong_and_apply_at_once(own_web, server, page):  # noqa: F811
    web = own_web.install(retain_tokens=500).start(page)
    web.say(prose(1, 1200))
    web.say(prose(2, 1200))
    sidecar = web.sidecar_pid()
    form = web.open_settings()
    expect(form.get_by_label("Summary model")).to_have_value("")
    form.get_by_label("Compact at").fill("1.5")
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_role("alert")).to_have_text("Must be at most 1.")

    default = form.get_by_label("Guidance").input_value()
    form.get_by_label("Guidance").fill("Other advice.")
    form.get_by_role("button", name="Restore default").click()
    expect(form.get_by_label("Guidance")).to_have_value(default)
    form.get_by_label("Guidance").fill("Mind the ports.")
    form.get_by_label("Compact at").fill("0.75")
    form.get_by_label("Summary model").select_option(f"{PROVIDER}/aux")
    form.get_by_label("Reasoning level").select_option("low")
    form.get_by_role("button", name="Add a policy").click()
    form.get_by_label("Context window").fill("30K")
    form.get_by_role("button", name="Save").click()
    expect(form.get_by_role("status")).to_contain_text("Saved")

    assert "of 30,000" in web.status(web.session)
    web.command("/compact", web.session)
    (request,) = server.summaries
    assert (request.model, request.body["output_config"]["effort"]) == ("aux", "low")
    assert "Mind the ports." in request.system
    assert web.sidecar_pid() == sidecar

    web.stop()
    web.install().start(page)
    expect(web.open_settings().get_by_label("Compact at").first).to_have_value("0.75")


@pytest.mark.slow
def test_conflict_shows_the_other_value_and_two_edits_of_a_policy_stay_one(web):
    policy = {"provider": PROVIDER, "model": "small", "context_window": 30_000}
    web.inside(_SET_ROW, id="backscroll", config={"model_policies": [policy]})
    form = web.open_settings()
    form.get_by_label("Calls at once").fill("3")
    form.get_by_role("group").get_by_label("Output reserve").fill("1000")
    theirs = {"concurrency": 7, "model_policies": [policy | {"context_window": 31_000}]}
    web.inside(_SET_ROW, id="backscroll", config=theirs)
    press_save(form)
    expect(form.get_by_role("alert")).to_contain_text(["meanwhile, to: 7.", "Context window 31000"])
    expect(form.get_by_role("group")).to_have_count(1)
    save(form)
    assert web.saved_settings()["model_policies"] == [policy | {"context_window": 31_000, "max_output_tokens": 1000}]

    form.get_by_role("group").get_by_label("Output reserve").fill("2000")
    renamed = policy | {"model": "aux", "max_output_tokens": 1000}
    web.inside(_SET_ROW, id="backscroll", config={"model_policies": [renamed]})
    press_save(form)
    expect(form.get_by_role("alert")).to_contain_text("aux")
    save(form)
    assert web.saved_settings()["model_policies"] == [renamed | {"max_output_tokens": 2000}]


@pytest.mark.slow
def test_cap_beyond_the_model_is_refused_until_its_cause_is_mended(web):
    form = web.open_settings()
    form.get_by_label("Summary model", exact=True).select_option(f"{PROVIDER}/small")
    (cap := form.get_by_label("Output cap")).fill("40000")
    assert_refused(form, cap, "The model's window has room for at most 16000.")
    form.get_by_label("Summary model", exact=True).select_option(f"{PROVIDER}/large")
    expect(form.get_by_role("alert")).to_have_count(0)
    add_policy(form, "small", "")
    (reserve := form.get_by_role("group").get_by_label("Output reserve")).fill("32000")
    assert_refused(form, reserve, "The model's window has room for at most 28000.")


@pytest.mark.slow
def test_names_hints_and_placeholders_are_the_users_own_words(web):
    form = web.open_settings()
    expect(form.locator(".bs-presets")).to_contain_text("Standard mode")
    add_policy(form, "smal", "30000")
    expect(form.get_by_role("group")).to_contain_text("DSH does not list this model")
    form.get_by_role("button", name="Remove").click()
    form.get_by_label("Output cap").fill("Automatic")
    form.get_by_label("Working size").fill("64K")
    save(form)
    assert {"summary_tokens", "working_tokens"} & web.saved_settings().keys() == {"working_tokens"}
