"""Cameras' and regions' names where not every letter may stand: in paths and in topics."""

import hashlib
import re
from datetime import datetime

# What `crop_name` ends in.
CROP = re.compile(r"\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z_[\w-]+\.jpg")


def slug(name: str) -> str:
    """The name itself if it is plain and short. Otherwise a hash tells it from its like."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:48]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def crop_name(camera: str, region: str, utc: datetime) -> str:
    """A region's ref, which is also its path in the crop store. Names sort by time."""
    moment = f"{utc:%Y-%m-%dT%H%M%S}.{utc.microsecond // 1000:03}Z"
    return f"{slug(camera)}/{utc:%Y-%m-%d/%H}/{moment}_{slug(region)}.jpg"


def under_camera(ref: str, camera: str) -> str:
    """Where a crop lies once its camera has been renamed to this. Other refs stay as they are."""
    _, *rest = ref.split("/")
    return "/".join([slug(camera), *rest]) if len(rest) == 3 and CROP.fullmatch(rest[-1]) else ref
