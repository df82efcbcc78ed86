"""Finding a session, a passage and one's way back, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.explorer.conftest import WINDOWS_PATH


def searched(page, address, query, session="passages"):
    page.goto(f"{address}&session={session}")
    return search(page, query)


def search(page, query):
    page.get_by_role("searchbox").fill(query)
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator(".list:not([aria-busy])").get_by_role("status")).to_be_visible()
    return page.locator(".list .row")


def test_the_list_gives_title_project_and_dates_and_can_be_filtered(page, address):
    page.goto(address)
    rows = page.locator(".list .row")
    expect(rows.last).to_contain_text("The push that failed")
    expect(rows.last).to_contain_text("/srv/git-sync")
    expect(rows.last).to_contain_text("2025")
    page.get_by_label("Filter by").fill("EVERY postgres")
    expect(rows).to_have_count(1)
    page.reload()
    expect(rows).to_contain_text(["Move every service"])
    page.get_by_label("Filter by").fill("")
    page.get_by_label("Project", exact=True).select_option("/srv/git-sync")
    expect(rows).to_contain_text(["The push that failed"])
    expect(rows).to_have_count(1)


def test_a_search_across_sessions_opens_the_passage_and_back_returns_to_it(page, address):
    page.goto(address)
    page.get_by_label("Search in these").fill("far too large")
    page.locator(".row", has=page.locator("mark", has_text="far too large")).click()
    expect(page.locator("h1")).to_have_text("The push that failed")
    expect(page.locator("mark.chosen")).to_be_in_viewport()
    expect(page.locator(".reader header")).to_contain_text(", 2025")
    page.go_back()
    expect(page.get_by_label("Search in these")).to_have_value("far too large")
    expect(page.locator(".source").first).to_contain_text("The push that failed")


def test_reload_and_back_keep_the_query_the_event_and_the_zoom(page, address):
    searched(page, address, "certificate", "postgres-move").first.click()
    expect(page.locator("mark.chosen")).to_be_visible()
    title, start = page.locator("h2").inner_text(), page.locator(".axis span").first
    page.get_by_role("button", name="Zoom in").click()
    expect(start).not_to_have_text("#0")
    zoomed = start.inner_text()

    def is_as_it_was():
        expect(page.locator("h2")).to_have_text(title)
        expect(page.get_by_role("searchbox")).to_have_value("certificate")
        expect(page.locator(".list mark").first).to_be_visible()
        expect(start).to_have_text(zoomed)

    page.reload()
    is_as_it_was()
    page.get_by_role("button", name="Next event").click()
    expect(page.locator("h2")).not_to_have_text(title)
    page.go_back()
    is_as_it_was()
    page.go_back()
    expect(start).to_have_text("#0")


def test_nonsense_in_the_address_is_ignored(page, address):
    page.goto(f"{address}&session=postgres-move#event=x&zoom=9-1&tab=matches&offset=-1")
    expect(page.locator("h2")).to_have_text("Checkpoint")
    expect(page.locator(".list .row").first).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_hit_opens_at_its_passage_and_steps_through_the_matches(page, address):
    searched(page, address, "pack too large").first.click()
    chosen, count = page.locator("mark.chosen"), page.locator(".stepper")
    expect(count).to_contain_text("2 of 4")
    expect(chosen).to_be_in_viewport()
    assert chosen.evaluate("mark => mark.nextSibling.data") == " was far too "
    page.get_by_role("button", name="Next match").click()
    expect(chosen).to_have_text("large")
    page.keyboard.press("n")
    expect(count).to_contain_text("4 of 4")
    expect(page.locator(".reader .pager")).to_contain_text("8,001")
    expect(chosen).to_be_in_viewport()
    page.get_by_role("button", name="Previous match").click()
    expect(count).to_contain_text("3 of 4")


@pytest.mark.parametrize("query", ['"large pack"', 'stop "large pack"'])
def test_an_absent_phrase_is_said_to_be_and_neighbours_are_labelled(page, address, query):
    rows = searched(page, address, query)
    expect(page.get_by_role("status")).to_contain_text("“large pack” was not found.")
    expect(rows.first).to_contain_text("Words only")
    unmarked = rows.filter(has_not=page.locator("mark")).all_inner_texts()
    assert unmarked
    assert all("Neighbour of a match" in text for text in unmarked)


def test_a_phrase_that_is_there_is_not_called_absent(page, address):
    searched(page, address, 'stop "far too large"')
    expect(page.get_by_role("status")).not_to_contain_text("not found")


def test_control_characters_show_as_escapes(page, address):
    page.goto(f"{address}&session=controls#event=0")
    expect(page.locator("pre .escape")).to_have_count(4)
    assert page.locator("pre").text_content() == "a\\r\nb\\x00 \\x1b[31m \\u202egnp.exe 👩\u200d💻"
    expect(page.locator(".list .row")).to_contain_text("\\u202egnp.exe")


def test_a_folded_event_can_be_read_as_the_model_sees_it(page, address):
    page.goto(f"{address}&session=huge")
    page.locator(".row", has_text="In view, shortened").click()
    page.get_by_text("As the model sees it").click()
    expect(page.locator(".shown pre")).to_contain_text("characters folded")
    expect(page.locator(".reader > pre")).not_to_contain_text("characters folded")


def test_on_a_phone_the_chart_is_collapsed_and_selecting_shows_the_reader(page, address):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"{address}&session=postgres-move")
    page.locator(".list .from-user").first.click()
    expect(page.locator(".reader")).to_be_focused()
    expect(page.locator(".reader")).to_be_in_viewport(ratio=0.95)
    expect(page.locator(".map")).to_be_hidden()
    page.get_by_role("button", name="Chart").click()
    expect(page.locator(".map")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_list_is_one_tab_stop_and_enter_moves_to_the_reader(page, address):
    page.goto(f"{address}&session=postgres-move#tab=events")
    expect(page.locator(".list .row")).to_have_count(50)
    page.get_by_role("button", name="Compactions").focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h2")).to_have_text("#1 User")
    expect(page.locator(".reader")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".list .row").nth(1)).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Next", exact=True)).to_be_focused()


@pytest.mark.parametrize("back", ["the browser's", "the reader's"])
def test_back_returns_to_the_hit_of_an_earlier_search(page, address, back):
    searched(page, address, "far too large").first.click()
    expect(page.locator("mark.chosen")).to_have_text("far too large")
    search(page, "Tha")
    search(page, "Thanks").first.click()
    expect(page.locator("mark.chosen")).to_have_text("Thanks")
    page.go_back() if back == "the browser's" else page.get_by_role("button", name="Back").click()
    expect(page.locator("mark.chosen")).to_have_text("far too large")
    expect(page.locator("mark.chosen")).to_be_in_viewport()
    if back == "the browser's":
        page.go_back()
        expect(page.get_by_role("searchbox")).to_have_value("far too large")


@pytest.mark.slow
@pytest.mark.parametrize("where", ["&session=long#q=gull", "#q=Line&filter=long"])
def test_back_and_a_reload_keep_the_scroll_position_among_results(page, address, where):
    page.goto(address + where)
    row = page.locator(".list .row").nth(60)
    row.scroll_into_view_if_needed()
    top = row.bounding_box()["y"]
    row.click()
    expect(page.locator("mark.chosen")).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        page.wait_for_load_state("networkidle")
        expect(page.locator("mark.chosen, [aria-busy]")).to_have_count(0)
        assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


@pytest.mark.parametrize("size", [(1280, 570), (390, 700)])
def test_the_match_is_on_screen_after_a_reload(page, address, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    held = []  # the chart comes last, and takes room from the reader
    page.route(
        "**/*", lambda route: held.append(route) if "timeline" in (route.request.post_data or "") else route.continue_()
    )
    page.goto(f"{address}&session=postgres-move#q=batch+065&event=48")
    chosen = page.locator("mark.chosen")
    expect(chosen).to_be_visible()
    held.pop().continue_()
    expect(page.locator(".node").first).to_be_attached()
    expect(chosen).to_be_in_viewport(ratio=1)


def test_a_seq_in_the_search_field_goes_to_its_event(page, address):
    searched(page, address, "#777", "long")
    expect(page.locator("h2")).to_have_text("#777 User")
    page.get_by_role("searchbox").fill("#25,000")
    expect(page.locator(".list")).to_contain_text("There is no event #25000. This is the nearest")
    page.locator(".list .row").first.click()
    expect(page.locator("h2")).to_have_text("#899 User")


def test_a_tick_on_the_timeline_opens_its_own_match(page, address):
    searched(page, address, "heron", "long")
    tick = page.locator(".hit").bounding_box()
    page.mouse.click(tick["x"] + tick["width"] / 2, tick["y"] + tick["height"] / 2)
    expect(page.locator("h2")).to_have_text("#502 User")
    expect(page.locator("mark.chosen")).to_have_text("heron")
    expect(page.locator(".list [aria-current=true]")).to_contain_text("heron")


def test_a_windows_path_in_a_call_opens_at_that_path(page, address):
    chosen, in_json = page.locator("mark.chosen"), WINDOWS_PATH.replace("\\", "\\\\")
    page.goto(f"{address}&session=calls#tab=compactions")
    page.get_by_role("button", name="Compaction 1").click()
    page.get_by_role("button", name=WINDOWS_PATH).click()
    expect(chosen).to_have_text(in_json)
    for query, marked in [("D:\\dev\\app\\", r"D:\\dev\\app"), (WINDOWS_PATH.replace("\\", "/"), in_json)]:
        search(page, query).filter(has_text="Assistant").first.click()
        expect(chosen).to_have_text(marked)
        expect(chosen).to_be_in_viewport()
