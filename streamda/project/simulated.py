"""A drawn car park that stands in for a camera, for those who have none at hand."""

import os
import time
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from streamda.project.folder import Project

SOURCE = "simulated"  # the folder that its frames arrive in
SIZE = WIDTH, HEIGHT = 960, 480
BAYS = [(0.06 + 0.3 * bay, 0.2, 0.34 + 0.3 * bay, 0.92) for bay in range(3)]
STAY_SECONDS = 9  # of each state of a bay
PAINTS = ["#c0392b", "#2e6db4", "#e9ecef", "#1f2429", "#e0a526", "#2f8f6b", "#aab3bd", "#6d3f8f"]


def save_frame(project: Project) -> None:
    """Save this second's frame. Cones appear only once there is a model, as a class it lacks."""
    second, folder = int(time.time()), project.root / SOURCE
    stays = [3 * ((second + 3 * bay) // STAY_SECONDS) + bay for bay in range(len(BAYS))]
    states = ["free", "car", "car", "free", "cones" if project.model.exists() else "car"]
    frame = draw([states[stay % len(states)] for stay in stays], stays)
    noise = Image.effect_noise(SIZE, 64).convert("RGB")  # Without any, a feed counts as frozen.
    folder.mkdir(exist_ok=True)
    Image.blend(frame, noise, 0.04).save(draft := folder / f".{os.getpid()}", "JPEG")
    draft.replace(folder / "latest.jpg")


def draw(states: Sequence[str], seeds: Sequence[int]) -> Image.Image:
    """Draw the car park with "free", "car" or "cones" in each bay, varied by the bay's seed."""
    frame = Image.new("RGB", SIZE, "#585c63")
    pen = ImageDraw.Draw(frame, "RGBA")
    pen.rectangle((0, 0, WIDTH, 56), "#5d8a48")
    pen.rectangle((0, 56, WIDTH, 68), "#c9c7bf")
    scenery = np.random.default_rng(0)  # The same in every frame, so the camera is seen to stay.
    for x, y, radius in scenery.uniform((0, 0, 6), (WIDTH, 36, 20), (60, 3)):  # bushes
        pen.circle((x, y), radius, str(scenery.choice(["#3f6b35", "#2f5429", "#7ba65a"])))
    for x, y, radius in scenery.uniform((0, 72, 1), (WIDTH, HEIGHT, 3), (500, 3)):  # gravel
        pen.circle((x, y), radius, (255, 255, 255, 36))
    for line in range(len(BAYS) + 1):
        left = (0.05 + 0.3 * line) * WIDTH
        pen.rectangle((left - 3, 84, left + 3, HEIGHT - 24), "#e8e6dc")
    for (left, top, right, bottom), state, seed in zip(BAYS, states, seeds, strict=True):
        rng = np.random.default_rng(seed)
        x, y = np.multiply((left + right, top + bottom), SIZE) / 2 + rng.uniform(-12, 12, 2)
        for dx, dy, radius in rng.uniform((-80, -120, 12), (80, 120, 36), (2, 3)):  # puddles
            pen.circle((x + dx, y + dy), radius, (40, 46, 58, 70))
        if state == "car":
            pen.rounded_rectangle((x - 68, y - 128, x + 84, y + 146), 44, (0, 0, 0, 80))
            pen.rounded_rectangle((x - 74, y - 138, x + 74, y + 138), 44, str(rng.choice(PAINTS)))
            pen.rounded_rectangle((x - 60, y - 72, x + 60, y - 26), 14, "#26333f")
            pen.rounded_rectangle((x - 56, y + 68, x + 56, y + 102), 12, "#26333f")
            for side in (-44, 44):
                pen.ellipse((x + side - 14, y - 132, x + side + 14, y - 116), "#fff6cf")
        for dx, dy in [(-70, 110), (70, 110), (0, -20)] if state == "cones" else []:
            pen.regular_polygon((x + dx, y + dy - 20, 68), 3, fill="#f2681c")
            pen.rectangle((x + dx - 24, y + dy - 42, x + dx + 24, y + dy - 26), "white")
    return frame
