"""A real RTSP server with its cameras, a real broker and `streamda watch`, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

import av
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from harness.daemons import wait_for

USER, PASSWORD = "viewer", "s3cret@Pass"
# A prelude for `running_watch`, after which every result's crop stays in the store.
KEEPING_COPIES = "import streamda.cameras.crops as crops; crops.COPIES = 10**9\n"


@contextmanager
def filling_folders(pictures, seconds=0.1):
    """Cameras that each save their next picture so often. `pictures` has a list for each folder."""

    def fill():
        for number in count():
            for folder, frames in pictures.items():
                frames[number % len(frames)].save(folder / ".next", "PNG")
                (folder / ".next").rename(folder / f"{number}.png")
                (folder / f"{number - 20}.png").unlink(missing_ok=True)
            if stopping.wait(seconds):
                return

    for folder in pictures:
        folder.mkdir(parents=True)
    stopping, thread = Event(), Thread(target=fill)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def find_program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _server(command, port, folder):
    def listens():
        assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
        try:
            wait_for(listens)
            yield port
        finally:
            process.kill()


def rtsp_server(folder, port=None, **more):
    """Yields its port. Anyone may publish, and reading takes the password.

    `more` are further settings of mediamtx.
    """
    port = port or free_port()
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings | more))
    return _server([find_program("mediamtx"), "mediamtx.yml"], port, folder)


def rtsp_address(port, name):
    """Return a camera's `source`, whose password `running_watch` puts in the environment."""
    return f"rtsp://{USER}:${{PASSWORD}}@127.0.0.1:{port}/{name}"


def broker(folder, port=None, settings=""):
    """Yields its port. `settings` are more lines for mosquitto.conf."""
    port = port or free_port()
    listener = f"listener {port} 127.0.0.1\nallow_anonymous true\n"
    (folder / "mosquitto.conf").write_text(listener + settings)
    return _server([find_program("mosquitto"), "-c", "mosquitto.conf"], port, folder)


class RtspCamera:
    """Plays a video to the server over and over, in real time, while it is open.

    Its clock runs from `began`, also while it is closed. So frame n is sent at began + n / rate.
    `harm` may be set to a function that changes a frame's bytes. An empty result is not sent.
    """

    def __init__(self, video, port, name, began=None):
        self._video, self._url = video, f"rtsp://127.0.0.1:{port}/{name}"
        self.began = began or time.time()
        self.harm = None

    def __enter__(self):
        self._stopping, self._ready = Event(), Event()
        self._thread = Thread(target=self._publish, daemon=True)
        self._thread.start()
        assert self._ready.wait(60)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _publish(self):
        with suppress(ConnectionError):  # The server is gone.
            self._play()

    def _play(self):
        options = {"rtsp_transport": "tcp"}
        with av.open(str(self._video)) as file, av.open(self._url, "w", "rtsp", options) as out:
            own = file.streams.video[0]
            stream, interval = out.add_stream_from_template(own), 1 / own.average_rate
            frames = [(bytes(p), p.is_keyframe) for p in file.demux(own) if p.size]
            out.start_encoding()
            self._ready.set()
            for number in count(max(int((time.time() - self.began) / interval), 0)):
                if self._stopping.wait(self.began + number * interval - time.time()):
                    return
                content, is_keyframe = frames[number % len(frames)]
                if (harm := self.harm) and not (content := harm(content)):
                    continue
                packet = av.Packet(content)
                packet.stream, packet.is_keyframe, packet.time_base = stream, is_keyframe, interval
                packet.pts = packet.dts = number
                out.mux(packet)


class Message(NamedTuple):
    time: float
    topic: str
    text: str


@contextmanager
def subscriber(port):
    """Yields a list that grows by each message that the broker has or gets."""
    messages, subscribed = [], Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe("#")
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _, __, m: messages.append(
        Message(time.time(), m.topic, m.payload.decode())
    )
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        assert subscribed.wait(60)
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()


def seconds_of(moment):
    """Return the Unix time of a moment, as `watch` writes it in its results and its log."""
    return datetime.fromisoformat(moment).timestamp()


@contextmanager
def running_watch(config, endpoint, prelude=""):
    """Yields the process. Its log is beside the cameras' file, as watch.log.

    `prelude` is Python code that the process runs first.
    """
    script = f"{prelude}\nimport runpy; runpy.run_module('streamda', run_name='__main__')"
    program = ["-c", script] if prelude else ["-m", "streamda"]
    command = [sys.executable, *program, "watch", config, "--to", endpoint]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with (
        config.with_name("watch.log").open("w") as log,
        subprocess.Popen(command, stderr=log, env=environment | {"PASSWORD": PASSWORD}) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
