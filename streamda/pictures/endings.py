"""Tells pictures and videos by their file names, without importing any decoder."""

from pathlib import Path

_PICTURES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif"),
    *(".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".heic", ".heif"),
}
_VIDEOS = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mjpeg", ".mjpg", ".h264", ".h265", ".hevc", ".dav"),
}


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _PICTURES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEOS


def needs_a_backbone(path: Path) -> bool:
    return path.is_dir() or is_picture(path) or is_video(path)


def stream_name(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem
