"""Notices from a camera's frames that it has moved."""

from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from streamda.cameras.changes import ChangeDetector
from streamda.cameras.crops import write_picture
from streamda.cameras.feeds import Frame
from streamda.cameras.registration import Match, Motion, match, working_size
from streamda.cameras.views import AFTER, BEFORE, Reference, View, load_view
from streamda.daemon import logs
from streamda.pictures.cache import key_of
from streamda.pictures.cameras_file import Camera
from streamda.pictures.regions import WHOLE_FRAME, Box, Size, draw, in_shares
from streamda.wire.cameras import WORDS_CHARACTERS, Move

MOVED = 0.025  # of the frame: a region that has slid so far makes the camera count as moved
STEP = 0.005  # of the frame's width: motions that are closer count as the same
SIGHTINGS = 4  # frames that must show the same new motion, so that a shake passes
EVERY_FRAMES, QUIET_SECONDS = 3, 30  # between two looks, while the picture changes or does not
CLEAR_SUPPORT = 0.6  # A frame that matches no reference so well may become one,
REFERENCE_SECONDS, REFERENCES = 60, 6  # at most so often, and as one of so many.
SHOWN_SIDE = 1280  # of the pictures before and after


class MoveDetector:
    """Keeps a camera's `view` up to date, in memory and in `folder`."""

    def __init__(self, camera: Camera, folder: Path) -> None:
        self._folder, self._changes = folder, ChangeDetector([(0, 0, 1, 1)], QUIET_SECONDS)
        source = (
            camera.source_without_secrets if camera.is_address else Path(camera.source).resolve()
        )
        self.view = View(key_of(str(source)), camera.regions)
        if (old := load_view(folder)) and old.source == self.view.source:
            same = dict(old.regions.items() & camera.regions.items())
            if same or old.regions == camera.regions:  # Otherwise all were drawn on a new view.
                self.view, old.regions = old, same if old.move else camera.regions
        self._sightings: list[Motion] = []
        self._frames_to_skip, self._is_suspicious = 0, False
        self._waiting_since: float | None = None  # to add a reference

    def realigned(self) -> dict[str, Box] | None:
        """Return the new regions once, after `realign` has moved them."""
        if self.view.move and not (self._folder / AFTER).exists():
            saved = load_view(self._folder)
            if saved and saved.source == self.view.source and not saved.references:
                self.view, self._is_suspicious = saved, True
                return saved.regions
        return None

    def look(self, frame: Frame, now: float) -> None:
        """Compare a frame with the references, if that is worth its cost. `now` is a Unix time."""
        self._frames_to_skip -= 1
        if not self._is_suspicious and (
            self._frames_to_skip > 0 or not self._changes.due(frame.planes[:1], frame.arrived)[0]
        ):
            return
        view, self._frames_to_skip, self._is_suspicious = self.view, EVERY_FRAMES, False
        view.working_size = view.working_size or working_size(*frame.size)
        reference, found = self._best_match(grey := _grey(frame, view.working_size))
        motion = reference.motion.then(found.motion) if reference else view.motion
        if reference and motion.distance(view.motion) > STEP:
            self._sightings = [x for x in self._sightings if x.distance(motion) < STEP] + [motion]
            self._is_suspicious, self._waiting_since = len(self._sightings) < SIGHTINGS, now
            if not self._is_suspicious:
                self._believe(motion, reference, frame, now)
            return
        if reference:
            reference.matched, self._sightings = now, []
        if found.support >= CLEAR_SUPPORT or self._waiting_since is None:
            self._waiting_since = now
        if not view.references or abs(now - self._waiting_since) > REFERENCE_SECONDS:
            if len(view.references) == REFERENCES:
                view.references.remove(min(view.references[1:], key=lambda each: each.matched))
            view.references.append(Reference(grey.tobytes(), _shown(frame), motion, now))
            self._waiting_since = now
            self._save({})

    def _best_match(self, grey: NDArray[np.uint8]) -> tuple[Reference | None, Match]:
        """Try the reference that matched last, and then the others from the oldest on."""
        best: tuple[Reference | None, Match] = None, Match()
        latest = max(self.view.references, key=lambda each: each.matched, default=None)
        for reference in sorted(self.view.references, key=lambda each: each is not latest):
            before = np.frombuffer(reference.grey, np.uint8).reshape(grey.shape)
            found = match(before.astype(np.float32), grey.astype(np.float32))
            if found.support > best[1].support:
                best = reference, found
            if found.support >= CLEAR_SUPPORT:
                break
        return best

    def _believe(self, motion: Motion, reference: Reference, frame: Frame, now: float) -> None:
        view, earlier, self._sightings = self.view, self.view.move, []
        # A later reference that matched nothing may have been taken after the camera moved.
        del view.references[view.references.index(reference) + 1 :]
        view.motion, view.move, view.size, reference.matched = motion, None, frame.size, now
        view.shares = {name: in_shares(box, frame.size) for name, box in frame.boxes.items()}
        slid = max(abs(view.slide(view.shares[name])) for name in view.regions or WHOLE_FRAME)
        pictures = {}
        if slid >= MOVED:
            slide, since = view.slide((0, 0, 1, 1)), earlier.since if earlier else now
            paths = (str(self._folder.absolute() / x)[-WORDS_CHARACTERS:] for x in (BEFORE, AFTER))
            view.move = Move(slide.real, slide.imag, slid, since, *paths)
            pictures = {AFTER: _shown(frame)} | ({} if earlier else {BEFORE: reference.picture})
        self._save(pictures)

    def _save(self, pictures: dict[str, bytes]) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            for name, content in pictures.items():
                write_picture(self._folder / name, content)
            self.view.save(self._folder)
        except OSError as error:
            logs.warning("view not saved", cause=str(error))


def _grey(frame: Frame, size: Size) -> NDArray[np.uint8]:
    """The frame's first plane, stretched from black to white, since a raw one has no such range."""
    plane = frame.planes[0]
    whole = Image.fromarray(plane if plane.dtype == np.uint8 else np.nan_to_num(plane).astype("f"))
    grey = np.asarray(whole.resize(size, Image.Resampling.BOX), float)
    return np.asarray(np.interp(grey, np.quantile(grey, (0.001, 0.999)), (0, 255)), np.uint8)


def _shown(frame: Frame) -> bytes:
    picture, content = draw(frame.picture, frame.boxes), BytesIO()
    picture.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
    picture.save(content, "JPEG", quality=85)
    return content.getvalue()
