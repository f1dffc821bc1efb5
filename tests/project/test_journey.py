"""A real browser, from an empty folder to live answers on an RTSP camera, and on to a new class."""

from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

pytest.importorskip("av", reason="needs the watch extra")

from harness.daemons import wait_for
from harness.live import PASSWORD, USER, RtspCamera, find_program, rtsp_server
from harness.pictures import write_video
from harness.projects import running_start
from streamda import Client
from streamda.pictures.cameras_editing import editing
from streamda.pictures.stills import read_picture
from streamda.project import simulated
from streamda.project.folder import Project

pytestmark = pytest.mark.skipif(not find_program("mediamtx"), reason="needs mediamtx on PATH")

RATE = 4
ENTER = "\ue007"


def film(path, scenes, first_seed):
    """Each scene lasts for one frame, and is drawn anew each time that it comes."""
    seeds = np.arange(first_seed, first_seed + 3 * len(scenes)).reshape(-1, 3)
    frames = [simulated.draw(*each).reduce(2) for each in zip(scenes, seeds, strict=True)]
    return write_video(path, frames, rate=RATE, key_every=1)


def looks_like(file):
    """What a person would call the crop."""
    pixels = np.asarray(read_picture(file).resize((32, 32)), float)
    if (np.abs(pixels - (242, 104, 28)).max(2) < 30).any():
        return "cones"
    return "car" if (np.abs(pixels - (38, 51, 63)).max(2) < 14).sum() > 20 else "free"


def name_first_group(browser, project):
    """Leave out the strays, name the rest, and return that name."""
    images = ".group:first-child img"
    wait_for(lambda: (loaded := browser.each(images, "node.naturalWidth")) and all(loaded))
    links = browser.each(images, "node.src")
    seen = [looks_like(project.crops / parse_qs(urlsplit(x).query)["ref"][0]) for x in links]
    for place in (place for place, each in enumerate(seen) if each != seen[0]):
        browser.click(".group:first-child .picture", place)
    browser.click(".group:first-child > .row:last-child > button:not(:has(span))")
    browser.find(".picker input")
    browser.press(seen[0], ENTER)
    wait_for(lambda: browser.each(images, "node.src") != links)
    return seen[0]


def name_until(browser, project, **wanted):
    def counts():
        rows = browser.each(".class-list li:has(bdi)", "[...node.children].map(x => x.textContent)")
        return {name: int(count.split()[0]) for name, count in rows}

    while any(counts().get(name, 0) < count for name, count in wanted.items()):
        name_first_group(browser, project)


def drag(browser, start, end):
    """Between two places on the picture, given as shares of it."""
    browser.find(".editor")
    [(x, y, width, height)] = browser.each(
        ".editor", "['x', 'y', 'width', 'height'].map(key => node.getBoundingClientRect()[key])"
    )
    for kind, (across, down) in {"Pressed": start, "Moved": end, "Released": end}.items():
        browser.mouse(f"mouse{kind}", x + across * width, y + down * height)


def wait_for_states(browser, *states):
    wait_for(lambda: browser.each(".editor .tag strong") == list(states), timeout=180)


def test_from_an_empty_folder_to_live_answers_a_new_class_and_back(browser, tmp_path, monkeypatch):
    # Only distinct crops are kept, so the film has many times as many scenes as are needed.
    mixed = [["car", "free", "free"], ["free", "car", "free"]] * 60
    busy, steady = film(tmp_path / "busy.mp4", mixed, 0), mixed[:1] * 8
    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))
    project = Project(tmp_path / "folder")
    with rtsp_server(tmp_path) as port, running_start(project.root) as started:
        browser.open(started.link)
        browser.wait_for_text("#view", "Start with a camera")
        browser.check_layout()
        browser.click_text("Classes")
        browser.wait_for_text("#view", "There is no model yet")
        browser.click_text("Cameras")

        with RtspCamera(busy, port, "gate"):
            browser.click_text("Add a camera")
            browser.type("[name=camera]", "gate <b>")
            browser.type("[name=source]", f"rtsp://127.0.0.1:{port}/gate")
            browser.type("[name=user]", USER)
            browser.type("[name=password]", "wrong" + ENTER)
            browser.wait_for_text("dialog .error", "password")
            browser.type("[name=password]", PASSWORD + ENTER)
            wait_for(lambda: browser.each(".editor img", "node.naturalWidth") == [480])
            assert browser.text("h1") == "gate <b>"
            for region, box in zip(("left", "right"), simulated.BAYS, strict=False):
                drag(browser, box[:2], box[2:])
                browser.type("dialog input", region + ENTER)
                browser.wait_for_text(".regions", region)
            browser.reload()
            browser.wait_for_text(".regions", "right")
            assert project.camera("gate <b>").regions["left"] == pytest.approx(
                simulated.BAYS[0], abs=0.01
            )
            browser.check_layout()
            with editing(project.cameras_file) as file:  # only so that the test is quicker
                file.set_camera("gate <b>", rate=RATE)

            wait_for(lambda: len(list(project.crops.rglob("*_left.jpg"))) >= 14, timeout=180)
            browser.click_text("Name pictures")
            name_until(browser, project, car=12, free=6)
            browser.reload()
            browser.wait_for_text(".class-list", "free")
            with browser.phone():
                browser.check_layout()
            browser.click_text("Train")
            browser.click_text("See live answers")

        with RtspCamera(film(tmp_path / "steady.mp4", steady, 1000), port, "gate"):
            browser.click(".camera-tile")
            wait_for_states(browser, "car", "free")

        # It is long, since a feed that repeats itself counts as frozen, and teaches nothing.
        cones = film(tmp_path / "cones.mp4", [["cones", "free", "free"]] * 480, 2000)
        with RtspCamera(cones, port, "gate"):
            browser.wait_for_text(".banner", "Is this a new class?", timeout=180)
            browser.click_text("Take a look")
            browser.wait_for_text(".group:first-child", "unlike any so far")
            name_until(browser, project, cones=5)
            browser.click_text("Train the next model")  # the link to that view
            browser.wait_for_text("#view", "“cones” is not learned yet")
            browser.click_text("Train the next model")
            browser.wait_for_text("#view", "Roll out", timeout=180)
            browser.reload()
            browser.click_text("Roll out")
            browser.click("dialog [type=submit]")
            browser.wait_for_text("#view", "Rolled out", timeout=180)
            browser.click_text("Cameras")
            browser.click(".camera-tile")
            wait_for_states(browser, "cones", "free")
            browser.check_layout()

            browser.click_text("Model")
            browser.click_text("Go back")
            browser.click("dialog [type=submit]")
            browser.wait_for_text("#view", "Gone back", timeout=180)
            wait_for(lambda: started.states().get("left", "cones") != "cones")

        with Client(project.endpoint) as client:
            assert sum(x.label == "cones" for x in client.labels("gate <b>")) >= 5
        shown = str(started.get("overview")) + started.log + browser.driver.page_source
    assert "s3cret" in project.cameras_file.read_text() and "s3cret" not in shown
