"""The page's views of a project, by keyboard, by touch and on a phone. No camera runs."""

import pytest

pytest.importorskip("av", reason="needs the watch extra")

from harness.browser import running_server
from harness.daemons import wait_for
from harness.projects import store_crops
from streamda.cameras.registration import Motion
from streamda.cameras.views import AFTER, BEFORE, View
from streamda.project import simulated
from streamda.project.cameras import Cameras
from streamda.project.folder import Project
from streamda.project.live import Live, LiveFiles
from streamda.web.project import ProjectViews
from streamda.wire.cameras import CameraReport, Move

ENTER, TAB, SHIFT, DELETE, RIGHT, DOWN = "\ue007", "\ue004", "\ue008", "\ue017", "\ue014", "\ue015"


@pytest.fixture
def project(tmp_path, monkeypatch, browser):
    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))
    project = Project(tmp_path / "folder")
    Cameras(project).add("lot", simulated.SOURCE)
    with running_server(ProjectViews(project)) as link:
        browser.open(f"{link}#view=live&camera=lot")
        browser.wait_for_text(".regions", "bay 2")
        yield project
        browser.check_layout()
        browser.open("about:blank")


def wait_for_box(project, region, box):
    wait_for(lambda: project.camera("lot").regions.get(region) == pytest.approx(box, abs=0.004))


def test_a_region_is_added_moved_resized_renamed_and_removed_by_keyboard(project, browser):
    browser.driver.execute_script("document.querySelector('.regions ~ button').focus()")
    browser.press(ENTER, "door", ENTER)
    wait_for(lambda: browser.each(".region:focus .tag") == ["door"])
    browser.press(4 * RIGHT, SHIFT + 2 * DOWN)
    wait_for_box(project, "door", (0.42, 0.4, 0.62, 0.61))
    browser.press(ENTER, "<i>gate</i>", ENTER)
    wait_for(lambda: browser.each(".region:focus .tag") == ["<i>gate</i>"])
    browser.press(DELETE, TAB, ENTER)
    wait_for(lambda: list(project.camera("lot").regions) == ["bay 1", "bay 2"])


def test_a_finger_draws_moves_and_resizes_a_region_on_a_phone(project, browser):
    def swipe(*places):
        [box] = browser.each(".editor", "node.getBoundingClientRect().toJSON()")
        points = [
            [{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}]
            for x, y in places
        ]
        for kind, touches in zip(("Start", "Move", "End"), [*points, []], strict=True):
            event = {"type": f"touch{kind}", "touchPoints": touches}
            browser.driver.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    with browser.phone():
        swipe((0.95, 0.6), (0.75, 0.1))
        browser.type("dialog input", "door" + ENTER)
        wait_for_box(project, "door", (0.75, 0.1, 0.95, 0.6))
        wait_for(lambda: browser.each(".region:focus .tag") == ["door"])
        swipe((0.8, 0.3), (0.99, 0.5))  # The frame's edge stops it.
        wait_for_box(project, "door", (0.8, 0.3, 1, 0.8))
        swipe((0.34, 0.92), (0.24, 0.62))
        wait_for_box(project, "bay 1", (0.06, 0.2, 0.24, 0.62))
        browser.check_layout()


def test_a_moved_camera_shows_before_and_after_and_a_button_moves_its_regions(project, browser):
    (folder := project.crops / "lot").mkdir(parents=True)
    move = Move(0.05, 0, 0.05, 1, before=str(folder / BEFORE), after=str(folder / AFTER))
    regions = project.camera("lot").regions
    View(b"", regions, regions, simulated.SIZE, motion=Motion(shift=0.05 + 0j), move=move).save(
        folder
    )
    for name in (BEFORE, AFTER):
        simulated.draw(["car"] * 3, [0, 1, 2]).save(folder / name)
    LiveFiles(project.live, "lot").write(Live(CameraReport(moved=move)))
    wait_for(lambda: browser.each(".before-after img", "node.naturalWidth") == [960, 960])
    browser.click_text("Move the regions")
    wait_for_box(project, "bay 1", (0.11, 0.2, 0.39, 0.92))


def test_an_offline_camera_and_a_broken_file_say_why(project, browser):
    LiveFiles(project.live, "lot").write(Live(CameraReport("offline", "it refused the login", 1)))
    browser.wait_for_text(".banner", "It refused the login")
    project.cameras_file.write_text("[cameras")
    browser.reload()
    browser.wait_for_text(".failed", "not valid TOML")


def test_a_stray_is_left_out_and_a_name_is_undone_by_keyboard(project, browser):
    def named():
        return sorted(file.name for file in project.labelled.glob("lot/car/*"))

    browser.click_text("Pictures")
    browser.wait_for_text("#view", "No picture waits")
    store_crops(project, "lot", ["free"] * 24, region="bay 1")
    images = ".group:first-child img"
    wait_for(lambda: (loaded := browser.each(images, "node.naturalWidth")) and all(loaded))
    shown = browser.each(images, "new URL(node.src).searchParams.get('ref').split('/').at(-1)")
    browser.driver.execute_script("document.querySelector('.picture').focus()")
    browser.press(RIGHT, " ", SHIFT + TAB, TAB, ENTER)
    browser.find(".picker input")
    browser.press("car", ENTER)
    browser.wait_for_text(".class-list", "car")
    assert named() == sorted(shown[:1] + shown[2:])
    browser.click_text("Undo")
    wait_for(lambda: not named())
