"""`streamda start` as a process: its parts die, it dies, and the work goes on."""

import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from harness.daemons import wait_for
from harness.projects import running_start, store_crops
from streamda.project.cameras import missing_libraries
from streamda.project.children import Part
from streamda.project.folder import Project
from streamda.project.supervisor import claiming


def test_a_part_that_fails_says_why_and_is_started_again(tmp_path):
    (tmp_path / "input.json").write_text("{")
    command = ["json.tool", "input.json", "output.json"]
    with closing(Part("daemon", command, tmp_path, lambda: "same")) as part:
        assert "Expecting property name" in wait_for(lambda: part.trouble)
        (tmp_path / "input.json").write_text("[]")
        wait_for((tmp_path / "output.json").exists)


def test_an_empty_folder_gets_a_page_and_a_second_start_is_refused(tmp_path):
    with running_start(tmp_path / "new") as started:
        overview = started.get("overview")
        assert overview["cameras"] == [] and overview["missing"] == missing_libraries()
        command = [sys.executable, "-m", "streamda", "start", tmp_path / "new", "--no-browser"]
        second = subprocess.run(command, capture_output=True, text=True, timeout=180)
        assert second.returncode == 1 and "already started" in second.stderr
        assert started.link in second.stderr


def test_the_page_keeps_its_port_unless_another_program_has_taken_it(tmp_path, monkeypatch):
    def port():
        with claiming(project, None) as (claimed, _):
            return claimed

    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))
    project = Project(tmp_path / "folder")
    first = port()
    assert port() == first
    with socket.create_server(("127.0.0.1", first)):
        assert port() != first


@pytest.mark.skipif(bool(missing_libraries()), reason="needs the watch extra")
def test_a_missing_source_stops_no_other_camera_and_a_dead_watch_is_not_online(tmp_path):
    def reports():
        return [each["report"] for each in started.get("overview")["cameras"]]

    def online():
        return [bool(each and not each["problem"]) for each in reports()]

    file = tmp_path / "folder" / "cameras.toml"
    file.parent.mkdir()
    file.write_text("cameras.lot.source = 'simulated'\ncameras.usb.source = 'unplugged'\n")
    with running_start(file.parent) as started:
        wait_for(lambda: online() == [True, False], timeout=180)
        assert "no file or folder" in reports()[1]["cause"]
        (file.parent / "unplugged").symlink_to("simulated")
        wait_for(lambda: online() == [True, True], timeout=180)
        file.write_text(f"mqtt.broker = 'http://'\n{file.read_text()}")
        wait_for(lambda: started.get("overview")["troubles"], timeout=180)
        wait_for(lambda: reports() == [None, None])


@pytest.mark.skipif(bool(missing_libraries()), reason="needs the watch extra")
def test_no_kill_loses_a_region_or_a_name_or_leaves_an_orphan(tmp_path, monkeypatch):
    def counts():
        return dict(started.get("named")["classes"])

    def answers_anew():
        """The states' file is written only by a `watch` that a daemon answers."""
        (project.live / "lot.json").unlink(missing_ok=True)
        wait_for(lambda: set(started.states().values()) & {"car", "free"}, timeout=180)

    monkeypatch.setenv("STREAMDA_CACHE", str(tmp_path / "cache"))
    project = Project(tmp_path / "folder")
    truth = store_crops(project, "lot", ["car", "free"] * 10 + ["cones"], region="bay 1")
    with running_start(project.root) as started:
        started.post("add", camera="lot", source="simulated")
        started.post("set_region", camera="lot", region="third", box=[0.66, 0.2, 0.94, 0.92])
        for name in ("car", "free"):
            started.post("name", name=name, refs=[ref for ref in truth if truth[ref] == name])
        started.part("watching")
        started.post("train", network=False)
        started.part("streamda.jobs").kill()
        wait_for(lambda: started.get("training")["job"]["status"] == "failed")
        started.post("train", network=False)
        wait_for(lambda: started.get("training")["job"]["status"] == "done", timeout=180)
        answers_anew()
        started.post("name", name="cones", refs=list(truth)[-1:])
        for word in ("serve", "watching"):
            (killed := started.part(word)).kill()
            wait_for(lambda: started.part(word) != killed)  # noqa: B023
        answers_anew()
        assert started.log.count("part died") == 2
        link, _ = started.link, started.family()
        started.process.kill()
        wait_for(lambda: not started.family(), timeout=180)

    with running_start(project.root) as started:
        assert started.link == link
        answers_anew()
        assert counts() == {"car": 10, "free": 10, "cones": 1}
        assert list(project.camera("lot").regions) == ["bay 1", "bay 2", "third"]
        assert started.family()
        started.process.send_signal(signal.SIGINT)
        assert started.process.wait(180) == 0 and not started.family()
        assert "Traceback" not in started.log
