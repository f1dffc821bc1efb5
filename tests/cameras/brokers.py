"""For tests that need a real broker."""

import pytest
from paho.mqtt.publish import single

from harness import live
from harness.daemons import wait_for


def needs(*programs):
    missing = [name for name in programs if not live.find_program(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def last(messages, topic):
    return next((m.text for m in reversed(messages) if m.topic == topic), None)


def retained(port):
    """The topics that the broker keeps, apart from those of `watch` itself."""
    with live.subscriber(port) as messages:
        single("end", "of the retained messages", hostname="127.0.0.1", port=port)
        wait_for(lambda: last(messages, "end"))
    return {m.topic for m in messages if m.topic != "end" and "/watch-" not in m.topic}
