"""A real browser at the page, for tests and benchmarks."""

import base64
import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from harness.daemons import wait_for

FLAGS = [
    *("--headless", "--disable-gpu", "--window-size=1280,900", "--no-first-run"),
    *("--disable-quic", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--force-prefers-reduced-motion"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
DOUBLE_CLICK_SECONDS = 0.4  # the page takes two quicker clicks on one spot for a double click

# Returns the control that a user could press, with this text. An open dialog hides all others.
FIND_BY_TEXT = """
const scope = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
const controls = [...scope.querySelectorAll("a, button, summary, [role=option]")]
  .filter((node) => node.checkVisibility() && !node.disabled && !node.ariaBusy);
const textOf = (node) => node.textContent.trim();
return controls.find((node) => textOf(node) === arguments[0])
  ?? controls.find((node) => (node.ariaLabel ?? textOf(node)).includes(arguments[0]));
"""
LAYOUT_FAULTS = """
const html = document.documentElement;
const unnamed = [...document.querySelectorAll("a, button, input, select, textarea, img")]
  .filter((node) => node.checkVisibility() && !node.hasAttribute("alt"))
  .filter((node) => !(node.ariaLabel || node.labels?.length || node.textContent.trim()));
const notices = [...document.querySelectorAll("#notices p")].map((node) => node.textContent);
return [
  ...(html.scrollWidth > html.clientWidth ? ["the page scrolls sideways"] : []),
  ...unnamed.map((node) => `no name: ${node.outerHTML}`),
  ...notices.filter((text) => text.startsWith("The page failed")),
];
"""


@contextmanager
def running_browser():
    """Yields a `Browser`. Raises FileNotFoundError without chromium and chromedriver."""
    from selenium import webdriver

    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        raise FileNotFoundError("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.arguments.extend(FLAGS)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield Browser(driver)


@contextmanager
def serving_page(client, pictures=None, *more_parts):
    """Yields the link of the page's views of a fleet and of its classes, served from a thread."""
    from streamda.pictures.refs import PictureFolder
    from streamda.web.classes import Classes
    from streamda.web.fleet import Fleet
    from streamda.web.models import Models

    fleet = Fleet(client, pictures and PictureFolder(pictures))
    parts = fleet, Classes(client), Models(client, None, pictures), *more_parts
    with running_server(*parts) as link:
        yield link


@contextmanager
def running_server(*parts):
    """Yields the link of a page with these parts, and afterwards ends its threads and sockets."""
    from waitress.wasyncore import close_all

    from streamda.web.server import Server

    server = Server([part.routes() for part in parts], 0)
    Thread(target=server.run, daemon=True).start()
    try:
        yield server.link
    finally:
        waitress = server._server
        waitress.task_dispatcher.shutdown()
        waitress.trigger.pull_trigger(lambda: close_all(waitress._map))


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self._last_click = None, 0.0

    def open(self, link):
        """Load the page afresh, even if the link differs from the last one only after its #."""
        self.driver.get("about:blank")
        self.driver.get_log("browser")  # drops the last page's errors
        self.driver.get(link)

    def reload(self):
        self.driver.refresh()

    def each(self, selector, expression="node.textContent"):
        """The value of a JavaScript expression for each `node` that the selector finds."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(node => {expression})"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        """The text of the visible elements that the selector finds."""
        return " ".join(self.each(selector, "node.checkVisibility() ? node.textContent : ''"))

    def wait_for_text(self, selector, text, timeout=60):
        try:
            wait_for(lambda: text in self.text(selector), timeout)
        except TimeoutError:
            shown = self.each("body", "node.innerText")
            raise TimeoutError(f"{text!r} is not in {selector}; the page says {shown}") from None

    def find(self, selector, index=0):
        """Waits for a visible element."""
        script = "return [...document.querySelectorAll(arguments[0])]"
        script += ".filter(node => node.checkVisibility()).at(arguments[1])"
        return wait_for(lambda: self.driver.execute_script(script, selector, index))

    def click(self, selector, index=0):
        self._click(self.find(selector, index))

    def click_text(self, text):
        """Waits for a link, a button or an option with this text, and clicks it."""
        self._click(wait_for(lambda: self.driver.execute_script(FIND_BY_TEXT, text)))

    def double_click(self, selector, index=0, between=lambda: True):
        """Two clicks on one spot. The second comes once `between` holds, whatever lies there."""
        x, y = self._aim(self.find(selector, index))
        for count in (1, 2):
            self.mouse("mousePressed", x, y, clickCount=count)
            self.mouse("mouseReleased", x, y, clickCount=count)
            if count == 1:
                wait_for(between)
        self._last_click = (x, y), time.monotonic()

    def mouse(self, kind, x, y, **fields):
        event = {"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1} | fields
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def type(self, selector, text):
        """Replace the text of a field."""
        field = self.find(selector)
        field.clear()
        field.send_keys(text)

    def press(self, *keys):
        """Each goes to whatever has the focus by then. Modifiers hold for one argument."""
        for each in keys:
            self.driver.switch_to.active_element.send_keys(each)

    @contextmanager
    def phone(self, width=360, height=740):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": False})
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    @contextmanager
    def dark(self):
        features = [{"name": "prefers-color-scheme", "value": "dark"}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})

    def check_layout(self):
        """Asserts that nothing overflows, every control has a name, and no script has failed."""
        errors = [x["message"] for x in self.driver.get_log("browser") if x["source"] != "network"]
        faults = errors + self.driver.execute_script(LAYOUT_FAULTS)
        assert not faults, faults

    def screenshot(self, path, dark=False, phone=False):
        if dark or phone:
            with self.dark() if dark else self.phone():
                return self.screenshot(path, phone=dark and phone)
        shot = self.driver.execute_cdp_cmd("Page.captureScreenshot", {})
        return Path(path).write_bytes(base64.b64decode(shot["data"]))

    def _aim(self, element):
        """Scrolls an element into view, and returns its centre once a click there is no double."""
        script = "arguments[0].scrollIntoView({block: 'nearest', inline: 'nearest'});"
        script += "const box = arguments[0].getBoundingClientRect();"
        script += "return [box.x + box.width / 2, box.y + box.height / 2]"
        x, y = self.driver.execute_script(script, element)
        spot, when = self._last_click
        if spot and abs(spot[0] - x) + abs(spot[1] - y) < 30:
            time.sleep(max(0, when + DOUBLE_CLICK_SECONDS - time.monotonic()))
        return x, y

    def _click(self, element):
        spot = self._aim(element)
        element.click()
        self._last_click = spot, time.monotonic()
