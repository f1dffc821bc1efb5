"""Named rectangles of a camera's frame, each of which becomes one row."""

from collections.abc import Mapping
from typing import TypeAlias

from PIL import Image, ImageDraw

from streamda.pictures.raw import visible
from streamda.pictures.stills import Unreadable

# Left, top, right and bottom: in pixels, or as shares of the frame if none is over 1.
Box: TypeAlias = tuple[float, float, float, float]
Regions: TypeAlias = Mapping[str, Box]

WHOLE_FRAME: Regions = {"frame": (0, 0, 1, 1)}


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
    """The region as a media fragment, by which a ref says what to show of a picture."""
    left, top, right, bottom = box
    unit, scale = ("percent:", 100) if max(box) <= 1 else ("", 1)
    sides = left, top, right - left, bottom - top
    return f"xywh={unit}" + ",".join(f"{round(scale * side, 3):g}" for side in sides)


def crop(frame: Image.Image, regions: Regions) -> list[Image.Image]:
    boxes = {name: _in_pixels(box, frame) for name, box in regions.items()}
    for name, (_, _, right, bottom) in boxes.items():
        if right > frame.width or bottom > frame.height:
            raise Unreadable(
                f"the region {name!r} reaches outside the frame, which is {frame.width} x "
                f"{frame.height}"
            )
    return [frame.crop(box) for box in boxes.values()]


def draw(frame: Image.Image, regions: Regions) -> Image.Image:
    drawn = visible(frame).copy()
    pen = ImageDraw.Draw(drawn)
    line, letters = max(frame.width // 500, 2), max(frame.width // 70, 12)
    boxes = {name: _in_pixels(box, frame) for name, box in regions.items()}
    for left, top, right, bottom in boxes.values():
        pen.rectangle((left, top, right - 1, bottom - 1), outline="yellow", width=line)
    for name, (left, top, _, _) in boxes.items():
        corner = left + 2 * line, top + line
        pen.text(corner, name, "yellow", font_size=letters, stroke_width=2, stroke_fill="black")
    return drawn


def _in_pixels(box: Box, frame: Image.Image) -> tuple[int, int, int, int]:
    across, down = frame.size if max(box) <= 1 else (1, 1)
    left, top = int(box[0] * across), int(box[1] * down)
    return left, top, max(round(box[2] * across), left + 1), max(round(box[3] * down), top + 1)
