"""How a picture becomes a backbone's input."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import floor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from streamda.arrays import Matrix
from streamda.pictures import raw

Size = tuple[int, int]  # width and height

MAX_SIDE = 2048
# For each channel, the mean and the deviation to take out of pixels that run from 0 to 1.
# /bgr says that the blue channel comes first.
PIXELS = {
    "imagenet": "0.485,0.456,0.406/0.229,0.224,0.225",
    "unit": "0,0,0/1,1,1",
    "signed": "0.5,0.5,0.5/0.5,0.5,0.5",
    "raw": "0,0,0/0.00392157,0.00392157,0.00392157",
    "caffe": "0.407604,0.457957,0.48502/0.00392157,0.00392157,0.00392157/bgr",
}


@dataclass(frozen=True)
class Preprocessing:
    size: Size = (224, 224)
    pixels: str = "imagenet"  # a name in PIXELS, or numbers as there
    stretch: bool = True  # if false, the longer sides are cut off
    centre: float = 1.0  # the share of each side that is kept; above 1, black is added
    resample: str = "bicubic"
    rounded: bool = False  # whether an odd margin is halved as torchvision does, not rounded down
    range: raw.Range | None = None  # the values of a raw frame that become black and white

    def __post_init__(self) -> None:
        if not all(0 < side <= MAX_SIDE for side in self.size):
            raise ValueError(f"a backbone's input has sides of 1 to {MAX_SIDE:,} pixels")
        if not 0 < self.centre < 2 or self.resample.upper() not in Image.Resampling.__members__:
            raise ValueError(f"streamda does not know this preprocessing: {self}")
        _statistics(self.pixels)

    def resize(self, picture: Image.Image) -> NDArray[np.uint8]:
        """Resize a decoded picture to the input's size, as height × width × 3 bytes."""
        if raw.is_raw(picture):
            picture = raw.visible(picture, self.range or raw.full_range(picture))
        width, height = self.size
        across, down = width / self.centre / picture.width, height / self.centre / picture.height
        if not self.stretch:
            across = down = max(across, down)
        # Whole pixels of the resized picture, as in the libraries that backbones are trained with.
        full_width = int(picture.width * across + 1e-3)
        full_height = int(picture.height * down + 1e-3)
        whole = round if self.rounded else floor
        left, top = whole((full_width - width) / 2), whole((full_height - height) / 2)
        resample = Image.Resampling[self.resample.upper()]
        if full_width < width or full_height < height:
            full = picture.resize((full_width, full_height), resample)
            return np.asarray(full.crop((left, top, left + width, top + height)))
        kept = np.array([[left, top], [left + width, top + height]])
        box = kept * picture.size / (full_width, full_height)
        return np.asarray(picture.resize(self.size, resample, tuple(box.flat)))

    @cached_property
    def statistics(self) -> Matrix:
        """A row of the channels' means, and a row of their deviations, for pixels from 0 to 1."""
        return _statistics(self.pixels)

    @property
    def blue_first(self) -> bool:
        return PIXELS.get(self.pixels, self.pixels).endswith("/bgr")

    def normalise(self, batch: NDArray[np.uint8]) -> Matrix:
        """Scale a batch of pictures × channels × height × width bytes. One channel means grey."""
        mean, deviation = self.statistics[:, : batch.shape[1], None, None]
        scaled: Matrix = (batch[:, ::-1] if self.blue_first else batch).astype(np.float32)
        scaled -= 255 * mean
        scaled /= 255 * deviation
        return scaled


def read_size(text: str) -> Size:
    if not (match := re.fullmatch(r"(\d+)(?:[x×](\d+))?", text.strip().lower())):
        raise ValueError(f"a size is one side or both, such as 224 or 320x240, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def read_pixels(text: str) -> str:
    """Check a value of --pixels, and spell it so that equal scalings have the same text."""
    mean, deviation = _statistics(text)
    return text if text in PIXELS else spell_pixels(mean, deviation, text.endswith("/bgr"))


def spell_pixels(mean: Any, deviation: Any, blue_first: bool = False) -> str:
    numbers = "/".join(",".join(f"{x:.6g}" for x in values) for values in (mean, deviation))
    numbers += "/bgr" * blue_first
    return next((name for name, known in PIXELS.items() if known == numbers), numbers)


def _statistics(pixels: str) -> Matrix:
    with suppress(ValueError):
        halves = PIXELS.get(pixels, pixels).removesuffix("/bgr").split("/")
        values = np.array([half.split(",") for half in halves], np.float32)
        if values.shape == (2, 3) and np.isfinite(values).all() and (values[1] > 0).all():
            return values
    raise ValueError(
        f"--pixels is {', '.join(PIXELS)}, or three means and deviations such as "
        f"{PIXELS['imagenet']}, perhaps with /bgr; not {pixels!r}"
    )
