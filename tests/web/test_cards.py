"""No card gets a label by accident, or before its picture was seen."""

from harness.browser import serving_page
from harness.daemons import wait_for
from tests.web.operating import (
    DELETE,
    ENTER,
    ESCAPE,
    HOME,
    UNDO,
    cards,
    look_at_cards,
    other_than,
    verdicts,
    wait_until_saved,
)


def test_a_correction_or_a_skip_stays_until_it_is_changed_on_purpose(browser, yard, camera, sheet):
    ref = next(iter(sheet))
    browser.click("[name=other]", 0)
    browser.click_text(other_than(sheet[ref]))
    browser.press(ENTER, HOME, ENTER)
    browser.click("[name=confirm]", 0)
    browser.click("[name=skip]", 1)
    browser.press(ENTER)
    wait_until_saved(browser)
    assert yard.held(camera) == {ref: other_than(sheet[ref])}
    assert verdicts(browser)[:3] == ["corrected", "skipped", "open"]


def test_a_double_click_labels_nothing_that_nobody_saw(browser, yard, camera, sheet):
    browser.double_click("[name=other]", 2, between=lambda: browser.each(".picker"))
    assert browser.each(".picker[open]") and "corrected" not in verdicts(browser)
    browser.press(ENTER, ESCAPE)

    browser.click("#cards .picture", 0)
    wait_for(lambda: browser.each(".viewer img", "node.naturalWidth") == [64])
    second = list(sheet)[1]
    loaded = lambda: browser.each(".viewer img", "node.complete && node.alt") == [second]  # noqa: E731
    browser.double_click(".viewer [name=confirm]", between=loaded)
    browser.press(ESCAPE)
    assert verdicts(browser).count("confirmed") == 1

    shown = int(browser.text("#confirm").split()[1])
    browser.double_click("#confirm", between=lambda: look_at_cards(browser))
    assert 1 + shown == verdicts(browser).count("confirmed") < len(sheet)

    is_new = lambda: next(iter(look_at_cards(browser))) != next(iter(sheet))  # noqa: E731
    browser.double_click("#next", between=is_new)
    wait_until_saved(browser)
    assert len(yard.held(camera)) == 1 + shown and set(verdicts(browser)) == {"open"}


def test_a_card_whose_picture_has_not_come_takes_no_label(browser, yard, camera):
    waiting = {"patterns": [{"urlPattern": "*/api/fleet/picture*"}]}
    browser.driver.execute_cdp_cmd("Fetch.enable", waiting)
    try:
        browser.open(yard.link_to("fleet"))
        browser.click_text(camera)
        browser.click("[name=confirm]", 0)
        browser.wait_for_text("#toast", "has not loaded")
        assert browser.each("#confirm", "node.disabled") == [True]
        assert set(verdicts(browser)) == {"open"}
    finally:
        browser.driver.execute_cdp_cmd("Fetch.disable", {})


def test_a_skip_can_be_taken_back(browser, yard, camera, sheet):
    a, b, c, *_ = sheet
    browser.press(DELETE, DELETE, DELETE, UNDO)
    browser.click_text("Unskip")
    browser.click("#next")
    wait_for(lambda: b not in cards(browser))
    assert {a, c} <= cards(browser).keys()

    browser.press(UNDO)  # back to the first sheet
    look_at_cards(browser)
    browser.click("[name=confirm]", 1)
    wait_until_saved(browser)
    assert yard.held(camera) == {b: sheet[b]}


def test_missing_pictures_have_a_cause_and_are_not_confirmed_unseen(
    browser, yard, camera, tmp_path
):
    with serving_page(yard.client, tmp_path) as link:
        browser.open(yard._replace(link=link).link_to("review", camera=camera))
        ref = next(iter(look_at_cards(browser)))
        browser.wait_for_text("#no-pictures", f"{tmp_path} holds neither")
        assert ref in browser.text("#cards .ref")
        assert browser.text("#confirm") == "Confirm 0 shown"


def test_a_card_and_its_larger_view_fit_a_phone_held_sideways(browser, sheet):
    def fits(selector, bottom):
        edges = "[node.getBoundingClientRect().top, node.getBoundingClientRect().bottom]"
        return all(top >= 0 and end <= bottom for top, end in browser.each(selector, edges))

    with browser.phone(740, 340):
        browser.press(HOME)
        (bar,) = browser.each(".desk-bar", "node.getBoundingClientRect().top")
        assert fits("#cards .card:first-child", bar)
        browser.press(" ")
        assert fits(".viewer, .viewer button, .viewer .picture", 340)
        browser.press("c")
        assert fits(".picker, .picker button, .picker .picture", 340)
        browser.check_layout()
