"""The preprocessing that a backbone declares: in Hugging Face's files, timm's, or Ultralytics'."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from streamda.model.graphs import config_file
from streamda.pictures.backbone.preprocessing import Preprocessing, spell_pixels

# In these processors' older files, a lone number is the shorter side. In others it is both sides.
_KEEP_SHAPE = {"Bit", "CLIP", "ChineseCLIP", "Levit", "MobileNetV1", "MobileNetV2", "MobileViT"}
_OTHER_STEPS = ("do_pad", "do_thumbnail", "do_color_quantize", "keep_aspect_ratio")


def of_onnx(path: Path, metadata: Mapping[str, str]) -> Preprocessing:
    """Read an ONNX file's preprocessing from its metadata or a file beside it, or assume it."""
    if metadata.get("task", "classify") != "classify" and "imgsz" in metadata:
        raise ValueError(
            f"{path} is an Ultralytics model for the task '{metadata['task']}', which gives no "
            "vector for a picture; export a classifier, such as yolo11n-cls"
        )
    config = path
    try:
        if "imgsz" in metadata:
            height, width = map(int, json.loads(metadata["imgsz"]))
            return Preprocessing((width, height), "unit", width != height, 1, "bilinear", True)
        if {"stride", "names"} <= metadata.keys():  # YOLOv5 writes only these two
            return Preprocessing(stretch=False, resample="bilinear")
        if (config := config_file(path, "preprocessor_config.json")).is_file():
            return of_hugging_face(json.loads(config.read_bytes()))
        config = config_file(path, "config.json")
        if config.is_file() and b'"pretrained_cfg"' in config.read_bytes():
            return of_timm(json.loads(config.read_bytes())["pretrained_cfg"])
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot use the preprocessing in {config}: {cause}") from None
    return Preprocessing()


def of_timm(config: Mapping[str, Any]) -> Preprocessing:
    (_, height, width), mode = config["input_size"], config.get("crop_mode", "center")
    if mode not in ("center", "squash"):
        raise ValueError(f"streamda does not have the crop mode {mode!r}")
    centre = _share(width, int(width / config.get("crop_pct", 0.875)))
    pixels, resample = spell_pixels(config["mean"], config["std"]), config["interpolation"]
    return Preprocessing((width, height), pixels, mode == "squash", centre, resample, True)


def of_hugging_face(config: Mapping[str, Any]) -> Preprocessing:
    """Read preprocessor_config.json, whose keys mean different things to different processors."""
    if timm := config.get("data_config"):
        return of_timm(timm)
    if steps := [step for step in _OTHER_STEPS if config.get(step)]:
        raise ValueError(f"streamda does not have the step {steps[0]}")
    name = config.get("image_processor_type") or config.get("feature_extractor_type") or ""
    kind, given = re.sub("(Image|Feature).*", "", name), config["size"]
    resized = size = _sides(given)
    stretch = kind not in _KEEP_SHAPE if isinstance(given, int) else "shortest_edge" not in given
    if config.get("do_center_crop"):
        size = _sides(config["crop_size"])
    side = resized[0]
    if kind == "Levit" and not stretch:
        side = int(256 / 224 * side)
    elif share := config.get("crop_pct") or (0.875 if kind == "ConvNext" else None):
        stretch = kind != "PoolFormer" and side >= 384
        side = side if stretch else int(side / share)
    resample = Image.Resampling(config.get("resample", Image.Resampling.BILINEAR)).name.lower()
    return Preprocessing(size, _pixels(config, kind), stretch, _share(size[0], side), resample)


def _pixels(config: Mapping[str, Any], kind: str) -> str:
    """Combine all of a processor's steps on a pixel's value into one mean and one deviation."""
    scale = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    mean, deviation = np.full(3, 1.0 if config.get("rescale_offset") else 0.0), np.ones(3)
    if kind != "MobileViT" and config.get("do_normalize", True):
        mean, deviation = mean + config["image_mean"], deviation * config["image_std"]
    if config.get("include_top", kind == "EfficientNet"):
        deviation = deviation * config["image_std"]
    blue_first = config.get("do_flip_channel_order", kind == "MobileViT")
    return spell_pixels(mean / scale, deviation / scale, blue_first)


def _share(kept: int, resized: int) -> float:
    """Return the share that is kept, rounded down to six digits, so that no pixel is lost."""
    digits = 10**6 if kept < resized else 10**5
    return kept * digits // resized / digits


def _sides(size: int | Mapping[str, int]) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    if "shortest_edge" in size:
        return size["shortest_edge"], size["shortest_edge"]
    return size["width"], size["height"]
