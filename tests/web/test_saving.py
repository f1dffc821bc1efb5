"""Labels from the page are not lost, and never replace those of others unseen."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from harness.daemons import wait_for
from tests.web.operating import (
    DELETE,
    ENTER,
    UNDO,
    cards,
    look_at_cards,
    other_than,
    running_review,
    serving,
    verdicts,
    wait_until_saved,
)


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


def test_a_stored_sheet_shows_what_was_changed_elsewhere(browser, yard, camera, sheet):
    a, b, *_ = sheet
    browser.press(ENTER)
    wait_until_saved(browser)
    yard.client.label(camera, {a: None, b: other_than(sheet[b])})
    browser.reload()
    wait_for(lambda: verdicts(browser)[:2] == ["open", "corrected"])


def test_a_file_of_labels_names_those_that_it_replaces(yard, camera, streamda):
    yard.client.label(camera, {"1.png": "car", "2.png": "car", "3.png": "car"})
    Path("mine.csv").write_text("ref,label\n1.png,van\n2.png,car\n3.png,-\n4.png,bus\n")
    command = "label", "mine.csv", "--stream", camera, "--to", yard.daemon.endpoint, "--timeout", 60
    _, changed, withdrawn = streamda(*command).out.splitlines()
    assert "'1.png', the label 'car' of" in changed and changed.endswith("is now 'van'.")
    assert "'3.png'" in withdrawn and withdrawn.endswith("is withdrawn.")
