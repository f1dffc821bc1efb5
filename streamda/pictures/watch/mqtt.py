"""Results on MQTT, with a Home Assistant sensor for each region."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Lock
from typing import Any, Self

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamda.daemon import logs
from streamda.pictures.watch.config import Mqtt
from streamda.pictures.watch.names import slug
from streamda.pictures.watch.outputs import Output, Result

KEEPALIVE_SECONDS = 20
LONGEST_RETRY_SECONDS = 10


class Publisher(Output):
    """Every message is retained, and none is queued for a broker that is away.

    The newest one of each topic is kept instead, and sent again whenever the broker is back.
    """

    def __init__(self, settings: Mqtt, regions: Mapping[str, Sequence[str]]) -> None:
        self._topic, self._broker = settings.topic, settings.address()
        self._discovery = "homeassistant" if settings.discovery is True else settings.discovery
        # Named by its cameras, so that several processes can share a broker and a topic.
        own = hashlib.sha256(repr(sorted(regions)).encode()).hexdigest()[:8]
        self._status = f"{self._topic}/watch-{own}/availability"
        self._nodes = [self._node(camera) for camera in regions]
        self._lock = Lock()
        self._trouble: str | None = None
        self._newest: dict[str, bytes] = {}
        for camera, names in regions.items():
            if self._discovery:
                self._newest |= dict(self._sensor(camera, region) for region in names)
            self._newest[self._availability(camera)] = b"offline"
        self._newest[self._status] = b"online"

        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.will_set(self._status, b"offline", retain=True)
        client.reconnect_delay_set(max_delay=LONGEST_RETRY_SECONDS)
        if self._broker.user:
            client.username_pw_set(self._broker.user, self._broker.password)
        if self._broker.tls:
            client.tls_set()
        client.on_connect, client.on_message = self._connected, self._drop_old_sensor
        client.on_connect_fail = lambda *_: self._warn("it cannot be reached")
        client.on_disconnect = self._disconnected

    def __enter__(self) -> Self:
        self._client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(RuntimeError):  # it is not connected
            self._client.publish(self._status, b"offline", retain=True).wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()

    def wait_until_connected(self, seconds: float) -> None:
        """So that a broker that is there misses no result at the start."""
        deadline = time.monotonic() + seconds
        while not (self._client.is_connected() or self._trouble or time.monotonic() > deadline):
            time.sleep(0.02)

    def publish(self, results: Sequence[Result]) -> None:
        for result in results:
            self._send(self._state(result.camera, result.region), msgspec.json.encode(result))

    def set_online(self, camera: str, online: bool) -> None:
        self._send(self._availability(camera), b"online" if online else b"offline")

    def _send(self, topic: str, payload: bytes) -> None:
        with self._lock:
            self._newest[topic] = payload
            if self._client.is_connected():
                self._client.publish(topic, payload, retain=True)

    def _connected(self, client: Client, _: Any, flags: Any, reason: ReasonCode, __: Any) -> None:
        if reason.is_failure:
            self._warn(f"it refused us: {reason}")
            return
        self._trouble = None
        logs.info("broker connected", host=self._broker.host)
        with self._lock:
            for topic, payload in self._newest.items():
                client.publish(topic, payload, retain=True)
        if self._discovery:
            client.subscribe([(f"{self._discovery}/sensor/{n}/+/config", 0) for n in self._nodes])

    def _disconnected(self, _: Client, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._warn("it was lost")

    def _drop_old_sensor(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """A region that is no longer in the file would show its last answer for ever."""
        if message.retain and message.topic not in self._newest:
            client.publish(message.topic, b"", retain=True)

    def _warn(self, cause: str) -> None:
        if self._trouble is None:
            self._trouble = cause
            logs.warning("no broker", host=self._broker.host, cause=cause)

    def _sensor(self, camera: str, region: str) -> tuple[str, bytes]:
        node = self._node(camera)
        sensor = {
            "name": region,
            "unique_id": f"{node}/{slug(region)}",
            "state_topic": self._state(camera, region),
            "value_template": "{{ value_json.label }}",
            "availability": [{"topic": self._status}, {"topic": self._availability(camera)}],
            "availability_mode": "all",
            "device": {"identifiers": [node], "name": camera, "manufacturer": "streamda"},
            "origin": {"name": "streamda"},
        }
        return f"{self._discovery}/sensor/{node}/{slug(region)}/config", msgspec.json.encode(sensor)

    def _node(self, camera: str) -> str:
        return f"{slug(self._topic)}_{slug(camera)}"

    def _state(self, camera: str, region: str) -> str:
        return f"{self._topic}/{slug(camera)}/{slug(region)}/state"

    def _availability(self, camera: str) -> str:
        return f"{self._topic}/{slug(camera)}/availability"
