"""Notices from a camera's frames that it has moved."""

from io import BytesIO
from math import hypot
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from streamda.cameras.changes import ChangeDetector
from streamda.cameras.crops import write_picture
from streamda.cameras.registration import Match, Motion, match, working_size
from streamda.cameras.views import AFTER, BEFORE, Reference, View, load_view
from streamda.daemon import logs
from streamda.pictures.cache import key_of
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Frame
from streamda.pictures.regions import WHOLE_FRAME, Box, Pixels, Size, draw, in_shares
from streamda.wire.cameras import WORDS_CHARACTERS, Move

# How far a region may slide at once, and in all, since a camera on a pole sways from day to day.
BUMP, SWAY = 0.025, 0.04  # shares of the side of a square as large as the frame
STEP = 0.005  # of the frame's width: motions that are closer count as the same
SIGHTINGS = 4  # frames that must show the same new motion, so that a shake passes
EVERY_FRAMES, QUIET_SECONDS = 3, 30  # between two looks, while the picture changes or does not
REFERENCE_SECONDS, REFERENCES = 60, 6  # A frame is compared this often with this many references,
CLEAR_SUPPORT = 0.6  # and becomes one if it matches none so well.
SHOWN_SIDE = 1280  # of the pictures before and after


class MoveDetector:
    """Keeps a camera's `view` up to date, in memory and in `folder`."""

    def __init__(self, camera: Camera, folder: Path) -> None:
        self._folder, self._changes = folder, ChangeDetector([(0, 0, 1, 1)], QUIET_SECONDS)
        self.view = View(key_of(camera.identity), camera.regions)
        if (old := load_view(folder)) and old.source == self.view.source:
            same = dict(old.regions.items() & camera.regions.items())
            if same or old.regions == camera.regions:  # Otherwise all were drawn on a new view.
                self.view, old.regions = old, same if old.move else camera.regions
        self._sightings: list[Motion] = []
        self._last: Reference | None = None
        self._frames_to_skip, self._checked_at, self._lost_at = 0, 0.0, 0.0

    def realigned(self) -> dict[str, Box] | None:
        """Return the new regions once, after `realign` has moved them."""
        if self.view.move and not (self._folder / AFTER).exists():
            saved = load_view(self._folder)
            if saved and saved.source == self.view.source and not saved.references:
                self.view, self._last, self._sightings = saved, None, []
                return saved.regions
        return None

    def look(self, frame: Frame, boxes: dict[str, Pixels], now: float) -> None:
        """Compare a frame with earlier ones, if that is worth its cost. `now` is a Unix time.

        The last frame that was looked at is the most alike, so it shows a bump best. The view's
        references show a slow sag, and a bump that came while nothing could be seen.
        """
        self._frames_to_skip -= 1
        is_calm = self._last and not self._sightings
        if is_calm and (self._frames_to_skip > 0 or not self._changes.due(frame.planes[:1], now)):
            return
        view, self._frames_to_skip = self.view, EVERY_FRAMES
        view.working_size = view.working_size or working_size(*frame.size)
        grey = _grey(frame, view.working_size)
        is_time = self._last is not None and abs(now - self._checked_at) > REFERENCE_SECONDS
        reference, (support, motion) = self._last, _locate(grey, self._last)
        if not support:
            self._lost_at = now
        is_known, is_unclear = False, self._sightings or support < CLEAR_SUPPORT
        for stored in view.references if is_time or is_unclear else ():
            found = _locate(grey, stored)
            # While each frame follows from the last, the scene cannot have jumped.
            may_be = stored.matched < self._lost_at or found.motion.distance(motion) < 2 * STEP
            if may_be and (found.support > support or found.support >= CLEAR_SUPPORT):
                reference, (support, motion) = stored, found
                if is_known := support >= CLEAR_SUPPORT:
                    break
        if is_time or not self._last:
            self._checked_at = now

        if reference and support and motion.distance(view.motion) > STEP:
            self._sightings = [x for x in self._sightings if x.distance(motion) < STEP] + [motion]
            if len(self._sightings) < SIGHTINGS:
                return
            view.size, view.shares = frame.size, {x: in_shares(boxes[x], frame.size) for x in boxes}
            self._believe(motion, reference, _shown(frame, boxes), now)
        elif not view.references or (is_time and not is_known):
            if len(view.references) == REFERENCES:
                view.references.remove(min(view.references[1:], key=lambda each: each.matched))
            shown = _shown(frame, boxes)
            view.references.append(Reference(grey.tobytes(), shown, view.motion, now))
            self._save({})
        if reference and is_known:
            reference.matched = now
        shown = max(view.references, key=lambda each: each.matched).picture
        self._last, self._sightings = Reference(grey.tobytes(), shown, view.motion, now), []

    def _believe(self, motion: Motion, reference: Reference, shown: bytes, now: float) -> None:
        """Take the new motion as true, and report a move if the regions have slid too far."""
        view, earlier = self.view, self.view.move
        if reference in view.references:  # Later ones may date from after a move that went unseen.
            del view.references[view.references.index(reference) + 1 :]
        view.motion, view.move = motion, None
        boxes = [view.shares[name] for name in view.regions or WHOLE_FRAME]
        stretch, pictures = (view.size[0] / view.size[1]) ** 0.5, {}

        def farthest(since: Motion) -> float:
            slides = (view.slide(box, since) for box in boxes)
            return max(hypot(each.real * stretch, each.imag / stretch) for each in slides)

        if farthest(view.rest) < BUMP and farthest(Motion()) < SWAY:
            view.rest = motion
        else:
            slide, slid = view.slide((0, 0, 1, 1)), max(abs(view.slide(box)) for box in boxes)
            paths = (str(self._folder.absolute() / x)[-WORDS_CHARACTERS:] for x in (BEFORE, AFTER))
            since = earlier.since if earlier else now
            view.move = Move(slide.real, slide.imag, slid, since, *paths)
            pictures = {AFTER: shown} | ({} if earlier else {BEFORE: reference.picture})
        self._save(pictures)

    def _save(self, pictures: dict[str, bytes]) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            for name, content in pictures.items():
                write_picture(self._folder / name, content)
            self.view.save(self._folder)
        except OSError as error:
            logs.warning("view not saved", cause=str(error))


def _locate(grey: NDArray[np.uint8], reference: Reference | None) -> Match:
    """Return the scene's motion since the regions were drawn, going by this reference."""
    if not reference:
        return Match()
    before = np.frombuffer(reference.grey, np.uint8).reshape(grey.shape)
    support, motion = match(before.astype(np.float32), grey.astype(np.float32))
    return Match(support, reference.motion.then(motion))


def _grey(frame: Frame, size: Size) -> NDArray[np.uint8]:
    """Return the first plane, stretched from black to white, since a raw one has no such range."""
    plane = frame.planes[0]
    whole = Image.fromarray(plane if plane.dtype == np.uint8 else np.nan_to_num(plane).astype("f"))
    grey = np.asarray(whole.resize(size, Image.Resampling.BOX), float)
    return np.asarray(np.interp(grey, np.quantile(grey, (0.001, 0.999)), (0, 255)), np.uint8)


def _shown(frame: Frame, boxes: dict[str, Pixels]) -> bytes:
    picture, content = draw(frame.picture, boxes), BytesIO()
    picture.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
    picture.save(content, "JPEG", quality=85)
    return content.getvalue()
