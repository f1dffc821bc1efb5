"""`watch` on a camera whose picture the test changes, with a real daemon and a real broker."""

import json
import re
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from harness import live
from harness.daemons import fetch, running_daemon, wait_for
from harness.films import bumped, noisy
from harness.pictures import picture, tile
from streamda import Client, SourceModel
from streamda.pictures.backbone.loading import backbone_for
from tests.cameras.brokers import last, needs

RULES = Path(__file__).parents[2] / "deploy/prometheus/rules.yml"
moment = datetime.fromisoformat
BOXES = "regions.left = [48, 48, 96, 96]  # by the wall\nregions.right = [0.5, 0.25, 0.75, 0.5]"


def scene(left, right, seed=0):
    """Two bays in a yard of 192 x 192 pixels."""
    rng = np.random.default_rng(seed)
    yard = Image.fromarray(np.random.default_rng(9).integers(0, 255, (32, 32, 3), np.uint8))
    yard = yard.resize((192, 192))
    yard.paste(tile([picture(left, rng), picture(right, rng)], 2)[0], (48, 48))
    return yard


@contextmanager
def watching(endpoint, backbone_path, frames, settings="", camera=""):
    """Yields a function that reads the results. The camera shows `frames`, which may change."""
    Path("cameras.toml").write_text(
        f'backbone = "{backbone_path}"\nresults = "results.jsonl"\nmetrics = "127.0.0.1:0"\n'
        f'{settings}\n[cameras.lot]\nsource = "live"\nrate = 10\n{camera}\n{BOXES}\n'
    )

    def results():
        lines = Path("results.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    Path("results.jsonl").write_text("")
    with (
        live.filling_folders({Path("live"): frames}),
        live.running_watch(Path("cameras.toml"), endpoint),
    ):
        yield results


def metric(name):
    url = re.search(r'url="(.*?)"', Path("watch.log").read_text())[1]
    return float(
        re.search(rf'streamda_watch_{name}{{camera="lot"}} (.*)', fetch(url).read().decode())[1]
    )


def more_frames(results, count):
    enough = len(results()) + 2 * count
    wait_for(lambda: len(results()) >= enough)


@needs("mosquitto")
def test_flickering_answers_give_one_message_for_each_true_change(
    streamda, tmp_path, daemon_model, backbone_path
):
    frames = [scene("busy", "free")]
    with ExitStack() as stack:
        daemon = stack.enter_context(running_daemon(daemon_model))
        port = stack.enter_context(live.broker(tmp_path))
        messages = stack.enter_context(live.subscriber(port))
        settings, hold = f'mqtt.broker = "127.0.0.1:{port}"', "states.left.hold = 600"
        results = stack.enter_context(
            watching(daemon.endpoint, backbone_path, frames, settings, hold)
        )
        more_frames(results, 1)
        frames.append(scene("free", "free"))
        wait_for(
            lambda: np.count_nonzero(np.diff([x["label"] == "busy" for x in results()[::2]])) > 4
        )
        frames[:] = [scene("busy", "busy")] * 2
        wait_for(lambda: "busy" in last(messages, "streamda/lot/right/state"))
        more_frames(results, 3)

    sent = [m for m in messages if m.topic.endswith(("/state", "/raw"))]
    shown = [(x["region"], x["label"]) for x in (json.loads(m.text) for m in sent)]
    assert shown == [("left", "busy"), ("right", "free"), ("right", "busy")]
    first_busy = next(x for x in results() if (x["region"], x["label"]) == ("right", "busy"))
    assert first_busy["state"] == "free"

    sensor = json.loads(last(messages, "homeassistant/sensor/streamda_lot/right/config"))
    state = {"value_json": json.loads(last(messages, sensor["state_topic"]))}
    assert jinja2.Template(sensor["value_template"]).render(state) == "busy"
    attributes = json.loads(jinja2.Template(sensor["json_attributes_template"]).render(state))
    assert abs(moment(attributes["since"]) - moment(first_busy["time"])) < timedelta(seconds=0.1)


def test_a_still_scene_skips_the_backbone_follows_a_new_model_and_misses_a_lost_daemon(
    streamda, daemon_model, backbone_path, rng
):
    extractor = SourceModel.load(daemon_model).extractor
    backbone = backbone_for(extractor, str(backbone_path), None)
    rows = backbone.embed([backbone.resize(picture(x, rng)) for x in ["busy", "free"] * 40])
    SourceModel.fit(rows, ["free", "busy"] * 40, extractor=extractor).save("swapped.sda")
    # Noise now and then passes for a change. Between any two of these frames it does not.
    frames = [noisy(scene("busy", "free"), np.random.default_rng(n), 4) for n in range(10)]
    settings, camera = 'crops.folder = "crops"', "state = {max_age = 3600, hold = 0}"

    with ExitStack() as stack:
        served = stack.enter_context(ExitStack())
        daemon = served.enter_context(running_daemon(daemon_model))
        results = stack.enter_context(
            watching(daemon.endpoint, backbone_path, frames, settings, camera)
        )
        more_frames(results, 15)
        assert [x["label"] for x in results()[-2:]] == ["busy", "free"]

        assert not streamda(
            "rollout", "swapped.sda", "--force", "--to", daemon.endpoint, "--timeout", 60
        ).status
        wait_for(lambda: [x["state"] for x in results()[-2:]] == ["free", "busy"])
        assert metric("backbone_runs_total") == 2 == len(list(Path("crops").rglob("*.jpg")))
        with Client(daemon.endpoint, 60) as client:
            record = client.status()["streams"]["lot"]
        assert (record["rows_answered"], record["camera"]["provider"]) == (2, "CPU")

        served.close()
        wait_for(lambda: metric("online") == 0)
        in_rules = set(re.findall(r"streamda_watch_(\w+)", RULES.read_text()))
        assert {name: metric(name) for name in in_rules} == {"online": 0, "camera_offline": 0}
    log = Path("watch.log").read_text()
    assert 'camera unanswered camera="lot" cause="the daemon is away' in log
    assert "camera offline" not in log


def test_a_bumped_camera_is_reported_and_one_command_moves_its_regions(
    streamda, daemon, backbone_path
):
    def camera():
        return client.status()["streams"]["lot"]["camera"]

    frames = [scene("busy", "free")]
    with (
        Client(daemon.endpoint, 60) as client,
        watching(daemon.endpoint, backbone_path, frames, 'crops.folder = "crops"') as results,
    ):
        more_frames(results, 1)
        assert "has not reported" in streamda("watch", "cameras.toml", "--realign", "lot").err
        frames[0] = bumped(frames[0], -0.25, 0.0625)
        moved = wait_for(lambda: (camera() or {}).get("moved"))
        assert np.allclose([moved["right"], moved["down"]], [-0.25, 0.0625], atol=0.003)
        assert metric("moved_ratio") > 0.25
        before, after = (np.float32(Image.open(moved[x])) for x in ("before", "after"))
        assert np.abs(before[120:170, 100:] - after[132:182, 52:144]).mean() < 12
        assert results()[-2]["label"] == "free"  # The left region now shows the right bay.

        assert "25.0% left" in streamda("watch", "cameras.toml", "--realign", "lot").out
        wait_for(lambda: not camera()["moved"])
        wait_for(lambda: [x["state"] for x in results()[-2:]] == ["busy", "free"])
    assert re.search(
        r"left = \[0, (59|60), 48, 108\]  # by the wall", Path("cameras.toml").read_text()
    )
