"""The whole path, with real servers: RTSP, `watch`, the daemon and MQTT."""

import json
import re
import shlex
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from getpass import getuser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import live
from harness.daemons import fetch, running_daemon, wait_for
from harness.pictures import picture, tile, tiny_backbone, write_video
from streamda import Client
from streamda.cameras.mqtt import Publisher
from streamda.pictures.cameras_file import Mqtt
from streamda.pictures.names import crop_name
from streamda.pictures.refs import PictureFolder
from streamda.pictures.stills import read_picture
from tests.cameras.brokers import last, needs, retained

TRUTH = {"left": "busy", "right": "free"}
REGIONS = "regions = {left = [0, 0, 48, 48], right = [48, 0, 96, 48]}"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    rng = np.random.default_rng(0)
    frames = [tile([picture(label, rng) for label in TRUTH.values()], 2)[0] for _ in range(10)]
    return write_video(tmp_path_factory.mktemp("video") / "lot.mp4", frames, 20, 5)


def results(messages, camera):
    pattern = f"streamda/{camera}/.*/raw"
    return [json.loads(m.text) for m in list(messages) if re.fullmatch(pattern, m.topic)]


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
            f'mqtt.broker = "127.0.0.1:{broker}"\nmqtt.raw = true\ncrops.folder = "crops"\n'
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
    assert gate == ["offline", "online", "offline"]  # the last as `watch` stops
    lines = (tmp_path / "results.jsonl").read_text()
    for result in map(json.loads, lines.splitlines()):
        assert result["label"] == TRUTH[result["region"]]
        red, _, blue = np.mean(read_picture(tmp_path / "crops" / result["ref"]), (0, 1))
        assert (red > blue) == (result["label"] == "busy")
    assert 'streamda_watch_online{camera="yard"} 1' in metrics
    assert 'camera offline camera="dead"' in log
    assert "s3cret" not in f"{log}{metrics}{lines}{messages}{daemon.log}{daemon.scrape()}"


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
    refs = [*old[:5], *(ref.replace("bay", "earlier-name") for ref in old[5:10])]
    (tmp_path / "crops" / old[0]).parent.mkdir(parents=True)
    for ref in old:
        (tmp_path / "crops" / ref).write_bytes(b"crop")
    with Client(daemon.endpoint, 60) as client:
        rows = backbone.embed([backbone.resize(picture("busy", rng)) for _ in range(10)])
        client.predict("bay", rows, refs=refs)
        wait_for(lambda: refs[9] in client.refs("bay"))

        outcome = watch(
            f'backbone = "{backbone_path}"\ncrops = {{folder = "crops", megabytes = 1}}',
            camera="bay",
        )

        wait_for(lambda: json.loads(outcome.out.splitlines()[0])["ref"] in client.refs("bay"))
    assert [(tmp_path / "crops" / ref).exists() for ref in old[:11]] == [True] * 10 + [False]


@pytest.fixture
def two_cameras(watch, tmp_path, video, backbone_path):
    """`watch` has run the cameras `retired` and `staying`. Yields the port of its broker."""
    with live.broker(tmp_path) as port:
        outputs = (
            f'results = "results.jsonl"\ncrops.folder = "crops"\nmqtt.broker = "127.0.0.1:{port}"'
        )
        other = f'[cameras.staying]\nsource = "{video}"\nrate = 50'
        assert not watch(
            f'backbone = "{backbone_path}"\n{outputs}\n{other}', camera="retired"
        ).status
        (tmp_path / "cameras.toml").write_text(outputs)
        yield port


def run_named_command(streamda, outcome):
    (command,) = re.findall(r"^  streamda (watch .*)$", outcome.out, re.MULTILINE)
    return streamda(*shlex.split(command))


@needs("mosquitto")
def test_forget_names_a_command_that_deletes_all_that_watch_wrote_of_that_camera_alone(
    streamda, two_cameras, daemon, tmp_path
):
    def written():
        crops = {str(path) for path in Path("crops").rglob("*")}
        return crops | retained(two_cameras) | {*Path("results.jsonl").read_text().splitlines()}

    before = written()
    assert {"homeassistant/sensor/streamda_retired/left/config", "crops/retired"} < before
    assert "streamda/retired/right/state" in before

    forgotten = streamda("stream", "forget", "retired", "--to", daemon.endpoint, "--timeout", 60)
    assert run_named_command(streamda, forgotten).status == 0
    assert written() == {each for each in before if "retired" not in each}


