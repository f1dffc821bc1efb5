from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from harness.cameras import encoded, jpeg
from harness.pictures import write_video
from streamda.pictures.decoding import Decoder, Still
from streamda.pictures.stills import Unreadable
from streamda.pictures.video import Video

RED, BLUE = (200, 40, 40), (40, 40, 200)


def scenes(count, size=(192, 128)):
    """A pattern that slides, under noise, so that each frame depends on the one before."""
    rng = np.random.default_rng(0)
    blotches = Image.fromarray(rng.integers(40, 215, (8, 24, 3), np.uint8))
    wide = np.asarray(blotches.resize((size[0] + 4 * count, size[1])))
    views = (wide[:, 4 * n : 4 * n + size[0]] for n in range(count))
    return [Image.fromarray(np.uint8(view + rng.normal(0, 4, view.shape))) for view in views]


def pixels_of(path, packets):
    path.write_bytes(b"".join(packets))
    video = Video(path)
    return [np.int16(shown.planes[0][::4, ::4]) for _, shown in video], video.damaged


def numbers_of(frames, whole):
    """The place of each frame among the whole ones, or None for one that is not among them."""
    differences = np.abs(np.array(frames)[:, None] - np.array(whole)).mean((2, 3))
    return [row.argmin() if row.min() == 0 else None for row in differences]


