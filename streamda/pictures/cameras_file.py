"""Reads cameras.toml. No message from here quotes an address, which may hold a password."""

import os
import re
import ssl
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import SplitResult, quote, urlsplit

import msgspec

from streamda.pictures.regions import WHOLE_FRAME, Box, check_box
from streamda.wire.messages import check_stream_name

MAX_REGIONS = 1024  # of one camera
TIMEOUT = 10.0  # seconds without a good frame, after which a camera is offline
DEFAULT_RATE = 1.0  # frames a second
SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
PORTS = {"mqtt": 1883, "mqtts": 8883}

Text = Annotated[str, msgspec.Meta(min_length=1)]
Topic = Annotated[str, msgspec.Meta(pattern=r"^[^#+\x00-\x1f]*[^/#+\x00-\x1f]$", max_length=256)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Side = Annotated[int, msgspec.Meta(ge=2, le=100_000)]


class StateSettings(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    hold: Seconds = 1.0  # for which a class must be answered before it becomes the state
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.6  # Less confidence is `unsure`.
    max_age: Seconds = 20.0  # for which a region that has not changed skips the backbone


class Camera(msgspec.Struct, forbid_unknown_fields=True):
    source: Text  # an address, a device, a video file or a folder
    rate: Annotated[float, msgspec.Meta(ge=1e-5, le=1000)] | None = None  # frames a second
    regions: dict[str, Box] = {}
    size: tuple[Side, Side] | None = None  # of the frame on which the regions were drawn
    timeout: Annotated[float, msgspec.Meta(ge=0.1, le=1e6)] = TIMEOUT
    ca: Text | None = None  # a PEM file with the CAs to trust in place of the system's
    certificate: Text | None = None  # a PEM file with the camera's own certificate
    fixed: bool = True  # If so, it is reported when it has moved.
    state: StateSettings = StateSettings()
    states: dict[str, dict[str, Any]] = {}  # by region, what differs from `state`

    def state_of(self, region: str) -> StateSettings:
        settings = msgspec.structs.asdict(self.state) | self.states.get(region, {})
        return msgspec.convert(settings, StateSettings)

    @property
    def interval(self) -> float:
        """The seconds between two frames that get answers."""
        return 1 / (self.rate or DEFAULT_RATE)

    @property
    def is_address(self) -> bool:
        return self.source.partition("://")[0].lower() in SCHEMES

    @property
    def identity(self) -> str:
        """The source without its login and its query's values, except a channel's number."""
        if not self.is_address:
            return str(Path(self.source).resolve())
        return re.sub(r"(?<=://)[^/]*@|=(?!\d{1,3}(&|$))[^&]*", "", self.source)


class Mqtt(msgspec.Struct, forbid_unknown_fields=True):
    broker: Text
    topic: Topic = "streamda"
    discovery: Topic | bool = True  # Home Assistant's prefix, if it is not the usual one
    raw: bool = False  # whether every frame's results are published too
    ca: Text | None = None  # a PEM file with the CAs to trust in place of the system's

    @property
    def url(self) -> SplitResult:
        with suppress(ValueError):
            url = urlsplit(self.broker if "://" in self.broker else f"mqtt://{self.broker}")
            beyond_host = url.path.strip("/") or url.query or url.fragment
            if url.scheme in PORTS and url.hostname and url.port != 0 and not beyond_host:
                return url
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
    """Read the whole file. Variables are filled in, and paths start at the file's folder."""
    config = read_outputs(path)
    for name, camera in read_cameras(path).items():
        with _naming(f"{path}: camera {name!r}"):
            config.cameras[name] = resolved(camera, path.parent)
    return config


def resolved(camera: Camera, folder: Path) -> Camera:
    """Return a checked copy, with its variables filled in and its paths taken from `folder`."""
    written = camera.source
    camera = msgspec.structs.replace(camera, source=_fill_in(written))
    if camera.is_address:
        _check_address(camera.source)
    else:
        camera.source = _existing(folder, camera.source, written)
    if camera.ca and camera.certificate:
        raise ValueError("give either `ca` or `certificate`, not both")
    has_tls = camera.source.lower().startswith(("rtsps://", "rtmps://", "https://"))
    camera.ca = _certificates(folder, camera.ca, has_tls)
    camera.certificate = _certificates(folder, camera.certificate, has_tls)
    return camera


def read_outputs(path: Path) -> Config:
    """Read where `watch` writes. The file need not name a camera, and its cameras go unchecked."""
    document = _read(path)
    if metrics := os.environ.get("STREAMDA_WATCH_METRICS"):
        document["metrics"] = metrics
    with _naming(path):
        config = msgspec.convert({"cameras": {}} | document, Config)
        if config.mqtt:
            config.mqtt.broker = _fill_in(config.mqtt.broker)
            has_tls = config.mqtt.url.scheme == "mqtts"
            config.mqtt.ca = _certificates(path.parent, config.mqtt.ca, has_tls)
    if config.backbone and Path(_within(path.parent, config.backbone)).exists():
        config.backbone = _within(path.parent, config.backbone)
    if config.crops:
        config.crops.folder = _within(path.parent, config.crops.folder)
    config.results = config.results and _within(path.parent, config.results)
    return config


def read_cameras(path: Path) -> dict[str, Camera]:
    """Read the cameras' settings as they are written. Their sources need not exist."""
    tables, cameras = _read(path).get("cameras"), {}
    if not tables or not isinstance(tables, dict):
        raise ValueError(f"{path} names no camera; each is a table [cameras.NAME] with a `source`")
    for name, table in tables.items():
        with _naming(f"{path}: camera {name!r}"):
            if isinstance(table, dict) and isinstance(table.get("regions"), dict):
                _check_regions(table["regions"])
            camera = cameras[check_stream_name(name)] = msgspec.convert(table, Camera)
            for region in camera.states:
                with _naming(f"states.{region}"):
                    if region not in (camera.regions or WHOLE_FRAME):
                        raise ValueError("the camera has no such region")
                    camera.state_of(region)
    return cameras


@contextmanager
def _naming(place: object) -> Iterator[None]:
    """Say in an error's message where in the file it arose."""
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{place}: {str(error).replace('`$.', '`')}") from None


def _within(folder: Path, name: str) -> str:
    return str(folder / os.path.expanduser(name))  # noqa: PTH111, as Path's raises on ~typo


def _certificates(folder: Path, name: str | None, has_tls: bool) -> str | None:
    """Return the path of a file of certificates, once it is known that they can be used."""
    if not name:
        return None
    if not has_tls:
        raise ValueError(f"it names the certificates {name}, but its address does not use TLS")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(_within(folder, name))
    except OSError as error:
        cause = "it has no certificate in PEM form" if isinstance(error, ssl.SSLError) else None
        raise ValueError(f"cannot read {name}: {cause or error.strerror}") from None
    return _within(folder, name)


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
    """Replace each `${NAME}`. It is escaped where a password stands: in the login, or after `=`."""
    filled, *parts = re.split(r"\$\{(\w+)\}", address)
    for index in range(0, len(parts), 2):
        name, after = parts[index], "".join(parts[index + 1 :])
        if (value := os.environ.get(name)) is None:
            raise ValueError(f"the variable {name} is not set")
        in_login = re.search(r"://[^/]*$", filled) and re.match(r"[^/]*@", after)
        in_query = re.search(r"://.*=[^&/]*$", filled)
        filled += quote(os.fsencode(value), safe="") if in_login or in_query else value
        filled += parts[index + 1]
    return filled


def _check_address(address: str) -> None:
    """Refuse an address that a password's /, ? or # cuts short, making the user name its host."""
    with suppress(ValueError):
        url = urlsplit(address)
        if url.hostname and url.port != 0 and "@" not in url.fragment:
            return
    raise ValueError(
        "its address has no valid host and port; if its password holds signs such as / ? or #, "
        "put it in a variable and write ${NAME} there"
    )


def _existing(folder: Path, source: str, written: str) -> str:
    """Return the path that a source names. Errors quote it as `written`, with its variables."""
    if os.path.exists(found := _within(folder, source)):  # noqa: PTH110, as Path's may quote the name
        return found
    schemes = ", ".join(f"{scheme}://" for scheme in SCHEMES)
    # A mistyped address may hold a password.
    path = "of that name" if re.search(r"[:@=?]", source) else _within(folder, written)
    raise ValueError(f"its source starts with none of {schemes}; there is no file or folder {path}")
