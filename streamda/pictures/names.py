"""Makes the names of cameras and regions safe for use in paths and MQTT topics."""

import hashlib
import re
from datetime import datetime

# What `crop_name` ends in.
CROP = re.compile(r"\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z_[\w-]+\.(?:jpg|tif)")


def slug(name: str) -> str:
    """Return a plain, short name as it is. Any other is made plain, and unique by a hash."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:48]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def crop_name(camera: str, region: str, utc: datetime, raw: bool = False) -> str:
    """Return a region's ref, which is also its path in the crop store. Refs sort by time."""
    moment = f"{utc:%Y-%m-%dT%H%M%S}.{utc.microsecond // 1000:03}Z"
    return f"{slug(camera)}/{utc:%Y-%m-%d/%H}/{moment}_{slug(region)}.{'tif' if raw else 'jpg'}"


def crop_ref(camera_slug: str, name: str) -> str:
    """Return a crop's ref, given the name of its file."""
    return f"{camera_slug}/{name[:10]}/{name[11:13]}/{name}"


def is_crop(ref: str) -> bool:
    return bool(re.fullmatch(rf"[\w-]+/[\d-]+/\d\d/{CROP.pattern}", ref))


def under_camera(ref: str, camera: str) -> str:
    """Return a crop's ref once its camera has this new name. Other refs stay as they are."""
    return f"{slug(camera)}/{ref.partition('/')[2]}" if is_crop(ref) else ref