def cut(packet):
    return packet[: len(packet) // 2]


def scrambled(packet):
    keep = packet.rfind(b"\0\0\1") + 12
    return packet[:keep] + np.random.default_rng(0).bytes(len(packet) - keep).replace(b"\0", b"\1")


def lost(packet):
    return b""


@pytest.mark.parametrize("harm", [cut, scrambled, lost])
@pytest.mark.parametrize("harmed", [10, 14, 20], ids=["key frame", "other frame", "last key frame"])
@pytest.mark.parametrize(
    "options",
    [
        {"profile": "baseline"},
        {"x264-params": "cqm=jvt"},
        {"bf": "2", "b_strategy": "0"},
    ],
    ids=["baseline", "high", "reordered"],
)
def test_only_whole_frames_come_out_and_video_resumes_at_the_next_key_frame(
    tmp_path, options, harmed, harm
):
    packets = [content for content, _ in encoded(scenes(40), **options)]
    whole, damaged = pixels_of(tmp_path / "a.h264", packets)
    assert (len(whole), damaged) == (40, 0)

    packets[harmed] = harm(packets[harmed])
    frames, damaged = pixels_of(tmp_path / "a.h264", packets)

    numbers = numbers_of(frames, whole)
    assert None not in numbers
    assert numbers[:6] + numbers[-10:] == [*range(6), *range(30, 40)]
    assert damaged


@pytest.mark.parametrize("harm", [scrambled, lost])
def test_a_frame_of_hevc_that_ends_early_or_is_lost_is_noticed(tmp_path, harm):
    pictures = [scene.resize((1280, 720), Image.Resampling.NEAREST) for scene in scenes(14)]
    packets = [content for content, _ in encoded(pictures, "libx265", 12, preset="ultrafast")]
    whole, _ = pixels_of(tmp_path / "a.hevc", packets)

    packets[10] = harm(packets[10])
    frames, _ = pixels_of(tmp_path / "a.hevc", packets)

    assert numbers_of(frames, whole) == [*range(10), 12, 13]


def test_a_key_frame_of_hevc_after_skipped_frames_is_not_trusted_by_itself(tmp_path):
    packets = encoded(scenes(4), "libx265", preset="ultrafast")
    (tmp_path / "a.hevc").write_bytes(b"".join(content for content, _ in packets))

    with av.open(tmp_path / "a.hevc") as container:
        decoder = Decoder(container.streams.video[0])
        decoder.restart()
        counts = [len(decoder.decode(packet)) for packet in container.demux() if packet.size]

    assert counts == [0, 0, 3, 1]


def test_a_key_frame_amid_damage_is_not_trusted_by_itself(tmp_path):
    packets = [content for content, _ in encoded(scenes(30))]
    whole, _ = pixels_of(tmp_path / "a.h264", packets)

    packets[5], packets[11] = cut(packets[5]), cut(packets[11])
    frames, _ = pixels_of(tmp_path / "a.h264", packets)

    assert numbers_of(frames, whole) == [*range(5), *range(20, 30)]


def test_a_lost_frame_is_noticed_in_a_container_that_gives_lengths(tmp_path):
    write_video(tmp_path / "whole.flv", scenes(20))
    with av.open(tmp_path / "whole.flv") as whole, av.open(tmp_path / "a.flv", "w") as out:
        stream = out.add_stream_from_template(whole.streams.video[0])
        for number, packet in enumerate(whole.demux()):
            if packet.size and number != 4:
                packet.stream = stream
                out.mux(packet)

    times = [round(10 * seconds) for seconds, _ in Video(tmp_path / "a.flv")]

    assert times == [*range(4), *range(10, 20)]


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_with_a_part_missing_is_refused_even_if_its_end_is_marked(progressive):
    content = jpeg(scenes(1)[0], progressive=progressive)
    assert Still(content + bytes(100)).size == (192, 128)

    for damaged in cut(content), cut(content) + b"\xff\xd9", cut(content) + content[-200:]:
        with pytest.raises(Unreadable):
            Still(damaged)


def write_corner(path, size=(64, 32), aspect=None, display=None, colorspace=None):
    """Three frames that are blue, with a red top left quarter."""
    picture = Image.new("RGB", size, BLUE)
    picture.paste(RED, (0, 0, size[0] // 2, size[1] // 2))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, width=size[0], height=size[1])
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if display:
            stream.set_display_rotation(**display)
        if colorspace:
            stream.codec_context.colorspace = 1
        frame = av.VideoFrame.from_image(picture).reformat(
            format="yuv420p", dst_colorspace=colorspace, dst_color_range="MPEG"
        )
        for frame.pts in range(3):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("settings", "size", "red_quarter"),
    [
        ({"colorspace": "ITU709"}, (64, 32), (0, 0)),
        ({"aspect": Fraction(2)}, (128, 32), (0, 0)),
        ({"display": {"degrees": 0, "hflip": True}}, (64, 32), (0, 1)),
        ({"display": {"degrees": 0, "vflip": True}}, (64, 32), (1, 0)),
        ({"display": {"degrees": 180}}, (64, 32), (1, 1)),
        ({"display": {"degrees": 90}}, (32, 64), (1, 0)),
        ({"display": {"degrees": 90, "hflip": True}}, (32, 64), (1, 1)),
        ({"display": {"degrees": -90}, "aspect": Fraction(2)}, (32, 128), (0, 1)),
    ],
)
def test_a_frame_is_shown_as_a_player_shows_it(tmp_path, settings, size, red_quarter):
    _, shown = next(iter(Video(write_corner(tmp_path / "a.mp4", **settings))))

    assert shown.size == shown.picture.size == size
    quarters = np.asarray(shown.picture.resize((2, 2), Image.Resampling.NEAREST))
    assert quarters[red_quarter] == pytest.approx(RED, abs=5)
    redness = np.asarray(Image.fromarray(shown.planes[2]).resize((2, 2)))
    assert np.unravel_index(redness.argmax(), (2, 2)) == red_quarter


def test_a_recording_keeps_its_first_resolution_and_stops_where_its_shape_changes(tmp_path):
    sizes = (64, 32), (128, 64), (64, 64)
    parts = [write_corner(tmp_path / "part.h264", size).read_bytes() for size in sizes]
    (tmp_path / "a.h264").write_bytes(b"".join(parts))
    seen = []

    with pytest.raises(Unreadable, match="change their shape"):
        seen.extend(shown.picture.size for _, shown in Video(tmp_path / "a.h264"))

    assert seen == [(64, 32)] * 6
