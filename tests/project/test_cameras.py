"""Adding cameras and editing regions, in a file that a person may also edit."""

import pytest

pytest.importorskip("av", reason="needs the watch extra")

from harness.cameras import jpeg, web_camera
from streamda.project import simulated
from streamda.project.cameras import Cameras
from streamda.project.folder import Project, read_toml

BY_HAND = """\
# The yard
[cameras.yard]
source = "rtsp://me:hunter2@yard.example/user=me&password=hunter2"  # by the door
size = [200, 100]
regions.left = [0, 0, 100, 50]  # the van's
states.left.threshold = 0.9
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))
    project = Project(tmp_path / "folder")
    project.cameras_file.write_text(BY_HAND)
    return project


def test_edits_keep_comments_and_a_renamed_region_keeps_its_settings(project, streamda):
    def run(command, *arguments):
        return streamda("project", command, project.root, *arguments)

    assert not run("add-camera", "drawn", "simulated").status
    assert "already" in run("add-camera", "drawn", "simulated").err
    assert not run("set-region", "yard", "right", 0.5, 0, 1, 1).status
    assert "already" in run("set-region", "yard", "right", 0, 0, 1, 1, "--was", "left").err
    assert "left, top" in run("set-region", "yard", "bad", 0.5, 0, 0.2, 1).err
    assert "outside the frame" in run("set-region", "yard", "bad", 0, 0, 500, 50).err
    assert "no region 'lft'" in run("set-region", "yard", "x", 0, 0, 1, 1, "--was", "lft").err
    assert not run("remove-region", "drawn", "bay 1").status
    assert all(line in project.cameras_file.read_text() for line in BY_HAND.splitlines())
    assert not run("set-region", "yard", "van", 0, 0, 100, 50, "--was", "left").status
    assert read_toml(project.cameras_file)["cameras"]["yard"]["states"] == {
        "van": {"threshold": 0.9}
    }
    shown = run("show").out
    assert "bay 2" in shown and "bay 1" not in shown and "hunter2" not in shown
    assert not run("remove-camera", "drawn").status
    assert list(project.cameras()) == ["yard"]


def test_the_page_gets_boxes_as_shares_and_no_password(project):
    (described,) = Cameras(project).describe("yard", is_watched=True)
    assert described["regions"] == [{"name": "left", "box": (0, 0, 0.5, 0.5)}]
    assert described["source"] == "rtsp://yard.example" and "hunter2" not in str(described)


@pytest.mark.parametrize("source", ["rtsp://me:hun/ter2@host/x", "me:hunter2@host", "rtsp://[hun"])
def test_a_mistyped_address_shows_none_of_its_password(project, source):
    project.cameras_file.write_text(f"cameras.a.source = '{source}'")
    assert Cameras(project).describe("a", is_watched=True)[0]["source"] == "…"


def test_a_new_source_of_another_shape_keeps_each_region_as_a_share(project):
    project.cameras_file.write_text(BY_HAND.replace("[200, 100]", "[200, 200]"))
    Cameras(project).add("yard", "simulated", replace=True)
    yard = project.camera("yard")
    assert yard.size == simulated.SIZE and yard.regions == {"left": (0, 0, 0.5, 0.25)}
    assert "# the van's" in project.cameras_file.read_text()


@pytest.mark.parametrize("source", ["${SECRET}", "~nobody-at-all/${SECRET}"])
def test_an_error_does_not_quote_a_variable(project, monkeypatch, source):
    monkeypatch.setenv("SECRET", "hunter2")
    with pytest.raises(ValueError, match=r"no file or folder .*\$\{SECRET}$"):
        Cameras(project).add("new", source)


def test_a_camera_is_added_only_once_it_gives_a_picture(project):
    def answer(request):
        if request.has_login("me", "p@ss/w#rd?", "Basic"):
            request.reply(jpeg(simulated.draw(["car"] * 3, [0, 1, 2])))

    with web_camera(answer) as address:
        with pytest.raises(ValueError, match=r"gave no picture.*password"):
            Cameras(project).add("web", address, "me", "wrong")
        assert project.cameras_file.read_text() == BY_HAND
        Cameras(project).add("web", address, "me", "p@ss/w#rd?")
    assert project.camera("web").size == simulated.SIZE
