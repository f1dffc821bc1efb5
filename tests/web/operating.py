"""A real daemon, a real `streamda review`, and a person at its cards."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from harness.daemons import Daemon, running_daemon, wait_for
from harness.synthetic import World
from streamda import Client, SourceModel

CLASSES = ["bus", "car", "éléphant", "van"]
GLANCE_SECONDS = 0.45  # new cards ignore keys for a moment
# The codes by which WebDriver names keys.
ENTER, DELETE, ESCAPE, TAB, SHIFT = "\ue007", "\ue017", "\ue00c", "\ue004", "\ue008"
LEFT, RIGHT, DOWN, HOME, UNDO = "\ue012", "\ue014", "\ue015", "\ue011", "\ue009z"


class Site(NamedTuple):
    daemon: Daemon
    client: Client
    pictures: Path | None = None
    link: str | None = None
    world: World | None = None

    def link_to(self, view, **params):
        return f"{self.link}#{urlencode({'view': view, **params})}"

    def held(self, stream):
        return {each.ref: each.label for each in self.client.labels(stream)}

    def status(self, stream):
        return self.client.status(stream)["streams"][stream]


@contextmanager
def serving(folder, features, labels):
    SourceModel.fit(features, labels).save(folder / "model.sda")
    with running_daemon(folder / "model.sda") as daemon, Client(daemon.endpoint, 60) as client:
        yield Site(daemon, client)


@contextmanager
def running_review(daemon, *flags):
    """Yields the link that it prints, and kills it afterwards."""
    command = [sys.executable, "-m", "streamda", "review", "--to", daemon.endpoint]
    command += ["--no-browser", "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def cards(browser):
    """Each card's ref and class."""
    pair = "[node.querySelector('.picture').title, node.querySelector('.class').textContent]"
    return dict(browser.each("#cards .card", pair))


def look_at_cards(browser):
    """Waits for the cards and for the pictures on the screen, as a person would."""
    browser.find("#cards .card")
    on_screen = "node.complete || node.getBoundingClientRect().top > innerHeight"
    wait_for(lambda: all(browser.each("#cards img", on_screen)))
    time.sleep(GLANCE_SECONDS)
    return cards(browser)


def verdicts(browser):
    return browser.each("#cards .card", "node.dataset.verdict")


def wait_until_saved(browser):
    browser.wait_for_text("#saved", "All saved")


def poll_now(browser):
    """Makes the page ask again at once, as it does when its tab comes back to the front."""
    browser.each("html", "document.dispatchEvent(new Event('visibilitychange'))")


def other_than(label):
    return next(each for each in CLASSES if each != label)
