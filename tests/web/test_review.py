"""The review, the audit and the list of labels, in a real browser."""

from pathlib import Path

import numpy as np

from harness.browser import serving_page
from harness.daemons import wait_for
from harness.synthetic import World
from tests.web.operating import (
    CLASSES,
    DELETE,
    ENTER,
    ESCAPE,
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