@needs("mosquitto")
def test_a_renamed_cameras_crops_are_found_by_their_old_refs_and_forgotten_under_its_new_name(
    streamda, two_cameras, daemon
):
    def results_of(camera):
        lines = map(json.loads, Path("results.jsonl").read_text().splitlines())
        return [line["ref"] for line in lines if line["camera"] == camera]

    refs, pictures = results_of("retired"), PictureFolder(Path("crops"))
    shown = [pictures.jpeg("retired", ref, large=False) for ref in refs]
    (later := Path("crops", crop_name("north gate", "left", datetime.now(UTC)))).parent.mkdir(
        parents=True
    )
    later.write_bytes(b"the camera already runs under its new name")

    to = "--to", daemon.endpoint, "--timeout", 60
    assert "two names" in streamda("stream", "rename", "retired", *to).err
    with Client(daemon.endpoint, 60) as client:
        client.label("retired", {refs[0]: "busy"})
        renamed = streamda("stream", "rename", "retired", "north gate", *to)
        assert client.labelled("north gate").refs == refs[:1]
        assert "retired" not in client.status()["streams"]
    assert run_named_command(streamda, renamed).status == 0
    assert (results_of("retired"), results_of("north gate")) == ([], refs)
    assert all(shown) and shown == [pictures.jpeg("north gate", ref, large=False) for ref in refs]
    assert later.exists() and not any("retired" in topic for topic in retained(two_cameras))

    assert streamda("watch", "cameras.toml", "--forget", "north gate").status == 0
    assert [path.name for path in Path("crops").iterdir()] == ["staying"]


@needs("mosquitto")
def test_a_broker_that_is_away_or_refuses_the_login_is_an_error_without_the_password(
    streamda, tmp_path
):
    port = live.free_port()
    Path("cameras.toml").write_text(f'mqtt.broker = "mqtt://me:s3cret@127.0.0.1:{port}"')
    outcomes = [streamda("watch", "cameras.toml", "--forget", "gate")]
    with live.broker(tmp_path, port, "allow_anonymous false\n"):
        outcomes.append(streamda("watch", "cameras.toml", "--forget", "gate"))
    for status, _, error in outcomes:
        assert status == 1 and "topics may be left" in error and "refused" in error
        assert "s3cret" not in error


@needs("mosquitto")
def test_a_broker_that_silently_keeps_a_topic_is_an_error(streamda, tmp_path):
    Path("acl").write_text("topic #\nuser me\ntopic streamda/#\ntopic read homeassistant/#\n")
    with live.broker(tmp_path, settings=f"user {getuser()}\nacl_file acl\n") as port:
        with closing(Publisher(Mqtt(f"127.0.0.1:{port}"), {"gate": ["door"]})):
            wait_for(lambda: len(retained(port)) == 2)
        Path("cameras.toml").write_text(f'mqtt.broker = "me@127.0.0.1:{port}"')
        status, _, error = streamda("watch", "cameras.toml", "--forget", "gate")
    assert status == 1 and "delete homeassistant/sensor/streamda_gate/door/config" in error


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
    assert not any(path.stat().st_mode & 0o007 for path in tmp_path.rglob("*.jpg"))


def test_collecting_deletes_no_crop_since_any_may_have_a_label(watch, tmp_path):
    assert not watch('crops.folder = "crops"', "--collect").status
    earlier = set(tmp_path.rglob("*.jpg"))
    min(earlier).write_bytes(bytes(1_000_000))

    assert not watch('crops = {folder = "crops", megabytes = 1}', "--collect").status

    assert len(earlier) > 1 and set(tmp_path.rglob("*.jpg")) == earlier


def test_regions_are_drawn_on_a_frame(watch, tmp_path):
    outcome = watch("", "--draw", "drawn")

    assert "96 x 48" in outcome.out
    assert (tmp_path / "drawn/lot.regions.jpg").stat().st_mode & 0o777 == 0o600
    red, green, blue = Image.open(tmp_path / "drawn/lot.regions.jpg").getpixel((48, 40))
    assert min(red, green) > 200 > blue
