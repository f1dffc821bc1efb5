"""The views of classes and of the model, in a real browser."""

import numpy as np
import psutil
import pytest

from harness.browser import serving_page
from harness.daemons import running_daemon, wait_for
from harness.projects import command_of
from harness.synthetic import World
from streamda import Client
from streamda.web.models import Models
from streamda.wire import keys
from tests.web.operating import ENTER, TAB, look_at_cards, running_review, serving

NAMES = np.array(["bus", "car", "<i>van</i>", "bike"])
WORLD = World(classes=4, separation=8)


@pytest.fixture
def site(tmp_path, rng, monkeypatch):
    """A daemon whose model has never seen a bike."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    rows, labels = WORLD.draw(400, rng)
    with serving(tmp_path, rows[labels < 3], NAMES[labels[labels < 3]]) as site:
        yield site


def classes(browser):
    return browser.each(".classes tbody th bdi")


def press_by_keys(browser, text):
    wait_for(lambda: text in browser.each("button:enabled"))
    for _ in range(8):
        browser.press(TAB)
        if browser.each(":focus") == [text]:
            return browser.press(ENTER)
    raise AssertionError(f"Tab does not reach {text!r}")


def test_classes_change_by_keyboard_and_every_label_is_kept(site, browser, rng):
    rows, labels = WORLD.draw(64, rng)
    site.client.teach("lobby", rows[labels < 3], NAMES[labels[labels < 3]])
    with serving_page(site.client) as link, browser.phone(), browser.dark():
        browser.open(f"{link}#view=classes")
        wait_for(lambda: classes(browser) == ["<i>van</i>", "bus", "car"])
        browser.press(TAB, TAB, ENTER, "Car", ENTER)
        browser.wait_for_text("dialog .error", "already a class 'car'")
        browser.press("t", ENTER)
        browser.wait_for_text(".classes", "not learned yet")
        browser.press(TAB, TAB, TAB, ENTER)  # past the link to the model, to the first Merge
        browser.find("dialog select")
        browser.press("car", TAB, TAB, ENTER)
        wait_for(lambda: classes(browser) == ["bus", "car", "Cart"])
        assert set(site.client.labelled("lobby").labels) == {"bus", "car"}
        browser.check_layout()
        browser.click_text("Split off <i>van</i>")
        browser.click_text("Split off")
        wait_for(lambda: len(classes(browser)) == 4)
        assert site.client.labelled("lobby").labels == NAMES[labels[labels < 3]].tolist()
        browser.type("input[type=search]", "tram")
        browser.wait_for_text(".empty", "No class matches")


def test_a_model_is_trained_rolled_out_and_undone_although_processes_are_killed(site, browser, rng):
    client, learner = site.client, site.daemon.processes()["learner"]
    client.change_classes("add", ["bike"])
    with running_review(site.daemon, "--timeout", 60) as link:
        browser.open(f"{link}#view=models")
        browser.wait_for_text("main", "No camera has sent rows yet")
        browser.wait_for_text("main", "There is no next model yet")
        browser.wait_for_text("main", "This needs the cameras' crops")
        for camera in "gate", "lobby":
            rows, labels = WORLD.draw(40, rng)
            client.teach(camera, rows, NAMES[labels])
        browser.reload()
        browser.wait_for_text("main", "Nothing changes until you roll out")
        learner.suspend()  # so that no training ends before its time
        browser.click_text("Train the next model")
        browser.wait_for_text(".job", "Training the next model")
        family = psutil.Process().children(recursive=True)
        (job,) = (each for each in family if "streamda.jobs" in command_of(each))
        job.kill()
        browser.wait_for_text(".job", "The training failed")
        press_by_keys(browser, "Train the next model")
        browser.wait_for_text(".job", "Training the next model")
    learner.resume()

    with running_review(site.daemon, "--timeout", 60) as link, browser.phone():
        browser.open(f"{link}#view=models")
        browser.wait_for_text("main", "the added classes")
        browser.wait_for_text(".job", "Classes added: bike.")
        assert "better" in browser.each("h2 .badge.good")
        browser.check_layout()
        press_by_keys(browser, "Roll out…")
        browser.wait_for_text("dialog", "2 streams will switch")
        browser.press(ENTER)
        browser.wait_for_text(".job", "Rolled out")
        assert set(client.predict("new", rows).labels) == set(NAMES)
        press_by_keys(browser, "Go back…")
        browser.wait_for_text("dialog", "Classes removed: bike")
        browser.press(ENTER)
        browser.wait_for_text(".job", "Gone back")
        assert set(client.predict("new", rows).labels) == set(NAMES[:3])
        assert client.labelled("lobby").labels == NAMES[labels].tolist()

    site.daemon.process.kill()
    with running_review(site.daemon, "--timeout", 0.5) as link:
        for view in "classes", "models":
            browser.open(f"{link}#view={view}")
            browser.wait_for_text(".failed", "Try again")


def test_a_damaged_next_model_does_not_block_training_another(site, tmp_path):
    (tmp_path / "next.sda").write_bytes(b"cut short")
    assert Models(site.client, tmp_path, None).state()["next"] is None


def test_a_labeller_is_offered_no_button_that_needs_an_operator(
    browser, model_path, tmp_path, shifted
):
    server_key, _ = keys.create(tmp_path, "daemon", "daemon")
    _, labeller = keys.create(tmp_path, "porter", "labeller")
    _, camera = keys.create(tmp_path, "gate", "camera", ["gate"])
    with (
        running_daemon(model_path, "--keys", tmp_path) as daemon,
        Client(daemon.endpoint, 60, key=camera, server_key=server_key) as sender,
        Client(daemon.endpoint, 60, key=labeller, server_key=server_key) as client,
        serving_page(client) as link,
    ):
        sender.predict("gate", shifted.rows[:128])
        sender.sync()
        for view, enabled in ("overview", ""), ("models", ""), ("classes", "Add a class…"):
            browser.open(f"{link}#view={view}&camera=gate")
            browser.wait_for_text("main", "need an operator's key")
            assert browser.text("main button:enabled").strip() == enabled
        browser.open(f"{link}#view=review&camera=gate")
        look_at_cards(browser)
        browser.click("[name=other]", 0)
        assert wait_for(lambda: browser.each(".picker button")) == ["Cancel"]
