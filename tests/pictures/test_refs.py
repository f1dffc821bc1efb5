import os
from fractions import Fraction
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from streamda.pictures.refs import LARGE_SIDE, SMALL_SIDE, PictureFolder
from streamda.pictures.regions import fragment


def save(path, grey, size=(40, 30), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, grey).save(path, **options)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures").mkdir()
    return tmp_path / "pictures"


def shown(folder, ref, stream="gate", large=False):
    content = PictureFolder(folder).jpeg(stream, ref, large=large)
    return content and Image.open(BytesIO(content))


def grey_of(picture):
    return pytest.approx(np.mean(picture), abs=4)


@pytest.mark.parametrize(
    ("file", "ref"),
    [
        ("busy/0001.PNG", "busy/0001.PNG"),
        ("gate/busy/0001.jpg", "busy/0001.jpg"),
        ("a scan #2 é%20?.tiff", "a scan #2 é%20?.tiff"),
        ("frame.jpg", "{folder}/frame.jpg"),
    ],
)
def test_a_ref_leads_to_its_picture(folder, file, ref):
    save(folder / file, 90)
    assert grey_of(shown(folder, ref.format(folder=folder))) == 90


@pytest.mark.parametrize("box", [(3000, 0, 4000, 500), (0.75, 0, 1, 0.25)])
def test_a_region_is_cut_out_of_its_frame(folder, box):
    frame = Image.new("L", (4000, 2000))
    frame.paste(200, (3000, 0, 4000, 500))
    frame.save(folder / "lot.jpg")
    region = shown(folder, f"lot.jpg#{fragment(box)}", large=True)
    assert region.size == (1000, 500)
    assert grey_of(region) == 200
    assert shown(folder, "lot.jpg#xywh=0,0,99999,99999") is None


def test_cameras_that_name_their_files_alike_each_get_their_own(folder):
    for place, grey in (("gate", 50), ("yard", 150), (".", 250)):
        save(folder / place / "1.png", grey)
    greys = [grey_of(shown(folder, "1.png", stream)) for stream in ("gate", "yard", "é" * 256)]
    assert greys == [50, 150, 250]


@pytest.mark.parametrize(
    ("stream", "ref"),
    [
        ("gate", "../pictures-private/secret.png"),
        ("gate", "{outside}/secret.png"),
        ("gate", "link.png"),
        ("gate", "linked/secret.png"),
        ("../pictures-private", "secret.png"),
        ("{outside}", "secret.png"),
        ("linked", "secret.png"),
    ],
)
def test_nothing_outside_the_folder_is_shown(folder, stream, ref):
    outside = folder.with_name("pictures-private")
    save(outside / "secret.png", 90)
    (folder / "link.png").symlink_to(outside / "secret.png")
    (folder / "linked").symlink_to(outside)
    assert shown(folder, ref.format(outside=outside), stream.format(outside=outside)) is None


@pytest.mark.parametrize(
    "ref", ["17", "", "text.png", "png.txt", "loop.png", "pipe.png", "a\0.png", "png.txt#t=1"]
)
def test_what_is_no_picture_is_not_shown(folder, ref):
    (folder / "text.png").write_text("<script>alert(1)</script>")
    save(folder / "png.txt", 90, format="PNG")
    (folder / "loop.png").symlink_to("loop.png")
    os.mkfifo(folder / "pipe.png")
    assert shown(folder, ref) is None


def test_a_large_picture_is_shrunk_for_the_sheet_and_less_for_the_larger_view(folder):
    save(folder / "4k.jpg", 90, size=(3840, 2160))
    assert shown(folder, "4k.jpg").width == SMALL_SIDE
    assert shown(folder, "4k.jpg", large=True).width == LARGE_SIDE


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts", "clip.avi"])
def test_a_time_in_a_video_leads_to_that_very_frame(folder, name):
    av = pytest.importorskip("av", reason="needs the pictures extra")
    with av.open(folder / name, "w") as container:
        stream = container.add_stream("mpeg4", 30, width=64, height=48, gop_size=6)
        for number in range(20):
            frame = av.VideoFrame.from_image(Image.new("RGB", (64, 48), (12 * number,) * 3))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    for number in (0, 5, 13, 19):
        assert grey_of(shown(folder, f"{name}#t={number / 30:.3f}&xywh=8,8,32,32")) == 12 * number
    assert shown(folder, f"{name}#t=9.000") is None


def test_a_ref_shows_its_rows_pixels_after_a_damaged_start_and_a_new_resolution(folder):
    av = pytest.importorskip("av", reason="needs the pictures extra")
    from harness.cameras import encoded
    from streamda.pictures.video import Video

    rng, packets = np.random.default_rng(0), []
    for size in (64, 48), (128, 96):
        frames = [Image.fromarray(rng.integers(0, 255, (3, 4, 3), np.uint8)) for _ in range(15)]
        packets += encoded([frame.resize(size) for frame in frames], key_every=5)
    packets[0] = packets[0][0][:-20], True
    with av.open(folder / "clip.ts", "w") as container:
        stream = container.add_stream("libx264", 10, width=64, height=48)
        for number, (content, is_keyframe) in enumerate(packets):
            packet = av.Packet(content)
            packet.stream, packet.time_base = stream, Fraction(1, 10)
            packet.pts, packet.dts, packet.is_keyframe = number, number, is_keyframe
            container.mux(packet)
    rows = {seconds: frame.crop((8, 8, 40, 40)) for seconds, frame in Video(folder / "clip.ts")}

    assert len(rows) == 25
    for seconds, row in rows.items():
        picture = PictureFolder(folder).read("gate", f"clip.ts#t={seconds:.3f}&xywh=8,8,32,32")
        assert picture.tobytes() == row.tobytes()
