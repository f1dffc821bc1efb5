"""Videos of a fixed camera, tiled from the parking slots of cnrpark_pictures.zip."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from PIL import Image

from harness.archives import in_order
from harness.pictures import tile
from streamda.pictures.stills import read_picture


class Lot(NamedTuple):
    """A camera's slots side by side. Its scenes were taken half an hour or a night apart."""

    scenes: list[Image.Image]
    boxes: dict[str, list[int]]
    labels: np.ndarray  # scenes × slots


def parking_lot(folder):
    by_time = defaultdict(list)
    for path in in_order(folder):
        by_time[path.stem.rpartition("_")[0]].append(path)
    tiled = [tile([read_picture(path) for path in paths], 5) for paths in by_time.values()]
    labels = np.array([[path.parent.name for path in paths] for paths in by_time.values()])
    boxes = {f"slot{number}": box for number, box in enumerate(tiled[0][1])}
    return Lot([scene for scene, _ in tiled], boxes, labels)


def noisy(picture, rng, noise):
    """The picture under a sensor's fresh noise, of this deviation in grey levels."""
    pixels = np.asarray(picture, np.float32)
    pixels = pixels + noise * rng.standard_normal(pixels.shape, np.float32)
    return Image.fromarray(np.clip(pixels + 0.5, 0, 255).astype(np.uint8))


def bumped(picture, right, down, degrees=0.0, zoom=1.0):
    """The scene slid by these shares of the frame. Its mirror image fills the gap."""
    width, height = picture.size
    padded = np.pad(picture, ((height, height), (width, width), (0, 0)), "symmetric")
    back = np.exp(-1j * np.radians(degrees)) / zoom
    middle = complex(width, height) / 2
    origin = 3 * middle - back * (middle + complex(right * width, down * height))
    matrix = back.real, -back.imag, origin.real, back.imag, back.real, origin.imag
    return Image.fromarray(padded).transform(
        picture.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    )
