"""Reading a picture as a person sees it: upright, and in RGB unless it is a raw frame."""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from streamda.pictures.raw import decoded, is_raw

MAX_PIXELS = 120_000_000  # over what phones and panoramic cameras save
# Pillow knows more formats, and hands some of those to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")

# Each of Pillow's warnings becomes a refusal below, or is about metadata that is not needed.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Unreadable(ValueError):
    """A picture or a video that cannot be used. The message says why, without naming it."""


def read_picture(file: Path | bytes, least_side: int | None = None) -> Image.Image:
    """Decode a picture. A large JPEG may come out as small as `least_side`, which is faster."""
    with _opened(file) as opened:
        picture = _repeated_counts(file, opened) or opened
        if least_side:
            picture.draft(None, (least_side, least_side))
        picture.load()
        with suppress(Exception):  # damaged metadata does not spoil the picture
            ImageOps.exif_transpose(picture, in_place=True)
        return _in_rgb(picture)


def holds_raw(path: Path) -> bool:
    """Whether the file is a raw frame. Its header tells, unless it has three 16-bit channels."""
    with suppress(Unreadable), _opened(path) as picture:
        return is_raw(picture) or bool(_repeated_counts(path, picture))
    return False


def checksum(content: bytes) -> str:
    """Return the checksum by which a ref tells apart pictures that were saved under one name."""
    return f"{zlib.crc32(content):08x}"


def time_taken(path: Path) -> datetime | None:
    """Return the time in a picture's EXIF data, on the camera's own clock, if it has one."""
    with suppress(Unreadable), _opened(path) as picture:
        # Asked for EXIF that its header lacks, a PNG would be decoded in full.
        if picture.format == "PNG" and "exif" not in picture.info:
            return None
        exif = picture.getexif().get_ifd(ExifTags.IFD.Exif)
        taken = datetime.strptime(exif[ExifTags.Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
        digits = str(exif.get(ExifTags.Base.SubsecTimeOriginal, "")).strip(" \0")
        return taken + timedelta(seconds=float(f"0.{digits}") if digits.isdigit() else 0)
    return None


@contextmanager
def _opened(file: Path | bytes) -> Iterator[ImageFile.ImageFile]:
    source = BytesIO(file) if isinstance(file, bytes) else file
    try:
        with Image.open(source, formats=FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield picture
    except Image.DecompressionBombError:
        raise Unreadable(f"it has over {MAX_PIXELS // 10**6} million pixels") from None
    except UnidentifiedImageError:
        if isinstance(file, Path) and file.suffix.lower() in (".heic", ".heif"):
            raise Unreadable("it is HEIC; save it as JPEG") from None
        raise Unreadable("it is damaged, or not a picture") from None
    except Exception as error:  # Pillow's decoders raise errors of many kinds
        raise Unreadable(getattr(error, "strerror", None) or f"it is damaged: {error}") from None


def _repeated_counts(file: Path | bytes, picture: ImageFile.ImageFile) -> Image.Image | None:
    """Return the raw frame, if the file holds one in each of three 16-bit channels.

    Pillow keeps only the high bytes of such a file. In the other byte order, it gives the low ones.
    """
    layout = re.search(r"RGB;16(.)", str(picture.tile[:1]))
    if not layout or np.ptp(high := np.asarray(picture), axis=2).any():
        return None
    other = "RGB;16L" if layout[1] == "B" else "RGB;16B"
    with _opened(file) as again:
        again.tile = [
            tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
            for tile in again.tile
        ]
        low = np.asarray(again)
    counts = Image.fromarray(256 * high[..., 0].astype(np.int32) + low[..., 0])
    counts.info = picture.info  # which may say how to turn it upright
    return counts


def _in_rgb(picture: Image.Image) -> Image.Image:
    if is_raw(picture):  # Only a model's range can say what is black and what is white.
        return decoded(picture)
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("RGB")
