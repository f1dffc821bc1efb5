"""Passwords, refused logins, and the causes that a failed connection names."""

import logging
import socket
import time
from contextlib import ExitStack, contextmanager
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import live
from harness.cameras import jpeg, web_camera
from harness.daemons import wait_for
from harness.pictures import write_video
from streamda.cameras.feeds import feed as feed_module
from streamda.cameras.feeds import first_frame
from streamda.pictures.cameras_file import Camera, resolved
from streamda.pictures.stills import Unreadable
from tests.cameras.feeds.sources import grey, level_of, needs_mediamtx

AWKWARD = "p%40d/ #?&=+$x:@'\"\\é"


@pytest.mark.parametrize("kind", ["Basic", "MD5", "SHA-256", "query"])
def test_any_password_works_over_http_and_stays_out_of_the_log(tmp_path, kind, caplog, monkeypatch):
    def answer(request):
        if kind == "query":
            is_right = parse_qs(urlsplit(request.path).query) == {"key": [AWKWARD], "n": ["1"]}
        else:
            is_right = request.has_login("me", AWKWARD, kind)
        if is_right:
            request.reply(jpeg(grey(90)))

    monkeypatch.setenv("P", AWKWARD)
    caplog.set_level(logging.INFO)
    with web_camera(answer) as address:
        source = address.replace("//", "//me:${P}@") + "/a.jpg"
        source = address + "/a.jpg?key=${P}&n=1" if kind == "query" else source
        assert level_of(first_frame(resolved(Camera(source), tmp_path))) == 90

    assert "a.jpg" not in caplog.text


@contextmanager
def refusing_rtsp(logins):
    """Yield the address of a camera that refuses every login, and notes each."""

    def refuse(connection):
        with connection, connection.makefile() as lines:
            for line in lines:
                if line.startswith("CSeq"):
                    sequence = line.strip()
                elif line.startswith("Authorization"):
                    logins.append(line)
                elif not line.strip():
                    reply = f"RTSP/1.0 401 No\r\n{sequence}\r\nWWW-Authenticate: Basic realm=a"
                    connection.sendall(f"{reply}\r\n\r\n".encode())

    def serve():
        with pytest.raises(OSError):
            while True:
                refuse(server.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=serve, daemon=True).start()
        yield f"rtsp://127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("kind", ["rtsp", "Basic", "MD5", "page"])
def test_a_refused_login_is_tried_once_and_then_left_alone(started, kind):
    logins = []

    def answer(request):
        if kind == "page" or "Authorization" in request.headers:
            logins.append(request.path)
        if kind == "page":
            request.reply(b'{"error": "login failed"}', Content_Type="application/json")
        else:
            request.has_login("me", "another", kind)

    with refusing_rtsp(logins) if kind == "rtsp" else web_camera(answer) as address:
        feed = started(address.replace("//", "//me:hunter2%40d@") + "/a.jpg?key=hunter2")
        trouble = wait_for(lambda: feed.trouble)
        time.sleep(10 * feed_module.RETRY_SECONDS)

    assert len(logins) == 1
    assert "password" in trouble or "login" in trouble
    assert "hunter2" not in trouble


@pytest.mark.parametrize("scheme", ["rtsp", "rtsps", "rtmp", "http", "https"])
def test_a_closed_port_is_named_as_the_cause(scheme):
    source = f"{scheme}://me:hunter2@127.0.0.1:{live.free_port()}/a/b?key=hunter2"
    with pytest.raises(Unreadable, match=r"^it refuses the connection[^2]*$"):
        first_frame(Camera(source))


@needs_mediamtx
@pytest.mark.parametrize("method", ["basic", "digest"])
def test_a_real_rtsp_server_takes_an_awkward_password_and_names_a_wrong_path(
    tmp_path, method, monkeypatch
):
    password = "a@d!$()*+;<=>[]^{}#&" * 2  # mediamtx allows no other signs
    monkeypatch.setenv("P", password)
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "me", "pass": password, "permissions": [{"action": "read"}]},
    ]
    clip = write_video(tmp_path / "a.mp4", [grey(90)] * 10, 20, 2)
    with ExitStack() as stack:
        server = live.rtsp_server(tmp_path, authInternalUsers=users, rtspAuthMethods=[method])
        port = stack.enter_context(server)
        stack.enter_context(live.RtspCamera(clip, port, "a"))

        def frame_at(path):
            camera = Camera(f"rtsp://me:${{P}}@127.0.0.1:{port}/{path}")
            return first_frame(resolved(camera, tmp_path))

        assert level_of(frame_at("a")) == 90
        with pytest.raises(Unreadable, match="no stream at that path"):
            frame_at("b")
