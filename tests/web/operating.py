"""A real daemon, a real `streamda review`, and a real browser at its page."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.daemons import Daemon, running_daemon, wait_for
from streamda import Client, SourceModel

CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--window-size=1280,800", "--no-first-run"),
    *("--disable-quic", "--disable-background-networking", "--disable-component-update"),
    "--disable-sync",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]


class Site(NamedTuple):
    daemon: Daemon
    client: Client
    pictures: Path | None = None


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


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def each(self, selector, expression="node.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(node => {expression})"
        return self.driver.execute_script(script, selector)

    def wait_for_text(self, selector, text):
        wait_for(lambda: text in "".join(self.each(selector)))

    def click(self, selector, index=0):
        self.driver.find_elements("css selector", selector)[index].click()

    def press(self, *keys):
        """Each goes to whatever has the focus by then. Modifiers hold for one argument."""
        for each in keys:
            self.driver.switch_to.active_element.send_keys(each)

    def sheet(self):
        """Waits for the cards, and gives each one's ref and class."""
        cards = "[node.querySelector('img')?.alt ?? node.querySelector('.ref').textContent, "
        cards += "node.querySelector('.class').textContent]"
        return dict(wait_for(lambda: self.each("#cards .card", cards)))

    def verdicts(self):
        return self.each("#cards .card", "node.dataset.verdict")

    def wait_until_saved(self):
        self.wait_for_text("#saved", "All answers saved")
