"""Cards in a real browser: the review, the audit and the labels."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from harness.browser import serving_page
from harness.daemons import wait_for
from harness.synthetic import World
from tests.web.operating import (
    CLASSES,
    DELETE,
    ENTER,
    ESCAPE,
    HOME,
    RIGHT,
    SHIFT,
    UNDO,
    cards,
    look_at_cards,
    running_review,
    serving,
    verdicts,
    wait_until_saved,
)


@pytest.fixture
def sheet(browser, yard, camera):
    """The refs and classes on the first sheet of a new camera's review."""
    browser.open(yard.link_to("review", camera=camera))
    return look_at_cards(browser)


def other_than(label):
    return next(each for each in CLASSES if each != label)


def test_labelling_pictures_changes_the_served_model(lot, lot_link, browser):
    browser.open(lot_link)
    names = wait_for(lambda: browser.each("#cameras a"))
    assert names[0] == "covered"
    assert browser.each("#cameras .badge")[0] in ("blind", "stuck")
    assert browser.each("#cameras .advice")[0].startswith("Since ")
    browser.click("#cameras a", names.index("camera5"))
    sheet = look_at_cards(browser)
    truth = {ref: Path(ref).parent.name for ref in sheet}
    assert len(sheet) == 20 and sheet != truth

    before = lot.status("camera5")["version"]
    wait_for(lambda: all(browser.each("#cards img", "node.naturalWidth")))
    browser.press(*(("" if sheet[x] == truth[x] else truth[x][0]) + ENTER for x in sheet))
    wait_until_saved(browser)
    assert lot.held("camera5") == cards(browser) == truth
    version = lot.status("camera5")["version"]
    assert version > before

    latest = [x for x in lot.client.history("camera5")["events"] if x["kind"] == "labels"][-1]
    for _ in range(2):
        browser.wait_for_text("#effects p:first-child", latest["reason"])
        browser.wait_for_text("#figures", f"v{version}")
        browser.reload()
    look_at_cards(browser)
    browser.click("#next")
    wait_for(lambda: cards(browser).keys().isdisjoint(sheet))


def test_200_frames_of_50_classes_are_worked_by_keys(browser, tmp_path, rng):
    world, first = World(classes=50, separation=8), 2**60  # JavaScript would round these classes
    rows, labels = world.draw(1000, rng)
    stream = "<i>a & b</i>#/?"
    with serving(tmp_path, rows, first + labels) as site:
        refs = [f"<b id=injected>{number}</b>" for number in range(512)]
        site.client.predict(stream, world.draw(512, rng)[0], refs=refs)
        site.client.sync()
        with running_review(site.daemon, stream, "-n", 200) as link:
            browser.open(link)
            sheet = look_at_cards(browser)
            refs = list(sheet)
            assert len(refs) == 200 and browser.each("h1") == [stream]
            assert not browser.each("#injected")

            browser.press(ENTER, DELETE, RIGHT, " ")
            browser.wait_for_text(".viewer .ref", refs[3])
            browser.press(str(first + 49)[-3:], ENTER, ESCAPE, SHIFT + ENTER)
            wait_until_saved(browser)
            held = site.held(stream)
            expected = {ref: int(label) for ref, label in sheet.items()} | {refs[3]: first + 49}
            assert held.items() <= expected.items() and refs[1] not in held
            assert 10 < len(held) < 60  # only the cards that were on the screen

            browser.click("#next")
            wait_for(lambda: refs[0] not in cards(browser))
            assert refs[1] not in cards(browser)
            browser.press(UNDO, UNDO)
            wait_until_saved(browser)
            assert site.held(stream) == {ref: expected[ref] for ref in (refs[0], refs[3])}


