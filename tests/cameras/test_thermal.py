"""A thermal camera, from the crops that are collected to the pictures of a review."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from io import BytesIO

import numpy as np
from flask import Flask
from PIL import Image

from harness import live
from harness.daemons import running_daemon, wait_for
from streamda import Client
from streamda.cameras.crops import CropStore, stored_crops
from streamda.pictures.cameras_file import Crops
from streamda.pictures.names import crop_name
from streamda.pictures.refs import PictureFolder
from streamda.pictures.stills import read_picture
from streamda.web.fleet import Fleet


def frame(counts, rng):
    return Image.fromarray(np.int32(rng.normal(counts, 8, (48, 48))))


def grey(jpeg):
    return np.mean(Image.open(BytesIO(jpeg)))


def test_collected_crops_keep_their_values_and_differ_by_their_warmth(tmp_path, rng):
    times = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=n) for n in range(4))
    refs = [crop_name("shed", "door", time, raw=True) for time in times]
    crops = [frame(counts, rng) for counts in (7900, 8300, 7900, 8100)]

    with closing(CropStore(Crops(str(tmp_path), 1), ["shed"], None)) as store:
        store.add("shed", refs, crops, sent=False)

    kept = sorted(stored_crops(tmp_path / "shed"))
    assert kept == [tmp_path / refs[n] for n in (0, 1, 3)]
    assert np.array_equal(read_picture(kept[1]), crops[1])
    hot, warm = (grey(PictureFolder(tmp_path).jpeg("shed", refs[n], large=False)) for n in (1, 3))
    assert hot > warm + 80


def test_watch_answers_and_a_review_shows_a_frame_in_the_models_range(
    tmp_path, streamda, backbone_path, rng
):
    for number, (label, counts) in enumerate([("cold", 7900), ("warm", 8100)] * 6):
        (tmp_path / "source" / label).mkdir(parents=True, exist_ok=True)
        frame(counts, rng).save(tmp_path / f"source/{label}/{number}.tif")
    model, config = tmp_path / "model.sda", tmp_path / "cameras.toml"
    streamda(
        "fit", tmp_path / "source", "--backbone", backbone_path, "--range", "7000,8250", "-o", model
    )
    (tmp_path / "shed").mkdir()
    frame(8100, rng).save(tmp_path / "shed/now.tif")
    config.write_text(
        'results = "results.jsonl"\ncrops.folder = "crops"\ncameras.shed.source = "shed"'
    )

    with (
        running_daemon(model) as daemon,
        live.running_watch(config, daemon.endpoint),
        Client(daemon.endpoint) as client,
    ):
        wait_for(lambda: [x for x in tmp_path.glob("crops/shed/*/*/*.tif") if x.stat().st_size])
        (app := Flask("page")).register_blueprint(
            Fleet(client, PictureFolder(tmp_path / "crops")).routes()
        )
        client.sync()
        shown = app.test_client().get(
            "/picture", query_string={"stream": "shed", "ref": client.refs("shed")[0]}
        )

    assert '"label":"warm"' in (tmp_path / "results.jsonl").read_text().replace(" ", "")
    assert abs(grey(shown.data) - 255 * 1100 / 1250) < 2
