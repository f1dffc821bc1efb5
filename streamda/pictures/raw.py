"""Raw frames, such as a thermal camera's: one channel of 16-bit counts, or of floats.

They use a small part of what their type can hold. One range of values, which the source model
records, is spread from black to white. Scaling each frame by itself would hide which is warmer.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from math import isfinite
from typing import IO

import numpy as np
from PIL import ExifTags, Image

Range = tuple[float, float]  # the values that become black and white

FULL_COUNT = 65_535
NO_READING = (0, FULL_COUNT, -9999)  # what sensors and converters write where they have no value
ODD_FRAMES = 0.02  # the share of frames, at each end, that a measured range need not hold
MARGIN = 0.25  # of a measured range, added at each end for colder and warmer days


def is_raw(picture: Image.Image) -> bool:
    return picture.mode[0] in "IF"


def visible(picture: Image.Image, range: Range | None = None) -> Image.Image:
    """Return a picture in RGB. A raw one is scaled by `range`, its saved range, or its own."""
    if not is_raw(picture):
        return picture
    low, high = range or picture.info.get("range") or measure([picture]) or full_range(picture)
    shares = np.nan_to_num((np.asarray(picture, np.float32) - low) / (high - low))
    return Image.fromarray(np.rint(255 * shares.clip(0, 1)).astype(np.uint8)).convert("RGB")


def save(picture: Image.Image, file: IO[bytes], range: Range, note: str) -> None:
    """Write a raw picture as a TIFF with its values as they are, and a range to show it in."""
    if picture.mode == "I" and 0 <= np.min(values := np.asarray(picture)) <= values.max() < 2**16:
        picture = picture.convert("I;16")  # which is half the size, and opens in more viewers
    picture.save(file, "TIFF", description=f"{note} range={range[0]:.7g},{range[1]:.7g};")


def decoded(picture: Image.Image) -> Image.Image:
    """Convert a raw picture that Pillow has read to mode I or F, with the range from `save`."""
    description = getattr(picture, "tag_v2", {}).get(ExifTags.Base.ImageDescription)
    picture = picture.convert("F" if picture.mode == "F" else "I")
    if found := re.search(r" range=(\S+);", str(description)):
        with suppress(ValueError):
            picture.info["range"] = read_range(found[1])
    return picture


def full_range(picture: Image.Image) -> Range:
    """Return black and white in an ordinary photograph that has this type of pixel."""
    if picture.mode != "F":
        return 0, FULL_COUNT
    return 0, 255 if np.any(np.asarray(picture) > 1) else 1


def measure(frames: Iterable[Image.Image]) -> Range | None:
    """Measure the range of raw frames. Return None for blank ones, or 16-bit photographs."""
    found = [(*ends, full_range(frame)[1]) for frame in frames if (ends := _extremes(frame))]
    if not found:
        return None
    lows, highs, whites = np.array(found, float).T
    low = np.quantile(lows, ODD_FRAMES, method="higher" if len(found) > 16 else "lower")
    high = np.quantile(highs, 1 - ODD_FRAMES, method="lower" if len(found) > 16 else "higher")
    white = float(whites.max())
    if low >= 0 and high <= white and high - low > white / 3:
        return None if white == FULL_COUNT else (0, white)
    margin = MARGIN * (high - low) or 1
    return read_range(f"{low - margin:.7g},{high + margin:.7g}")


def _extremes(frame: Image.Image) -> Range | None:
    """Return the lowest and highest readings that 2 × 2 pixels reach, to ignore dead pixels."""
    values = np.array(frame, np.float32)
    values[np.isin(values, NO_READING) | np.isinf(values)] = np.nan
    corners = np.stack([values[:-1, :-1], values[:-1, 1:], values[1:, :-1], values[1:, 1:]])
    least, most = corners.min(0), corners.max(0)
    if np.isnan(least).all():
        return None
    low, high = sorted([float(np.nanmin(most)), float(np.nanmax(least))])
    return low, high


def read_range(text: str) -> Range:
    with suppress(ValueError):
        low, high = (float(f"{float(end):.7g}") for end in text.split(","))
        if low < high and isfinite(high - low):
            return low, high
    raise ValueError(f"a range is the values of black and white, such as 7800,8400; not {text!r}")
