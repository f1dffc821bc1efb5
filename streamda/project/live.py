"""Each camera's last frame, states and report, as files from `watch`'s process to the page's."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import msgspec
from PIL import Image

from streamda.pictures.names import slug
from streamda.wire.cameras import CameraReport

LONGEST_SIDE = 1280


class RegionState(msgspec.Struct):
    state: str
    confidence: float


class Live(msgspec.Struct):
    report: CameraReport | None = None
    states: dict[str, RegionState] = {}
    size: tuple[int, int] | None = None  # of the camera's own frames


class LiveFiles:
    """One camera's files. A frame is costly to save, so a reader asks for one in `wanted`."""

    def __init__(self, folder: Path, camera: str) -> None:
        self.frame, self.wanted, self._facts = (
            folder / f"{slug(camera)}.{ending}" for ending in ("jpg", "wanted", "json")
        )

    def read(self) -> Live:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._facts.read_bytes(), type=Live)
        return Live()

    def write(self, live: Live) -> None:
        _replace(self._facts, msgspec.json.encode(live))

    def write_frame(self, picture: Image.Image) -> None:
        small, content = picture.copy(), BytesIO()
        small.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BILINEAR)
        small.save(content, "JPEG", quality=85)
        self.wanted.unlink(missing_ok=True)
        _replace(self.frame, content.getvalue())


def _replace(file: Path, content: bytes) -> None:
    """In one step, but without waiting for the disk: these files need not outlast a power cut."""
    draft = file.with_name(f".{file.name}")
    with suppress(OSError):  # A full disk leaves the page stale, and stops no camera.
        draft.write_bytes(content)
        draft.replace(file)
