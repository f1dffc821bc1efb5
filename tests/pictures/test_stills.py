import struct
import zlib
from io import BytesIO

import av
import numpy as np
import pytest
from PIL import Image, ImageFile

from harness.pictures import picture
from streamda.pictures.backbone.preprocessing import Preprocessing
from streamda.pictures.stills import Unreadable, holds_raw, read_picture


def test_a_picture_with_exif_rotation_comes_out_upright(tmp_path, rng):
    upright = picture("busy", rng, (64, 32))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    upright.rotate(90, expand=True).save(tmp_path / "a.JPG", "JPEG", exif=exif, quality=98)

    read = read_picture(tmp_path / "a.JPG")

    assert np.abs(np.asarray(read, int) - np.asarray(upright)).mean() < 3


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("grey.png", Image.fromarray),
        ("grey-alpha.png", lambda grey: Image.fromarray(grey).convert("LA")),
        ("palette.gif", lambda grey: Image.fromarray(grey).convert("P")),
        ("print.tif", lambda grey: Image.fromarray(grey).convert("CMYK")),
        ("16.png", lambda grey: Image.fromarray(grey.astype(np.uint16) * 257)),
        ("16.tif", lambda grey: Image.fromarray((grey.astype(np.uint16) * 257).astype(">u2"))),
        ("16.pgm", lambda grey: Image.fromarray(grey.astype(np.uint16) * 257)),
        ("float.tif", lambda grey: Image.fromarray(grey / np.float32(255))),
        ("a-png.jpg", Image.fromarray),
    ],
)
def test_every_kind_of_pixel_gives_the_same_rgb(tmp_path, name, convert):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    convert(grey).save(tmp_path / name, "PNG" if "png" in name else None)

    seen = Preprocessing((16, 16)).resize(read_picture(tmp_path / name))
    assert np.array_equal(seen, np.dstack([grey] * 3))


def test_what_is_hidden_under_transparency_does_not_show(tmp_path):
    Image.new("RGBA", (4, 4), (200, 0, 0, 0)).save(tmp_path / "a.png")

    assert read_picture(tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kept", [0, 0.02, 0.8])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_picture_that_was_cut_short_is_unreadable(tmp_path, rng, kind, kept):
    content = BytesIO()
    Image.fromarray(rng.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(content, kind)
    (tmp_path / "a.jpg").write_bytes(content.getvalue()[: int(kept * content.tell())])

    with pytest.raises(Unreadable, match="damaged"):
        read_picture(tmp_path / "a.jpg")


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_an_absurdly_large_picture_is_refused_before_it_is_decoded(tmp_path, monkeypatch, side):
    content = BytesIO()
    Image.new("L", (1, 1)).save(content, "PNG")
    png = content.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    path = tmp_path / "huge.png"
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("it was decoded"))

    with pytest.raises(Unreadable, match="120 million pixels"):
        read_picture(path)


@pytest.mark.parametrize(
    ("codec", "options"),
    [("png", {}), ("tiff", {"compression_algo": "raw"}), ("tiff", {"compression_algo": "deflate"})],
)
def test_a_thermal_frame_in_three_channels_keeps_its_counts(tmp_path, codec, options):
    def saved(pixels):
        encoder = av.CodecContext.create(codec, "w")
        encoder.width, encoder.height, encoder.options = 8, 6, options
        encoder.pix_fmt = "rgb48be" if codec == "png" else "rgb48le"
        frame = av.VideoFrame.from_ndarray(pixels.astype(np.uint16), format="rgb48le")
        packets = [*encoder.encode(frame), *encoder.encode(None)]
        (path := tmp_path / f"frame.{codec}").write_bytes(b"".join(map(bytes, packets)))
        return path

    counts = 7900 + 11 * np.arange(48).reshape(6, 8)

    assert holds_raw(path := saved(np.stack([counts] * 3, 2)))
    assert np.array_equal(read_picture(path), counts)
    assert read_picture(saved(np.stack([counts, 2 * counts, counts], 2))).mode == "RGB"
