"""Thermal frames, which use a small part of what their pixels can hold."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from streamda import SourceModel
from streamda.pictures import raw
from streamda.pictures.backbone.loading import backbone_for

UNITS = {
    "counts": lambda heat: np.uint16(7900 + 8 * heat),
    "kelvin": lambda heat: np.float32(293 + heat),
    "frost": lambda heat: np.float32(heat - 15),
}


@pytest.fixture
def fit(streamda, backbone_path, rng):
    """The classes differ only in their temperature, which scaling each frame would remove."""

    def fit(unit, *options):
        for number, label in enumerate(["cold", "warm"] * 6):
            frame = UNITS[unit](rng.normal(10 * (label == "warm"), 1, (16, 16)))
            frame[3, 4], frame[9, 9] = 1, 16_000  # dead pixels
            Path("shed", label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(frame).save(f"shed/{label}/{number}.tiff")
        return streamda("fit", "shed", "--backbone", backbone_path, *options, "-o", "model.sda")

    return fit


@pytest.mark.parametrize("unit", UNITS)
def test_warm_stays_brighter_than_cold_in_frames_that_come_later(fit, streamda, rng, unit):
    assert "100.0%" in fit(unit).out
    Path("later").mkdir()
    for heat in range(11):
        Image.fromarray(UNITS[unit](rng.normal(heat, 0.2, (16, 16)))).save(f"later/{heat}.tiff")

    assert not streamda("embed", "later", "--model", "model.sda", "-o", "later.npz").status

    rows = np.load("later.npz")["features"]
    assert (np.diff(rows.mean(1)) > 0.05).all()
    assert SourceModel.load("model.sda").predict(rows[[0, -1]]).tolist() == ["cold", "warm"]


def test_a_video_of_counts_gives_the_rows_of_its_frames(streamda, backbone_path, rng):
    Path("stills").mkdir()
    with av.open("shed.mkv", "w") as container:
        stream = container.add_stream("ffv1", 10, width=16, height=16, pix_fmt="gray16le")
        for heat in range(5):
            counts = UNITS["counts"](rng.normal(heat, 1, (16, 16)))
            Image.fromarray(counts).save(f"stills/{heat}.png")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(counts, "gray16le")))
        container.mux(stream.encode())

    for name in "stills", "shed.mkv":
        assert not streamda("embed", name, "--backbone", backbone_path, "-o", f"{name}.npz").status

    stills, video = (np.load(f"{name}.npz")["features"] for name in ("stills", "shed.mkv"))
    assert np.array_equal(stills, video) and (np.diff(video.mean(1)) > 0.05).all()


def test_a_given_range_is_recorded_and_a_frame_outside_it_is_named_once(fit, caplog):
    assert "a range is the values" in fit("frost", "--range", "5,-5").err
    fit("frost", "--range", "-20,0")
    backbone = backbone_for(SourceModel.load("model.sda").extractor)

    greys = [backbone.resize(Image.new("F", (16, 16), heat)).max() for heat in (-16, 30, 40)]

    assert greys == [51, 255, 255] and caplog.text.count("one flat grey") == 1


def test_photographs_of_16_bits_and_a_blank_frame_do_not_set_the_range(rng):
    photo = Image.fromarray(rng.integers(1, 60_000, (4, 4), np.int32)).resize((16, 16), 0)
    frames = [Image.new("I", (16, 16), value) for value in (0, 8000, 8100)]

    assert raw.measure([photo]) is None
    assert raw.measure(frames) == (7975, 8125)
