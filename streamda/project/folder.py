"""Where each thing lies in a project's folder. All of them are files that other commands read."""

import os
import random
import socket
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from streamda.client.client import Client
from streamda.files.outputs import replacing
from streamda.pictures.cameras_file import Camera, read_cameras
from streamda.pictures.endings import is_picture
from streamda.wire.messages import DEFAULT_ENDPOINT

CROPS = "crops"
# Both lie below the ports that the system gives to outgoing connections.
DAEMON_PORTS, PAGE_PORTS = range(20_000, 25_000), range(25_000, 30_000)
SETTINGS = """\
# The daemon's settings. `streamda serve model.sda --config streamda.toml` runs it by itself.
bind = "tcp://127.0.0.1:{port}"
metrics = "127.0.0.1:0"  # any free port; name one for Prometheus
state = "state"
"""


@dataclass(frozen=True)
class Project:
    root: Path  # absolute

    @classmethod
    def create(cls, folder: Path) -> "Project":
        """The project in this folder. The folder and the daemon's settings are made if missing.

        From now on, this process and its children keep their cache in the folder too.
        """
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        project = cls(folder.resolve())
        if not project.settings_file.exists():
            with replacing(project.settings_file) as draft:
                draft.write_text(SETTINGS.format(port=free_port(DAEMON_PORTS)))
        os.environ.setdefault("STREAMDA_CACHE", str(project.root / "cache"))
        return project

    @property
    def cameras_file(self) -> Path:
        return self.root / "cameras.toml"

    @property
    def settings_file(self) -> Path:
        return self.root / "streamda.toml"

    @property
    def model(self) -> Path:
        """The first model. The daemon keeps those that are rolled out later in its state."""
        return self.root / "model.sda"

    @property
    def models(self) -> Path:
        """For the next model, and the state of a training."""
        return self.root / "models"

    @property
    def labelled(self) -> Path:
        """The first model's source pictures, as CAMERA/CLASS/NAME.jpg."""
        return self.root / "labelled"

    @property
    def live(self) -> Path:
        """Each camera's last frame and states, for the page."""
        return self.root / "live"

    @property
    def crops(self) -> Path:
        with suppress(OSError, ValueError):  # `cameras` says what is wrong with the file
            match read_toml(self.cameras_file):
                case {"crops": {"folder": str(folder)}}:
                    return self.root / Path(folder).expanduser()
        return self.root / CROPS

    def source_pictures(self) -> list[Path]:
        return list(filter(is_picture, self.labelled.glob("*/*/[!.]*")))

    def cameras(self) -> dict[str, Camera]:
        """The cameras as the file has them, so their variables are not filled in."""
        file = self.cameras_file
        return _cameras(file, file.read_bytes()) if file.exists() else {}

    def camera(self, name: str) -> Camera:
        if name not in (cameras := self.cameras()):
            raise ValueError(f"{self.cameras_file.name} has no camera {name!r}")
        return cameras[name]

    def endpoint(self) -> str:
        return str(read_toml(self.settings_file).get("bind", DEFAULT_ENDPOINT))

    def connect(self) -> Client:
        return Client(self.endpoint())


def read_toml(file: Path) -> dict[str, Any]:
    return _parsed(file, file.read_bytes())


# The page asks many times a second, so a file is parsed only when it has new content.
@lru_cache(4)
def _parsed(file: Path, content: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{file} is not valid TOML in UTF-8: {error}") from None


@lru_cache(1)
def _cameras(file: Path, content: bytes) -> dict[str, Camera]:
    return read_cameras(file) if read_toml(file).get("cameras") else {}


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def free_port(ports: range) -> int:
    return next(filter(is_free, random.sample(ports, len(ports))))
