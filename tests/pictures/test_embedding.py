from pathlib import Path

import av
import numpy as np
import pytest

from harness.pictures import picture, tile, write_folder, write_video
from streamda.pictures.embedding import Sampling, embed_files
from streamda.pictures.stills import read_picture
from streamda.pictures.video import Video


def embed(folder, names, backbone, **sampling):
    return embed_files(folder, list(map(Path, names)), backbone, Sampling(**sampling))


def direct(backbone, pictures):
    return backbone.embed([backbone.resize(each) for each in pictures])


def test_rows_keep_their_order_and_refs_and_a_damaged_picture_is_named(tmp_path, backbone, rng):
    names = write_folder(tmp_path, 70, rng)
    (tmp_path / names[20]).write_bytes(b"\x89PNG")

    result = embed(tmp_path, names, backbone)

    assert result.notes == [f"skipped {names.pop(20)}: it is damaged, or not a picture"]
    assert result.refs == names
    assert np.allclose(
        result.features, direct(backbone, [read_picture(tmp_path / n) for n in names])
    )


def test_a_second_run_embeds_only_what_has_changed(tmp_path, backbone, rng):
    names = write_folder(tmp_path, 20, rng)
    first = embed(tmp_path, names, backbone)
    picture("busy", rng).save(tmp_path / names[3])
    names[5] = (tmp_path / names[5]).rename(tmp_path / "moved.png").name

    second = embed(tmp_path, names, backbone)

    assert "cache" not in first.origin and second.origin.endswith("from the cache: 19")
    assert np.flatnonzero((first.features != second.features).any(1)).tolist() == [3]


def test_a_damaged_cache_costs_only_time(tmp_path, backbone, rng, caplog):
    names = write_folder(tmp_path / "pictures", 3, rng)
    first = embed(tmp_path / "pictures", names, backbone)
    (tmp_path / "cache/vectors/vectors.sqlite").write_bytes(b"x" * 5000)

    assert np.array_equal(embed(tmp_path / "pictures", names, backbone).features, first.features)
    assert "without the cache" in caplog.text


def test_a_video_gives_its_regions_at_the_rate_and_is_decoded_once(
    tmp_path, backbone, rng, monkeypatch
):
    scenes = [[picture(label, rng) for label in ("busy", "free")] for _ in range(20)]
    write_video(tmp_path / "gate.mp4", [tile(scene, 2)[0] for scene in scenes], bf="2")
    sampling = {"rate": 2, "regions": {"left": (0, 0, 48, 48), "right": (0.5, 0, 1, 1)}}

    result = embed(tmp_path, ["gate.mp4"], backbone, **sampling)

    expected = direct(backbone, [each for scene in scenes[::5] for each in scene])
    assert np.abs(result.features - expected).mean() < 0.1
    assert result.refs[2:4] == [
        "gate.mp4#t=0.500&xywh=0,0,48,48",
        "gate.mp4#t=0.500&xywh=percent:50,0,50,100",
    ]
    monkeypatch.setattr("streamda.pictures.video.Video.__iter__", None)
    assert np.array_equal(
        embed(tmp_path, ["gate.mp4"], backbone, **sampling).features, result.features
    )


def test_a_video_that_was_cut_short_is_not_embedded_from_its_start_again(
    tmp_path, backbone, rng, monkeypatch
):
    write_video(tmp_path / "gate.mp4", [picture("busy", rng) for _ in range(20)])
    embedded, real = [], backbone.embed

    def interrupted_once(batch):
        embedded.append(len(batch))
        if len(embedded) == 3:
            raise KeyboardInterrupt
        return real(batch)

    monkeypatch.setattr("streamda.pictures.embedding.BATCH", 4)
    monkeypatch.setattr("streamda.pictures.embedding.cores", lambda: 1)
    monkeypatch.setattr(backbone, "embed", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        embed(tmp_path, ["gate.mp4"], backbone)
    result = embed(tmp_path, ["gate.mp4"], backbone)

    assert sum(embedded[3:]) == 12
    frames = [frame.picture for _, frame in Video(tmp_path / "gate.mp4")]
    assert np.allclose(result.features, real(list(map(backbone.resize, frames))), atol=1e-5)


def test_a_phones_video_comes_out_upright(tmp_path, backbone, rng):
    upright = picture("busy", rng, (32, 64))
    path = write_video(tmp_path / "lying.mp4", [upright.rotate(90, expand=True)])
    with av.open(path) as lying, av.open(tmp_path / "phone.mov", "w") as out:
        stream = out.add_stream_from_template(lying.streams.video[0])
        stream.set_display_rotation(-90)  # to be turned clockwise
        packet = next(lying.demux())
        packet.stream = stream
        out.mux(packet)

    result = embed(tmp_path, ["phone.mov"], backbone)

    assert np.abs(result.features - direct(backbone, [upright])).mean() < 0.1


@pytest.mark.parametrize("content", [b"", b"not a video" * 99])
def test_a_damaged_video_is_named_and_skipped(tmp_path, backbone, rng, content):
    (tmp_path / "a.mp4").write_bytes(content)

    (skipped,) = embed(tmp_path, ["a.mp4", *write_folder(tmp_path, 1, rng)], backbone).notes

    assert skipped.startswith("skipped a.mp4: it is damaged, or not a video")
