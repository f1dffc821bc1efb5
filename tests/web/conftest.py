import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness.browser import serving_page
from harness.synthetic import World
from tests.web.operating import CLASSES, look_at_cards, running_review, serving


def draw_slots(folder):
    """Made-up parking slots. To camera5, a free one looks half like a busy one."""
    rng = np.random.default_rng(0)
    for camera, shadow in (("camera9", 0), ("camera5", 30)):
        for number in range(400):
            label = rng.choice(["busy", "free"])
            pixels = rng.normal(120, 25, size=(12, 12))
            pixels[3:9, 4:8] -= 40 if label == "busy" else shadow
            (folder / camera / label).mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            picture.save(folder / camera / label / f"{number:03}.jpg", quality=95)


def look(camera):
    """A camera's refs, and their pictures' pixels as features."""
    files = sorted(camera.glob("*/*.jpg"), key=lambda file: file.name)
    pixels = [np.ravel(Image.open(file).convert("L").resize((8, 8))) for file in files]
    return [file.relative_to(camera).as_posix() for file in files], np.float32(pixels) / 255


@pytest.fixture(scope="session")
def lot(tmp_path_factory):
    """A model of one parking camera that serves another, and one whose lens is covered."""
    folder = tmp_path_factory.mktemp("lot")
    archive = Path(os.environ.get("STREAMDA_TEST_DATA", folder), "cnrpark_pictures.zip")
    if archive.exists():
        zipfile.ZipFile(archive).extractall(folder)
    else:
        draw_slots(folder)
    refs, rows = look(folder / "camera9")
    with serving(folder, rows, [Path(ref).parent.name for ref in refs]) as site:
        for camera in ("camera9", "camera5"):
            refs, rows = look(folder / camera)
            site.client.predict(camera, rows, refs=refs)
        grey = np.random.default_rng(0).normal(rows.mean(), 0.002, rows.shape)
        site.client.predict("covered", grey)
        site.client.sync()
        yield site._replace(pictures=folder)


@pytest.fixture(scope="session")
def lot_link(lot):
    with running_review(lot.daemon, "--pictures", lot.pictures) as link:
        yield link


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    """A daemon for made-up vectors of four classes, and its page. Each test adds its own camera."""
    folder, world = tmp_path_factory.mktemp("yard"), World(classes=4, separation=8)
    rows, labels = world.draw(400, np.random.default_rng(0))
    Image.new("RGB", (64, 64), "teal").save(folder / "0.png")
    for number in range(1, 256):
        os.link(folder / "0.png", folder / f"{number}.png")
    with (
        serving(folder, rows, np.array(CLASSES)[labels]) as site,
        serving_page(site.client, folder) as link,
    ):
        yield site._replace(pictures=folder, link=link, world=world)


@pytest.fixture
def camera(yard, request, rng):
    """The name of a new camera of the yard, whose frames have pictures."""
    name = request.node.name[:60]
    refs = [f"{number}.png" for number in range(256)]
    yard.client.predict(name, yard.world.draw(256, rng)[0], refs=refs)
    yard.client.sync()
    return name


@pytest.fixture
def sheet(browser, yard, camera):
    """The refs and classes on the first sheet of a new camera's review."""
    browser.open(yard.link_to("review", camera=camera))
    return look_at_cards(browser)
