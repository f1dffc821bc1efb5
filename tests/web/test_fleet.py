"""The fleet and a camera's overview in a real browser, and what every view must do."""

import time
from contextlib import ExitStack

import pytest
from PIL import Image

from harness.browser import serving_page
from harness.daemons import running_daemon, wait_for
from harness.local_daemon import LocalDaemon
from streamda import Client
from streamda.client.reports import ADVICE, CONDITIONS, worst_first
from streamda.pictures.names import slug
from streamda.wire.cameras import CameraReport, Move
from streamda.wire.routing import rank
from tests.web.operating import DOWN, ENTER, LEFT, TAB, look_at_cards, poll_now

# Each view, with something that it shows only once it has loaded.
VIEWS = {
    "fleet": "#cameras a",
    "overview": "#plot",
    "review": "#cards .card",
    "audit": ".message.empty, #cards .card",
    "labels": "#cards .card",
}


@pytest.fixture(scope="module")
def crowd(model_path, shifted):
    """A page with sixty cameras, of which gate-1 is not the worst."""
    with (
        running_daemon(model_path) as daemon,
        Client(daemon.endpoint, 60) as client,
        serving_page(client) as link,
    ):
        for number in range(1, 61):
            client.predict(f"gate-{number}", shifted.rows[:1])
        client.predict("Gate-1", shifted.rows[:1])
        client.sync()
        yield client, link


def test_the_exact_name_wins_and_a_search_without_a_match_says_so(browser, crowd):
    browser.open(crowd[1])
    browser.find("#cameras a")
    browser.type("input", "nowhere")
    browser.reload()
    browser.wait_for_text(".message.empty", "No camera matches")
    browser.type("input", "gate-1")
    assert len(browser.each("#cameras a")) == 12
    browser.press(ENTER)
    wait_for(lambda: browser.each("h1") == ["gate-1"])


def test_a_refresh_swallows_no_click_and_keeps_the_place(browser, crowd, shifted):
    client, link = crowd
    browser.open(link)
    names = wait_for(lambda: browser.each("#cameras a"))
    browser.press(DOWN * 41)
    place = "[node.textContent, Math.round(node.getBoundingClientRect().top)]"
    (before,) = browser.each("a:focus", place)

    client.predict("Aardvark", shifted.rows[:1])  # which the server lists first
    for name in (names[0], names[40]):
        client.control(name, "freeze")
    poll_now(browser)
    browser.wait_for_text("#fleet-summary", "2 frozen")
    assert browser.each("#cameras a") == [*names, "Aardvark"]
    assert browser.each("a:focus", "node.textContent") == [names[40]]
    assert abs(browser.each("a:focus", place)[0][1] - before[1]) < 30

    ((x, y),) = browser.each("a:focus", "[80, node.getBoundingClientRect().top + 5]")
    (scrolled,) = browser.each("html", "scrollY")
    browser.mouse("mousePressed", x, y)
    client.control(names[40], "resume")
    asked = "performance.getEntriesByType('resource').filter(x => /cameras/.test(x.name)).length"
    (requests,) = browser.each("html", asked)
    poll_now(browser)
    wait_for(lambda: browser.each("html", asked)[0] > requests)
    browser.mouse("mouseReleased", x, y)
    wait_for(lambda: browser.each("h1") == [names[40]])

    browser.driver.back()
    wait_for(lambda: browser.each("#cameras a") and browser.each("html", "scrollY") == [scrolled])
    browser.click_text("Sort again")
    assert browser.each("#cameras a") == list(worst_first(client.status()))


def test_cameras_stay_listed_with_a_time_and_advice_in_any_trouble(browser, model_path, shifted):
    with ExitStack() as stack:
        flags = "--stale-after", 1
        daemons = [stack.enter_context(running_daemon(model_path, *flags)) for _ in range(2)]
        endpoints = [daemon.endpoint for daemon in daemons]
        client = stack.enter_context(Client(endpoints, 60))
        names = {rank(endpoints, f"gate-{n}")[0]: f"gate-{n}" for n in range(64)}
        for endpoint, name in names.items():
            with Client(endpoint, 60) as sender:
                sender.predict(name, shifted.rows[:8])
        sent = time.time()
        wait_for(lambda: all(x["since"] for x in worst_first(client.status()).values()))
        wait_for(lambda: not client.status()["unreachable"])
        browser.open(stack.enter_context(serving_page(client)))
        browser.wait_for_text("#fleet-summary", "2 silent")
        assert ADVICE["silent"] in browser.text("#cameras .advice")
        for since in browser.each("#cameras time", "Date.parse(node.dateTime) / 1000"):
            assert sent - 30 < since < sent + 2

        daemons[0].stop()
        poll_now(browser)
        browser.wait_for_text("#fleet-summary", "2 cameras: 1 unreachable, 1 silent")
        (lost,) = (row for row in browser.each("#cameras tr") if "unreachable" in row)
        assert lost.startswith(names[endpoints[0]]) and "Since " in lost and endpoints[0] in lost


def test_an_offline_or_moved_camera_shows_its_cause_and_its_frames(browser, yard, camera):
    since = time.time() - 7200
    yard.client.ask_serving(
        "report", camera, camera=CameraReport("offline", "<i>no route</i>", since)
    )
    browser.open(yard.link_to("overview", camera=camera))
    browser.wait_for_text(".trouble", "<i>no route</i>. Check the camera")
    assert browser.each(".trouble time", "node.title") == ["2 hours ago"]

    (folder := yard.pictures / slug(camera)).mkdir()
    for when, width in ("before", 80), ("after", 90):
        Image.new("RGB", (width, 45)).save(folder / f"moved-{when}.jpg")
    yard.client.ask_serving("report", camera, camera=CameraReport(moved=Move(0.1, 0, 0.1, since)))
    poll_now(browser)
    browser.wait_for_text(".trouble code", f"--realign {camera}")
    wait_for(lambda: browser.each(".moved img", "node.naturalWidth") == [80, 90])