def test_no_click_is_lost_while_the_daemon_or_the_page_is_away(browser, tmp_path, world, rng):
    rows, labels = world.draw(300, rng)
    with serving(tmp_path, rows, labels < 2) as site:
        site.client.predict("door", world.draw(128, rng)[0])
        site.client.sync()
        with running_review(site.daemon, "door", "--timeout", 0.5) as link:
            browser.open(link)
            sheet = {ref: json.loads(text) for ref, text in look_at_cards(browser).items()}
            site.daemon.processes()["server"].suspend()
            browser.click("[name=confirm]", 0)
            browser.wait_for_text("#notices", "No answer within")
            browser.click("[name=choice]", 1)
            browser.reload()
            wait_for(lambda: verdicts(browser)[:3] == ["confirmed", "corrected", "open"])
        browser.click("[name=confirm]", 2)
        browser.wait_for_text("#notices", "server does not answer")
        browser.wait_for_text("#saved", "3 unsaved")
        browser.open("about:blank")

        site.daemon.processes()["server"].resume()
        with running_review(site.daemon, "--port", urlsplit(link).port) as link:
            browser.open(link)
            wait_until_saved(browser)
        a, b, c, *_ = sheet
        assert site.held("door") == {a: sheet[a], b: not sheet[b], c: sheet[c]}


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


def test_a_second_reviewer_is_shown_the_clash_and_decides(browser, yard, camera, sheet):
    a, b, c, d, *_ = sheet
    theirs = {ref: other_than(sheet[ref]) for ref in (a, b, c)} | {d: sheet[d]}
    yard.client.label(camera, theirs)
    browser.press(ENTER, ENTER, DELETE, ENTER)
    browser.wait_for_text("#notices", "2 frames differently")
    assert verdicts(browser)[:4] == ["clash", "clash", "skipped", "confirmed"]
    browser.click("#next")  # which sends the skip
    browser.wait_for_text("#notices", "3 frames differently")
    assert yard.held(camera) == theirs

    browser.reload()
    browser.click_text("Decide")
    for ref, choice in (a, -1), (b, 0), (c, 0):
        browser.click(f'.clash:has([title="{ref}"]) button', choice)
    wait_until_saved(browser)
    assert yard.held(camera) == theirs | {a: sheet[a]}
    assert not browser.text("#notices") and not browser.each("dialog[open]")


def test_an_undo_or_a_skip_never_withdraws_what_someone_else_said(browser, yard, camera, sheet):
    a, b, c, d, *_ = sheet
    theirs = {a: other_than(sheet[a]), b: sheet[b], d: other_than(sheet[d])}
    yard.client.label(camera, theirs)
    browser.press(ENTER, ENTER, ENTER)
    wait_for(lambda: browser.text("#saved") == "1 unsaved" and c in yard.held(camera))
    theirs[c] = other_than(sheet[c])
    yard.client.label(camera, {c: theirs[c]})
    browser.reload()
    wait_for(lambda: cards(browser).get(c) == theirs[c])
    browser.press(UNDO, UNDO, UNDO)
    wait_until_saved(browser)
    assert yard.held(camera) == theirs

    e = list(sheet)[4]
    yard.client.label(camera, {e: other_than(sheet[e])})
    for button in "confirm", "skip":
        browser.click(f"[name={button}]", 4)
        wait_for(lambda: verdicts(browser)[4] == "clash")
    browser.click_text("Decide")
    browser.click_text("Keep")
    wait_until_saved(browser)
    assert yard.held(camera)[e] == other_than(sheet[e])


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


def test_every_label_can_be_found_changed_and_withdrawn(browser, yard, camera):
    given = {f"{number}.png": "car" for number in range(100)}
    yard.client.label(camera, given)
    browser.open(yard.link_to("labels", camera=camera))
    assert len(look_at_cards(browser)) == 60
    browser.type("input", "7.png")
    browser.reload()
    assert list(look_at_cards(browser))[:2] == ["7.png", "97.png"]

    browser.click("[name=other]", 0)
    browser.press("ele", ENTER, RIGHT, DELETE, RIGHT, DELETE, UNDO)
    wait_until_saved(browser)
    del given["97.png"]
    assert yard.held(camera) == given | {"7.png": "éléphant"}


