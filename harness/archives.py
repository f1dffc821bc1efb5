"""The public archives of pictures, which hold a folder for each camera and class."""

import zipfile
from pathlib import Path

import numpy as np

# The folders of the archive "cnrpark".
PARKING_SOURCE, PARKING_CAMERAS = "cameraB", ("camera3", "camera5", "camera9")


def unpack(data: Path, name: str, folder: Path) -> Path:
    """Extract NAME_pictures.zip into the folder, and return that folder."""
    with zipfile.ZipFile(data / f"{name}_pictures.zip") as archive:
        archive.extractall(folder)
    return folder


def in_order(camera: Path) -> list[Path]:
    """Return a camera's pictures of all classes in the order of time, which their names give."""
    return sorted(camera.glob("*/*.jpg"), key=lambda file: file.name)


def classes_of(files: list[Path]) -> np.ndarray:
    """Return each picture's class, which is the name of its folder."""
    return np.array([file.parent.name for file in files])