def test_a_lasting_state_keeps_the_time_at_which_it_began(model_path, tmp_path, shifted):
    daemon = LocalDaemon(model_path, tmp_path)

    def began():
        return daemon.ask("status")[0]["streams"]["gate"]["event_times"]

    daemon.ask("predict", "gate", shifted.rows[:64].tobytes(), shape=(64, shifted.rows.shape[1]))
    daemon.ask("control", "gate", action="freeze")
    frozen = began()["frozen"]
    daemon.ask("control", "gate", action="freeze")
    daemon.stop(kill=False)
    daemon.start()
    assert began()["frozen"] == frozen
    daemon.ask("control", "gate", action="resume")
    assert "frozen" not in began()
    daemon.stop(kill=True)


def test_every_condition_has_advice():
    assert {condition.name for condition in CONDITIONS} - ADVICE.keys() == {"ok"}


def test_a_camera_is_frozen_resumed_reset_and_its_history_shows_it(browser, yard, camera):
    yard.client.label(camera, {f"{number}.png": "car" for number in range(20)})
    browser.open(yard.link_to("overview", camera=camera))
    browser.wait_for_text(".readout", "256 frames")
    browser.find(".lanes").send_keys(LEFT)
    drawn = browser.each("#plot .bars", "node.getBBox().height")
    assert (
        sum(drawn) == pytest.approx(100, abs=0.1) or len(yard.client.history(camera)["hours"]) > 1
    )

    browser.click_text("Freeze")
    browser.wait_for_text(".trouble", ADVICE["frozen"])
    assert yard.status(camera)["frozen"] and browser.each(".trouble time")
    browser.wait_for_text("#events li:first-child", "froze")
    browser.press(ENTER)  # Resume has taken the place of Freeze
    browser.wait_for_text("#events li:first-child", "resumed")

    browser.click_text("Reset")
    browser.press(ENTER)  # the focus starts on Cancel
    wait_for(lambda: not browser.each("dialog"))
    assert yard.status(camera)["labels_set_aside"] == 0
    browser.click_text("Reset")
    browser.click_text("Reset")
    browser.wait_for_text("#toast", "20 label")
    assert yard.status(camera)["labels_set_aside"] == 20
    events = [event["kind"] for event in yard.client.history(camera)["events"]]
    wait_for(lambda: browser.each("#events .badge") == events[::-1])
    assert browser.each("#plot .marks span")


def test_a_double_click_rolls_back_one_version(browser, tmp_path, model_path, shifted):
    with running_daemon(model_path) as daemon, Client(daemon.endpoint, 60) as client:
        client.predict("gate", shifted.rows)
        client.sync()
        with serving_page(client) as link:
            browser.open(f"{link}#view=overview&camera=gate")
            browser.click_text("Roll back")
            browser.double_click("dialog .danger")
            browser.wait_for_text("#toast", "Rolled back")
        events = client.history("gate")["events"]
        assert [event["kind"] for event in events].count("control") == 1
        assert client.status("gate")["streams"]["gate"]["frozen"]


def test_every_view_fits_a_phone_and_is_reached_by_keys_in_the_dark(browser, yard, rng):
    name = "<b>" + "long" * 20
    yard.client.predict(name, yard.world.draw(128, rng)[0], refs=[f"{n}.png" for n in range(128)])
    yard.client.sync()
    yard.client.label(name, {"0.png": "car"})
    browser.open(yard.link)
    with browser.phone(320, 640), browser.dark():
        for view, loaded in VIEWS.items():
            browser.driver.get(yard.link_to(view, camera=name))
            wait_for(lambda view=view: browser.each("main", "node.dataset.view") == [view])
            browser.find(loaded)
            browser.check_layout()
            # A card's buttons have keys of their own. Tab reaches every other control.
            controls = "main :is(a, button, input, select):not(:disabled, .card *)"
            stops = browser.each(controls, "!node.checkVisibility() || node.tabIndex")
            assert -1 not in stops
            browser.press(TAB)
            assert browser.each(":focus", "getComputedStyle(node).outlineStyle") == ["solid"]
        (colour,) = browser.each("body", "getComputedStyle(node).backgroundColor.match(/\\d+/g)")
        assert max(map(int, colour)) < 60


def test_every_view_shows_that_it_waits_that_it_failed_and_that_it_is_empty(
    browser, model_path, shifted
):
    with (
        running_daemon(model_path) as daemon,
        Client(daemon.endpoint, 60) as client,
        serving_page(client) as link,
    ):

        def visit(view, state):
            browser.driver.get(f"{link}#view={view}&camera=gate")
            return browser.find(f"[data-view={view}] .message.{state}").text

        browser.open(link)
        assert "No cameras yet" in visit("fleet", "empty")
        for view in list(VIEWS)[1:]:
            assert "no stream called 'gate'" in visit(view, "failed").lower()

        client.predict("gate", shifted.rows[:1])
        client.sync()
        browser.click_text("Try again")
        browser.wait_for_text(".message.empty", "No labels yet")
        assert "nothing to audit" in visit("audit", "empty")
        browser.driver.get(f"{link}#view=review&camera=gate")
        look_at_cards(browser)
        browser.click("[name=skip]")
        browser.click("#next")
        browser.wait_for_text(".message.empty", "No frame waits")

        daemon.processes()["server"].suspend()
        try:
            browser.open(link)
            for view in ("fleet", "labels", "overview"):
                assert visit(view, "waiting") == "Loading…"
        finally:
            daemon.processes()["server"].resume()
        browser.find("#figures dl")