def test_a_stored_sheet_shows_what_was_changed_elsewhere(browser, yard, camera, sheet):
    a, b, *_ = sheet
    browser.press(ENTER)
    wait_until_saved(browser)
    yard.client.label(camera, {a: None, b: other_than(sheet[b])})
    browser.reload()
    wait_for(lambda: verdicts(browser)[:2] == ["open", "corrected"])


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


def test_classes_are_added_renamed_and_merged_from_a_card(browser, yard, tmp_path, rng):
    rows, labels = yard.world.draw(400, rng)
    with (
        serving(tmp_path, rows, np.array(CLASSES)[labels]) as site,
        serving_page(site.client) as link,
    ):
        site.client.predict("gate", yard.world.draw(128, rng)[0])
        site.client.sync()
        browser.open(f"{link}#camera=gate")
        a, b, *_ = look_at_cards(browser)
        browser.press("vann", ENTER)
        browser.click_text("Cancel")
        browser.press("<fox>", ENTER)
        browser.click_text("Add")
        wait_for(lambda: site.held("gate") == {a: "<fox>"})
        assert {each.name for each in site.client.classes()} == {*CLASSES, "<fox>"}

        browser.press(RIGHT, "car", ENTER)
        browser.click("[name=other]", 0)
        browser.click_text("Rename")
        browser.press("wolf", ENTER)
        wait_for(lambda: cards(browser)[a] == "wolf")
        browser.click("[name=other]", 1)
        browser.click_text("Merge")
        browser.find("dialog select").send_keys("van")
        browser.click_text("Merge")
        wait_for(lambda: "car" not in cards(browser).values())
        assert site.held("gate") == {a: "wolf", b: "van"}

        browser.press(UNDO)
        wait_until_saved(browser)
        assert site.held("gate") == {a: "wolf"}


def test_a_file_of_labels_names_those_that_it_replaces(yard, camera, streamda):
    yard.client.label(camera, {"1.png": "car", "2.png": "car", "3.png": "car"})
    Path("mine.csv").write_text("ref,label\n1.png,van\n2.png,car\n3.png,-\n4.png,bus\n")
    command = "label", "mine.csv", "--stream", camera, "--to", yard.daemon.endpoint, "--timeout", 60
    _, changed, withdrawn = streamda(*command).out.splitlines()
    assert "'1.png', the label 'car' of" in changed and changed.endswith("is now 'van'.")
    assert "'3.png'" in withdrawn and withdrawn.endswith("is withdrawn.")


def test_an_audit_is_blind_and_gives_the_gain(browser, tmp_path, world, shifted):
    rows, labels = world.draw(1500, np.random.default_rng(1))
    with serving(tmp_path, rows, labels) as site, serving_page(site.client) as link:
        site.client.predict("gate", shifted.rows)
        site.client.sync()
        browser.open(f"{link}#view=audit")
        sheet = look_at_cards(browser)
        assert len(sheet) == 20 and set(sheet.values()) == {"Which class?"}
        assert set(browser.each("#cards .camera")) == {"gate"}
        browser.press(SHIFT + ENTER, ENTER, ENTER, ESCAPE)
        assert set(verdicts(browser)) == {"open"}

        truth = {ref: int(shifted.labels[int(ref)]) for ref in sheet}
        browser.press(*(f"{label}{ENTER}" for label in truth.values()))
        wait_until_saved(browser)
        assert site.held("gate") == truth
        gain = f"{100 * site.status('gate')['gain']:+.1f}"
        browser.wait_for_text("#gain", "from 20 answers")
        assert browser.text("#gain b") == gain
        browser.open(f"{link}#view=overview&camera=gate")
        browser.wait_for_text("#gain b", gain)
