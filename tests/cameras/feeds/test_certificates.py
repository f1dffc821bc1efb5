"""Which of a camera's certificates are trusted."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from harness import live
from harness.cameras import certificate, encoded, jpeg, web_camera
from harness.pictures import write_video
from streamda.cameras.feeds import connecting, first_frame
from streamda.pictures.cameras_file import Camera
from streamda.pictures.stills import Unreadable
from tests.cameras.feeds.sources import grey, level_of, needs_mediamtx, streaming

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


@contextmanager
def camera_with_tls(kind, folder, pem):
    """Yield the address of a camera that shows grey(90)."""
    packets = encoded([grey(90)] * 10)
    if kind == "rtsps":
        port = live.free_port()
        tls = {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"}
        tls |= {"rtspServerCert": str(pem), "rtspServerKey": str(pem.with_suffix(".key"))}
        clip = write_video(folder / "a.mp4", [grey(90)] * 10, 20, 2)
        with live.rtsp_server(folder, **tls) as plain, live.RtspCamera(clip, plain, "a"):
            yield f"rtsps://{live.USER}:{live.PASSWORD}@127.0.0.1:{port}/a"
        return
    part = write_video(folder / "a.ts", [grey(90)] * 10).read_bytes()
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\npart.ts\n"
    answers = {
        "snapshot": lambda request: request.reply(jpeg(grey(90))),
        "stream": streaming(lambda number: packets[number % 10]),
        "playlist": lambda request: request.reply(part if "part" in request.path else playlist),
    }
    with web_camera(answers[kind], pem) as address:
        yield f"{address}/live"


@needs_openssl
@pytest.mark.parametrize(
    "kind", ["snapshot", "stream", "playlist", pytest.param("rtsps", marks=needs_mediamtx)]
)
def test_a_certificate_must_come_from_a_trusted_ca_or_be_the_pinned_one(
    tmp_path, kind, monkeypatch
):
    ca, other = certificate(tmp_path, "ca", None), certificate(tmp_path, "other")
    issued = certificate(tmp_path, "issued", ca=ca)
    misnamed = certificate(tmp_path, "misnamed", "DNS:*.cameras.example", ca)
    own = certificate(tmp_path, "IP Camera", None)

    def outcomes(pem, *trusts):
        with camera_with_tls(kind, tmp_path, pem) as address:
            for trust in trusts:
                try:
                    camera = Camera(address, **{key: str(file) for key, file in trust.items()})
                    yield level_of(first_frame(camera)) == 90
                except Unreadable as error:
                    assert "its certificate is not trusted" in str(error)
                    yield False

    assert list(outcomes(issued, {}, {"ca": other}, {"ca": ca})) == [False, False, True]
    assert list(outcomes(misnamed, {"ca": ca}, {"certificate": misnamed})) == [False, True]
    assert list(outcomes(own, {"certificate": other}, {"certificate": own})) == [False, True]
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    assert list(outcomes(issued, {})) == [True]


@needs_openssl
@needs_mediamtx
def test_ffmpeg_refuses_another_certificate_than_the_one_that_was_checked(tmp_path, monkeypatch):
    pinned, other = certificate(tmp_path, "pinned"), certificate(tmp_path, "other")
    options = connecting.tls_options
    with web_camera(print, pinned) as honest, camera_with_tls("rtsps", tmp_path, other) as address:
        port = urlsplit(honest).port
        monkeypatch.setattr(connecting, "tls_options", lambda c, host, _: options(c, host, port))
        with pytest.raises(Unreadable, match="Input/output error"):
            first_frame(Camera(address, certificate=str(pinned)))


@needs_openssl
def test_the_parts_of_a_playlist_are_checked_too(tmp_path):
    with camera_with_tls("playlist", tmp_path, certificate(tmp_path, "other")) as elsewhere:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{elsewhere}/part.ts\n".encode()
        with (
            web_camera(lambda request: request.reply(playlist)) as address,
            pytest.raises(Unreadable, match="not trusted"),
        ):
            first_frame(Camera(address))
