import json
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.daemons import wait_for
from harness.synthetic import World
from tests.web.operating import running_review, serving

Keys = pytest.importorskip("selenium.webdriver").Keys
UNDO = Keys.CONTROL + "z"


def held(client, stream):
    labelled = client.labelled(stream)
    return dict(zip(labelled.refs, labelled.labels, strict=True))


def test_labelling_pictures_changes_the_served_model(lot, lot_link, browser, record_property):
    def version():
        return lot.client.status("camera5")["streams"]["camera5"]["version"]

    browser.driver.get(lot_link)
    names = wait_for(lambda: browser.each("#cameras a"))
    assert names[0] == "covered"
    assert browser.each("#cameras .state")[0] in ("blind", "stuck")
    assert browser.each("#cameras .advice")[0]
    browser.click("#cameras a", names.index("camera5"))
    sheet = browser.sheet()
    wait_for(lambda: browser.each("#cards img", "node.naturalWidth")[0])
    truth = {ref: Path(ref).parent.name for ref in sheet}
    assert len(sheet) == 20 and sheet != truth

    before, start = version(), time.monotonic()
    browser.press(
        "".join(("" if sheet[ref] == truth[ref] else truth[ref][0]) + Keys.ENTER for ref in sheet)
    )
    wait_for(lambda: version() > before)
    record_property("seconds_to_a_new_model", time.monotonic() - start)

    browser.wait_until_saved()
    assert held(lot.client, "camera5") == browser.sheet() == truth
    browser.wait_for_text("#effect", "another class")
    browser.wait_for_text("#facts", f"v{before} → v{version()}")
    browser.press(Keys.ENTER)
    wait_for(lambda: browser.sheet().keys().isdisjoint(sheet))


def test_200_frames_of_50_classes_are_worked_by_keys(browser, tmp_path, rng):
    world, first = World(classes=50, separation=8), 2**60  # JavaScript would round these classes
    rows, labels = world.draw(1000, rng)
    stream = "<i>a & b</i>#/?"
    with serving(tmp_path, rows, first + labels) as (daemon, client, _):
        refs = [f"<b id=injected>{number}</b>" for number in range(512)]
        client.predict(stream, world.draw(512, rng)[0], refs=refs)
        client.sync()
        with running_review(daemon, stream, "-n", 200, "--pictures", tmp_path) as link:
            browser.driver.get(link)
            sheet = browser.sheet()
            refs = list(sheet)
            assert len(refs) == 200 and browser.each("#camera-name") == [stream]
            browser.wait_for_text("#cards .ref", refs[0])
            assert not browser.each("#injected")

            browser.press(Keys.ENTER, Keys.DELETE, Keys.RIGHT, " ")
            browser.wait_for_text("#viewer[open] .ref", refs[3])
            browser.press(str(first + 49)[-3:], Keys.ENTER, Keys.ESCAPE)
            expected = {ref: int(label) for ref, label in sheet.items()} | {refs[3]: first + 49}
            del expected[refs[1]]
            browser.press(Keys.SHIFT + Keys.ENTER)
            browser.wait_until_saved()
            assert held(client, stream) == expected

            browser.click("#next")
            wait_for(lambda: refs[0] not in browser.sheet())
            assert refs[1] not in browser.sheet()
            browser.press(UNDO, UNDO)
            browser.wait_until_saved()
            assert held(client, stream) == {ref: expected[ref] for ref in (refs[0], refs[3])}

            browser.driver.set_window_size(400, 800)
            assert browser.each("html", "node.scrollWidth <= node.clientWidth") == [True]
            browser.driver.set_window_size(1280, 800)


def test_no_click_is_lost_while_the_daemon_or_the_page_is_away(browser, tmp_path, world, rng):
    rows, labels = world.draw(300, rng)
    with serving(tmp_path, rows, labels < 2) as (daemon, client, _):
        client.predict("door", world.draw(128, rng)[0])
        client.sync()
        with running_review(daemon, "door", "--timeout", 0.5) as link:
            browser.driver.get(link)
            sheet = {ref: json.loads(text) for ref, text in browser.sheet().items()}
            daemon.processes()["server"].suspend()
            browser.click("[name=confirm]", 0)
            browser.wait_for_text("#notices", "A daemon is away")
            browser.click("[name=correct]", 1)
            browser.driver.refresh()
            wait_for(lambda: browser.verdicts()[:3] == ["confirmed", "corrected", "open"])
        browser.click("[name=confirm]", 2)
        browser.wait_for_text("#notices", "streamda review has stopped")
        browser.wait_for_text("#saved", "3 answers waiting")
        browser.driver.get("about:blank")

        daemon.processes()["server"].resume()
        with running_review(daemon, "--port", urlsplit(link).port) as link:
            browser.driver.switch_to.new_window("tab")
            browser.driver.get(link)
            browser.wait_until_saved()
        a, b, c, *_ = sheet
        assert held(client, "door") == {a: sheet[a], b: not sheet[b], c: sheet[c]}
