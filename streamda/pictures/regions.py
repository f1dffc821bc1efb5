"""Named rectangles of a camera's frame, each of which becomes one row."""

import math
from collections.abc import Mapping
from typing import TypeAlias

from PIL import Image, ImageDraw

from streamda.pictures.raw import visible
from streamda.pictures.stills import Unreadable

# Left, top, right and bottom: in pixels, or as shares of the frame if none is over 1.
Box: TypeAlias = tuple[float, float, float, float]
Regions: TypeAlias = Mapping[str, Box]
Pixels: TypeAlias = tuple[int, int, int, int]
Size: TypeAlias = tuple[int, int]  # width and height

WHOLE_FRAME: Regions = {"frame": (0, 0, 1, 1)}
SHAPE_TOLERANCE = 0.025  # Encoders round to whole blocks, so that 640 x 360 becomes 640 x 352.


def check_box(box: Box) -> None:
    left, top, right, bottom = box
    if not (0 <= left < right < 1e6 and 0 <= top < bottom < 1e6):
        raise ValueError(
            "a region is [left, top, right, bottom], counted from the top left corner, with "
            "right over left and bottom over top"
        )
    if max(box) > 1 and any(0 < side < 1 for side in box):
        raise ValueError("a region is in pixels or in shares of the frame, but not in both")


def fragment(box: Box) -> str:
    """Return the region as a media fragment, by which a ref names a part of a picture."""
    left, top, right, bottom = box
    unit, scale = ("percent:", 100) if max(box) <= 1 else ("", 1)
    sides = left, top, right - left, bottom - top
    return f"xywh={unit}" + ",".join(f"{round(scale * side, 3):g}" for side in sides)


def same_shape(size: Size, other: Size) -> bool:
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=SHAPE_TOLERANCE)


def in_shares(box: Box, size: Size) -> Box:
    across, down = (1, 1) if max(box) <= 1 else size
    return box[0] / across, box[1] / down, box[2] / across, box[3] / down


def in_pixels(box: Box, size: Size) -> Pixels:
    across, down = size if max(box) <= 1 else (1, 1)
    left, top = int(box[0] * across + 1e-6), int(box[1] * down + 1e-6)
    return left, top, max(round(box[2] * across), left + 1), max(round(box[3] * down), top + 1)


def place(regions: Regions, size: Size, drawn_on: Size | None = None) -> dict[str, Pixels]:
    """Return the regions' pixels in a frame. `drawn_on` is the size that they were written for."""
    drawn_on = drawn_on or size
    if not same_shape(size, drawn_on):
        raise Unreadable(
            f"its frame is {size[0]} x {size[1]}, and its regions were drawn on another shape, "
            f"{drawn_on[0]} x {drawn_on[1]}; check them, and set size = {list(size)}"
        )
    for name, box in regions.items():
        _, _, right, bottom = in_pixels(box, drawn_on)
        if right > drawn_on[0] or bottom > drawn_on[1]:
            raise Unreadable(
                f"the region {name!r} reaches outside the frame, which is {drawn_on[0]} x "
                f"{drawn_on[1]}"
            )
    return {name: in_pixels(in_shares(box, drawn_on), size) for name, box in regions.items()}


def crop(frame: Image.Image, regions: Regions) -> list[Image.Image]:
    return [frame.crop(box) for box in place(regions, frame.size).values()]


def draw(frame: Image.Image, regions: Regions) -> Image.Image:
    drawn = visible(frame).copy()
    pen = ImageDraw.Draw(drawn)
    line, letters = max(frame.width // 500, 2), max(frame.width // 70, 12)
    boxes = {name: in_pixels(box, frame.size) for name, box in regions.items()}
    for left, top, right, bottom in boxes.values():
        pen.rectangle((left, top, right - 1, bottom - 1), outline="yellow", width=line)
    for name, (left, top, _, _) in boxes.items():
        corner = left + 2 * line, top + line
        pen.text(corner, name, "yellow", font_size=letters, stroke_width=2, stroke_fill="black")
    return drawn
