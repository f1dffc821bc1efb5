"""The paths in a project's folder, which holds only files that other commands can read too."""

import os
import random
import socket
import tomllib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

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


class Project:
    """Opening a project makes its folder and the daemon's settings, if they are missing.

    From then on, this process and its children keep their cache in the folder too.
    """

    def __init__(self, folder: Path) -> None:
        self.root = root = folder.resolve()
        self.cameras_file, self.settings_file = root / "cameras.toml", root / "streamda.toml"
        self.model = root / "model.sda"  # the first one; the daemon's state has the later ones
        self.models = root / "models"  # the next model until its rollout, and trainings' progress
        self.labelled = root / "labelled"  # that model's source pictures, as CAMERA/CLASS/NAME.jpg
        self.live = root / "live"  # each camera's last frame and states, for the page
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.live.mkdir(mode=0o700, exist_ok=True)
        if not self.settings_file.exists():
            with replacing(self.settings_file) as draft:
                draft.write_text(SETTINGS.format(port=free_port(DAEMON_PORTS)))
        os.environ.setdefault("STREAMDA_CACHE", str(root / "cache"))

    @property
    def crops(self) -> Path:
        with suppress(ValueError):  # `cameras` says what is wrong with the file
            match read_toml(self.cameras_file):
                case {"crops": {"folder": str(folder)}}:
                    return self.root / Path(folder).expanduser()
        return self.root / CROPS

    @property
    def endpoint(self) -> str:
        return str(read_toml(self.settings_file).get("bind", DEFAULT_ENDPOINT))

    def source_pictures(self) -> list[Path]:
        return list(filter(is_picture, self.labelled.glob("*/*/[!.]*")))

    def cameras(self) -> dict[str, Camera]:
        """Return the cameras as the file has them, without their variables filled in."""
        file = self.cameras_file
        return _cameras(file, file.read_bytes()) if read_toml(file).get("cameras") else {}

    def camera(self, name: str) -> Camera:
        if name not in (cameras := self.cameras()):
            raise ValueError(f"{self.cameras_file.name} has no camera {name!r}")
        return cameras[name]


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return _parsed(file.read_text("utf-8-sig")) if file.exists() else {}
    except ValueError as error:
        raise ValueError(f"{file} is not valid TOML in UTF-8: {error}") from None


# The page asks many times a second, so a file is parsed only when it has new content.
_parsed = lru_cache(4)(tomllib.loads)


@lru_cache(1)
def _cameras(file: Path, content: bytes) -> dict[str, Camera]:
    return read_cameras(file)


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def free_port(ports: range) -> int:
    return next(filter(is_free, random.sample(ports, len(ports))))
