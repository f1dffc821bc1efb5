"""The whole path, with real servers: RTSP, `watch`, the daemon and MQTT."""

import json
import re
from contextlib import ExitStack
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from harness import live
from harness.daemons import fetch, running_daemon, wait_for
from harness.pictures import picture, tile, tiny_backbone, write_video
from streamda import Client, SourceModel
from streamda.pictures.backbone.loading import Choice, open_backbone
from streamda.pictures.stills import read_picture
from streamda.pictures.watch.config import Mqtt
from streamda.pictures.watch.mqtt import Publisher
from streamda.pictures.watch.names import crop_name

TRUTH = {"left": "busy", "right": "free"}
REGIONS = "regions = {left = [0, 0, 48, 48], right = [48, 0, 96, 48]}"


def needs(*programs):
    missing = [name for name in programs if not live.find_program(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    rng = np.random.default_rng(0)
    frames = [tile([picture(label, rng) for label in TRUTH.values()], 2)[0] for _ in range(10)]
    return write_video(tmp_path_factory.mktemp("video") / "lot.mp4", frames, 20, 5)


@pytest.fixture(scope="module")
def daemon_model(backbone_path, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("daemon"), np.random.default_rng(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMDA_CACHE", str(folder))
        backbone = open_backbone(Choice(str(backbone_path)))
    labels = ["busy", "free"] * 40
    rows = backbone.embed([backbone.resize(picture(label, rng)) for label in labels])
    SourceModel.fit(rows, labels, extractor=str(backbone.extractor)).save(folder / "model.sda")
    return folder / "model.sda"


@pytest.fixture(scope="module")
def daemon(daemon_model):
    with running_daemon(daemon_model) as running:
        yield running


def results(messages, camera):
    pattern = f"streamda/{camera}/.*/state"
    return [json.loads(m.text) for m in list(messages) if re.fullmatch(pattern, m.topic)]


def last(messages, topic):
    return next((m.text for m in reversed(messages) if m.topic == topic), None)


@needs("mediamtx", "mosquitto")
def test_cameras_reach_the_broker_and_one_that_is_cut_off_returns(
    tmp_path, daemon, video, backbone_path
):
    with ExitStack() as stack:
        port = stack.enter_context(live.rtsp_server(tmp_path))
        broker = stack.enter_context(live.broker(tmp_path))
        messages = stack.enter_context(live.subscriber(broker))
        config = tmp_path / "cameras.toml"
        config.write_text(
            f'backbone = "{backbone_path}"\nresults = "results.jsonl"\nmetrics = "127.0.0.1:0"\n'
            f'mqtt.broker = "127.0.0.1:{broker}"\ncrops.folder = "crops"\n'
            + "".join(
                f'[cameras.{name}]\nsource = "rtsp://{live.USER}:${{PASSWORD}}@127.0.0.1:{port}/'
                f'{name}?password={live.PASSWORD}"\nrate = 10\n{REGIONS}\n'
                for name in ("gate", "yard", "dead")
            )
        )
        stack.enter_context(live.RtspCamera(video, port, "gate"))
        with live.RtspCamera(video, port, "yard"):
            process = stack.enter_context(live.running_watch(config, daemon.endpoint))
            wait_for(lambda: results(messages, "gate") and results(messages, "yard"))

        wait_for(lambda: last(messages, "streamda/yard/availability") == "offline")
        seen = len(results(messages, "gate")), len(results(messages, "yard"))
        wait_for(lambda: len(results(messages, "gate")) > seen[0] + 6)
        stack.enter_context(live.RtspCamera(video, port, "yard"))
        wait_for(lambda: len(results(messages, "yard")) > seen[1] + 6)

        log = (tmp_path / "watch.log").read_text()
        metrics = fetch(re.search(r'url="(.*?)"', log)[1]).read().decode()
        process.terminate()
        assert process.wait(60) == 0
        sensor = json.loads(last(messages, "homeassistant/sensor/streamda_gate/left/config"))
        wait_for(lambda: last(messages, sensor["availability"][0]["topic"]) == "offline")

    assert json.loads(last(messages, sensor["state_topic"]))["label"] == "busy"
    gate = [m.text for m in messages if m.topic == sensor["availability"][1]["topic"]]
    assert gate == ["offline", "online"]
    lines = (tmp_path / "results.jsonl").read_text()
    for result in map(json.loads, lines.splitlines()):
        assert result["label"] == TRUTH[result["region"]]
        red, _, blue = np.mean(read_picture(tmp_path / "crops" / result["ref"]), (0, 1))
        assert (red > blue) == (result["label"] == "busy")
    assert 'streamda_watch_online{camera="yard"} 1' in metrics
    assert 'camera offline camera="dead"' in log
    assert "s3cret" not in f"{log}{metrics}{lines}{messages}{daemon.log}{daemon.scrape()}"


@needs("mosquitto")
def test_a_broker_that_returns_gets_the_state_and_loses_old_sensors(tmp_path):
    port, sensor = live.free_port(), "homeassistant/sensor/streamda_gate/{}/config".format
    settings = Mqtt(f"127.0.0.1:{port}")
    with ExitStack() as stack:
        with Publisher(settings, {"gate": ["old", "door"]}) as publisher:
            publisher.set_online("gate", True)
            stack.enter_context(live.broker(tmp_path, port))
            messages = stack.enter_context(live.subscriber(port))
            wait_for(lambda: last(messages, "streamda/gate/availability") == "online")
            assert last(messages, sensor("old"))

        with Publisher(settings, {"gate": ["door"]}):
            wait_for(lambda: last(messages, sensor("old")) == "")
        assert last(messages, sensor("door"))


@pytest.fixture
def watch(streamda, tmp_path, video, daemon, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("streamda.daemon.logs.configure", lambda _: None)

    def run(settings, *flags, camera="lot", to=daemon):
        text = f'{settings}\n[cameras.{camera}]\nsource = "{video}"\nrate = 50\n{REGIONS}'
        (tmp_path / "cameras.toml").write_text(text)
        return streamda("watch", "cameras.toml", "--to", to.endpoint, *flags)

    return run


def test_a_file_plays_to_its_end_and_the_results_are_printed(watch, backbone_path):
    outcome = watch(f'backbone = "{backbone_path}"')

    printed = [json.loads(line) for line in outcome.out.splitlines()]
    assert not outcome.status
    assert {(result["region"], result["label"]) for result in printed} == set(TRUTH.items())


def test_a_full_store_keeps_the_crops_that_wait_for_a_label(
    watch, daemon, backbone, backbone_path, tmp_path, rng
):
    """The store has room for 244 crops, and finds 300 of the day before."""
    times = (datetime(2020, 1, 1) + timedelta(seconds=second) for second in range(300))
    old = [crop_name("bay", "left", time) for time in times]
    (tmp_path / "crops" / old[0]).parent.mkdir(parents=True)
    for ref in old:
        (tmp_path / "crops" / ref).write_bytes(b"crop")
    with Client(daemon.endpoint, 60) as client:
        rows = backbone.embed([backbone.resize(picture("busy", rng)) for _ in range(10)])
        client.predict("bay", rows, refs=old[:10])
        wait_for(lambda: old[9] in client.refs("bay"))

        outcome = watch(
            f'backbone = "{backbone_path}"\ncrops = {{folder = "crops", megabytes = 1}}',
            camera="bay",
        )

        wait_for(lambda: json.loads(outcome.out.splitlines()[0])["ref"] in client.refs("bay"))
    assert [(tmp_path / "crops" / ref).exists() for ref in old[:11]] == [True] * 10 + [False]


def test_another_backbone_than_the_daemons_is_refused(watch, tmp_path):
    outcome = watch(f'backbone = "{tiny_backbone(tmp_path / "other.onnx", 1)}"')

    assert outcome.status == 1
    assert "not the backbone that the source model was fitted with" in outcome.err


def test_a_camera_of_another_source_model_is_refused_and_stops_no_other(
    watch, model, model_path, daemon_model, backbone_path, video
):
    settings = f'backbone = "{backbone_path}"\n[cameras.other]\nsource = "{video}"'
    with running_daemon(model_path, daemon_model) as both:
        with Client(both.endpoint, 60, source="source") as client:
            client.predict("other", np.zeros(model.width))
        assert "serves source, model; name one with --source" in watch(settings, to=both).err
        outcome = watch(settings, "--source", "model", to=both)
        assert not watch(f'backbone = "{backbone_path}"', to=both).status  # it knows `lot` now

    printed = [json.loads(line) for line in outcome.out.splitlines()]
    assert {(r["camera"], r["label"]) for r in printed} == {("lot", "busy"), ("lot", "free")}
    assert "ended without answers for other" in outcome.err


def test_crops_can_be_collected_before_there_is_a_model(watch, tmp_path):
    assert not watch('crops.folder = "crops"', "--collect").status

    assert {path.stem.split("_")[1] for path in tmp_path.rglob("*.jpg")} == set(TRUTH)


def test_regions_are_drawn_on_a_frame(watch, tmp_path):
    outcome = watch("", "--draw", "drawn")

    assert "96 x 48" in outcome.out
    assert (tmp_path / "drawn/lot.regions.jpg").stat().st_mode & 0o777 == 0o600
    red, green, blue = Image.open(tmp_path / "drawn/lot.regions.jpg").getpixel((48, 40))
    assert min(red, green) > 200 > blue
