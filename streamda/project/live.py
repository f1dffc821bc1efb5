"""The files through which `watch` gives the page each camera's last frame, states and report."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import msgspec
from PIL import Image

from streamda.pictures.names import slug
from streamda.wire.cameras import CameraReport

LONGEST_SIDE = 1280


class Live(msgspec.Struct):
    report: CameraReport | None = None
    states: dict[str, str] = {}  # by region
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
    """Replace a file in one step. It need not outlast a power cut, so this does not sync it."""
    draft = file.with_name(f".{file.name}")
    with suppress(OSError):  # A full disk leaves the page stale, and stops no camera.
        draft.write_bytes(content)
        draft.replace(file)
