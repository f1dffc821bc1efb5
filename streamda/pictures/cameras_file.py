"""The cameras' file. No message from here quotes an address, which may hold a password."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import msgspec

from streamda.pictures.regions import Box, check_box
from streamda.wire.messages import check_stream_name

MAX_REGIONS = 1024  # of one camera
SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
PORTS = {"mqtt": 1883, "mqtts": 8883}

Text = Annotated[str, msgspec.Meta(min_length=1)]
Topic = Annotated[str, msgspec.Meta(pattern=r"^[^#+\x00-\x1f]*[^/#+\x00-\x1f]$", max_length=256)]


class Camera(msgspec.Struct, forbid_unknown_fields=True):
    source: Text  # an address, a device, a video file or a folder
    rate: Annotated[float, msgspec.Meta(ge=1e-5, le=1000)] = 1.0  # frames a second, at most
    regions: dict[str, Box] = {}

    @property
    def is_address(self) -> bool:
        return self.source.partition("://")[0].lower() in SCHEMES


class Broker(NamedTuple):
    host: str
    port: int
    user: str | None
    password: str | None
    tls: bool


class Mqtt(msgspec.Struct, forbid_unknown_fields=True):
    broker: Text
    topic: Topic = "streamda"
    discovery: Topic | bool = True  # Home Assistant's prefix, if it is not the usual one

    def address(self) -> Broker:
        with suppress(ValueError):
            url = urlsplit(self.broker if "://" in self.broker else f"mqtt://{self.broker}")
            beyond_host = url.path.strip("/") or url.query or url.fragment
            if url.scheme in PORTS and url.hostname and not beyond_host:
                user, password = (text and unquote(text) for text in (url.username, url.password))
                port = url.port or PORTS[url.scheme]
                return Broker(url.hostname, port, user, password, tls=url.scheme == "mqtts")
        raise ValueError("the broker is mqtt://USER:PASSWORD@HOST:PORT, or mqtts:// for TLS")


class Crops(msgspec.Struct, forbid_unknown_fields=True):
    folder: Text
    megabytes: Annotated[float, msgspec.Meta(ge=1, le=1e9)] = 1000


class Config(msgspec.Struct, forbid_unknown_fields=True):
    cameras: dict[str, Any]  # of Camera; each is checked by itself, so that an error can name it
    backbone: Text | None = None
    results: Text | None = None
    metrics: Annotated[str, msgspec.Meta(pattern=r"^.+:\d{1,5}$")] | None = None
    mqtt: Mqtt | None = None
    crops: Crops | None = None


def read_config(path: Path) -> Config:
    """With variables filled in, and paths taken from the file's own folder."""
    cameras, config = read_cameras(path), read_outputs(path)
    config.cameras = cameras
    for name, camera in cameras.items():
        with _naming(path), _naming(f"camera {name!r}"):
            camera.source = _fill_in(camera.source)
            if camera.is_address:
                _check_address(camera.source)
            else:
                camera.source = _existing(path, camera.source)
    if config.backbone and Path(_beside(path, config.backbone)).exists():
        config.backbone = _beside(path, config.backbone)
    return config


def read_outputs(path: Path) -> Config:
    """For where `watch` writes. The file need not name a camera, and its cameras go unchecked."""
    document = _read(path)
    with _naming(path):
        config = msgspec.convert({"cameras": {}} | document, Config)
        if config.mqtt:
            config.mqtt.broker = _fill_in(config.mqtt.broker)
            config.mqtt.address()
    if config.crops:
        config.crops.folder = _beside(path, config.crops.folder)
    config.results = config.results and _beside(path, config.results)
    return config


def read_cameras(path: Path) -> dict[str, Camera]:
    """For their rates and regions alone: no source has to exist."""
    tables, cameras = _read(path).get("cameras"), {}
    if not tables or not isinstance(tables, dict):
        raise ValueError(f"{path} names no camera; each is a table [cameras.NAME] with a `source`")
    for name, table in tables.items():
        with _naming(path), _naming(f"camera {name!r}"):
            if isinstance(table, dict) and isinstance(table.get("regions"), dict):
                _check_regions(table["regions"])
            cameras[check_stream_name(name)] = msgspec.convert(table, Camera)
    return cameras


@contextmanager
def _naming(place: object) -> Iterator[None]:
    """Say in an error's message where in the file it arose."""
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{place}: {str(error).replace('`$.', '`')}") from None


def _beside(path: Path, name: str) -> str:
    return str(path.parent / Path(name).expanduser())


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None


def _check_regions(regions: dict[str, Any]) -> None:
    if len(regions) > MAX_REGIONS:
        raise ValueError(f"it has {len(regions):,} regions, and {MAX_REGIONS:,} is the limit")
    for name, box in regions.items():
        with _naming(f"region {name!r}"):
            if not name or not name.isprintable():
                raise ValueError("its name must be printable text")
            check_box(msgspec.convert(box, Box))


def _fill_in(address: str) -> str:
    """`${NAME}` is a variable. As the password of an address, it needs no escaping by the user."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ValueError(f"the variable {found[1]} is not set")
        in_login = "://" in address[: found.start()] and "@" in address[found.end() :]
        return quote(os.environ[found[1]], safe="") if in_login else os.environ[found[1]]

    return re.sub(r"\$\{(\w+)\}", value, address)


def _check_address(address: str) -> None:
    """A password with /, ? or # would end the address early, and the user be called as a host."""
    with suppress(ValueError):
        url = urlsplit(address)
        if url.hostname and url.port != 0 and "@" not in url.fragment:
            return
    raise ValueError(
        "its address has no valid host and port; if its password holds signs such as / ? or #, "
        "put it in a variable and write ${NAME} there"
    )


def _existing(path: Path, source: str) -> str:
    """The file or folder that a source names."""
    if os.path.exists(found := _beside(path, source)):  # noqa: PTH110, as Path's may quote the name
        return found
    if re.search(r"[:@=?]", source):  # perhaps a mistyped address
        schemes = ", ".join(f"{scheme}://" for scheme in SCHEMES)
        raise ValueError(f"its source is no file or folder, and starts with none of {schemes}")
    raise ValueError(f"there is no file or folder {found}")
