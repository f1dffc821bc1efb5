"""Steady states on MQTT, with a Home Assistant sensor for each region."""

import hashlib
import secrets
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from threading import Event, Lock
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage, error_string
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamda.cameras.outputs import Output, Result
from streamda.daemon import logs
from streamda.pictures.cameras_file import Mqtt
from streamda.pictures.names import slug
from streamda.wire.cameras import CameraReport

KEEPALIVE_SECONDS = 20
LONGEST_RETRY_SECONDS = 10
START_SECONDS = 2  # the wait for a broker, so that one that is there misses no result
ANSWER_SECONDS = 10  # for the broker to list a camera's topics
ONLINE, OFFLINE = b"online", b"offline"
_ATTRIBUTES = "{{ {'since': value_json.since, 'confidence': value_json.confidence} | tojson }}"


class Topics:
    """The names of a camera's topics. `region` is a slug, or + for all of the camera's regions."""

    def __init__(self, settings: Mqtt) -> None:
        self._topic, prefix = settings.topic, settings.discovery
        self._discovery = prefix if isinstance(prefix, str) else "homeassistant"

    def region(self, camera: str, region: str, kind: str = "state") -> str:
        return f"{self._topic}/{slug(camera)}/{region}/{kind}"

    def availability(self, camera: str) -> str:
        return f"{self._topic}/{slug(camera)}/availability"

    def sensor(self, camera: str, region: str) -> str:
        return f"{self._discovery}/sensor/{self.node(camera)}/{region}/config"

    def of_any_camera(self) -> list[str]:
        own = f"{self._topic}/+"
        return [f"{own}/+/state", f"{own}/availability", f"{self._discovery}/sensor/+/+/config"]

    def node(self, camera: str) -> str:
        """The camera's name among Home Assistant's devices."""
        return f"{slug(self._topic)}_{slug(camera)}"


class Publisher(Output):
    """States are retained, and no message is queued for a broker that is away.

    The newest one of each topic is kept instead, and sent again whenever the broker is back.
    """

    def __init__(self, settings: Mqtt, regions: Mapping[str, Sequence[str]]) -> None:
        self._settings, self._broker, self._regions = settings, settings.address(), regions
        self._topics = topics = Topics(settings)
        # Named by its cameras, so that several processes can share a broker and a topic.
        own = hashlib.sha256(repr(sorted(regions)).encode()).hexdigest()[:8]
        self._status = topics.availability(f"watch-{own}")
        self._lock = Lock()
        self._tried, self._warned = Event(), False
        self._found: dict[str, bytes] | None = None  # what the broker retained before we came
        self._newest = {topics.availability(camera): OFFLINE for camera in regions}
        if settings.discovery:
            self._newest |= dict(self._sensor(x, name) for x in regions for name in regions[x])
        self._newest[self._status] = ONLINE

        self._client = client = _new_client(settings)
        client.will_set(self._status, OFFLINE, retain=True)
        client.reconnect_delay_set(max_delay=LONGEST_RETRY_SECONDS)
        client.on_connect, client.on_message = self._connected, self._received
        client.on_connect_fail = lambda *_: self._warn(f"it cannot be reached: {sys.exception()}")
        client.on_disconnect = self._disconnected
        client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
        client.loop_start()
        self._tried.wait(START_SECONDS)

    def close(self) -> None:
        for camera in self._regions:
            self._send(self._topics.availability(camera), OFFLINE)
        with self._lock:
            self._newest[self._status] = OFFLINE
        with suppress(RuntimeError):  # it is not connected
            self._client.publish(self._status, OFFLINE, retain=True).wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, results: Sequence[Result]) -> None:
        if self._settings.raw and self._client.is_connected():
            for result in results:
                topic = self._topics.region(result.camera, slug(result.region), "raw")
                self._client.publish(topic, msgspec.json.encode(result))

    def change(self, states: Sequence[Result]) -> None:
        for state in states:
            topic = self._topics.region(state.camera, slug(state.region))
            self._send(topic, msgspec.json.encode(state))

    def report(self, camera: str, report: CameraReport) -> None:
        self._send(self._topics.availability(camera), OFFLINE if report.problem else ONLINE)

    def _send(self, topic: str, payload: bytes) -> None:
        with self._lock:
            is_news, self._newest[topic] = payload != self._newest.get(topic), payload
            if is_news and self._client.is_connected():
                self._client.publish(topic, payload, retain=True)

    def _connected(self, client: Client, _: Any, flags: Any, reason: ReasonCode, __: Any) -> None:
        if reason.is_failure:
            self._warn(f"it refused us: {reason}")
            return
        self._warned, self._found = False, {}
        logs.info("broker connected", host=self._broker.host)
        client.subscribe(
            [(pattern, 0) for pattern in (*self._topics.of_any_camera(), self._status)]
        )
        with self._lock:  # The status goes last, so that no sensor shows an earlier run's state.
            for topic in sorted(self._newest, key=lambda topic: topic == self._status):
                client.publish(topic, self._newest[topic], retain=True)
        self._tried.set()

    def _received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        if message.retain and self._found is not None:
            self._found[message.topic] = bytes(message.payload)
        elif message.topic == self._status and message.payload != ONLINE:
            with self._lock:  # That may be the will of a connection that a power cut left open.
                if self._newest[self._status] == ONLINE:
                    client.publish(self._status, ONLINE, retain=True)
        elif message.topic == self._status and self._found is not None:
            # Our own message has come back, so every retained one has come before it.
            client.unsubscribe(self._topics.of_any_camera())
            for topic in self._outdated(self._found):
                client.publish(topic, b"", retain=True)
            self._found = None

    def _outdated(self, found: dict[str, bytes]) -> set[str]:
        """The topics of regions and cameras that have left the file, and would stay for ever.

        A camera has left if its sensors belong to a stopped `watch` that ran one of our cameras.
        """
        topics, regions, used_by = self._topics, self._regions, {}
        for topic, content in found.items():
            with suppress(ValueError, LookupError, TypeError):  # It is no sensor of streamda's.
                sensor = msgspec.json.decode(content)
                status, camera = (str(each["topic"]) for each in sensor["availability"])
                used_by[topic] = status, camera, str(sensor["state_topic"])
        ours = set(map(topics.availability, regions))
        earlier = {status for status, camera, _ in used_by.values() if camera in ours}
        stopped = {status for status in earlier if found.get(status) != ONLINE}
        left = {x for topic, used in used_by.items() if used[0] in stopped for x in (topic, *used)}

        kinds = topics.region, topics.sensor
        folders = tuple(kind(x, "+").partition("+")[0] for x in regions for kind in kinds)
        states = {topics.region(x, slug(name)) for x in regions for name in regions[x]}
        candidates = {topic for topic in found if topic in left or topic.startswith(folders)}
        with self._lock:
            return candidates - states - self._newest.keys()

    def _disconnected(self, _: Client, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._warn("it was lost")

    def _warn(self, cause: str) -> None:
        if not self._warned:
            logs.warning("no broker", host=self._broker.host, cause=cause)
        self._warned = True
        self._tried.set()

    def _sensor(self, camera: str, region: str) -> tuple[str, bytes]:
        """It is a plain text sensor, since an enum would ignore a class that a rollout brings."""
        node, state = self._topics.node(camera), self._topics.region(camera, slug(region))
        sensor = {
            "name": region,
            "unique_id": f"{node}/{slug(region)}",
            "state_topic": state,
            "value_template": "{{ value_json.label }}",
            "json_attributes_topic": state,
            "json_attributes_template": _ATTRIBUTES,
            "availability": [{"topic": self._status}, {"topic": self._topics.availability(camera)}],
            "availability_mode": "all",
            "device": {"identifiers": [node], "name": camera, "manufacturer": "streamda"},
            "origin": {"name": "streamda"},
        }
        return self._topics.sensor(camera, slug(region)), msgspec.json.encode(sensor)


def clear_topics(settings: Mqtt, camera: str) -> int:
    """Delete all that the broker retains of a camera. Returns the number of topics."""
    topics, broker = Topics(settings), settings.address()
    client, cleared = _new_client(settings), set[str]()
    try:
        client.connect(broker.host, broker.port, KEEPALIVE_SECONDS)
        _wait(client, client.is_connected, "it does not answer")
        # A broker may refuse a message without a word, so only an empty list shows success.
        while retained := _retained(client, topics, camera):
            if retained <= cleared:
                raise PermissionError(f"it does not let this user delete {min(retained)}")
            for topic in retained:
                client.publish(topic, b"", retain=True)
            cleared |= retained
    except OSError as error:
        raise OSError(f"topics may be left on the broker {broker.host}: {error}") from None
    finally:
        client.disconnect()
    return len(cleared)


def _retained(client: Client, topics: Topics, camera: str) -> set[str]:
    """MQTT does not mark the last retained message, so one of our own is sent after them."""
    received: list[MQTTMessage] = []
    client.on_message = lambda _, __, message: received.append(message)
    availability = topics.availability(camera)
    patterns = [topics.region(camera, "+"), topics.sensor(camera, "+"), availability]
    client.subscribe([(pattern, 1) for pattern in patterns])
    client.publish(availability, OFFLINE, qos=1)
    _wait(
        client,
        lambda: any(each.payload == OFFLINE and not each.retain for each in received),
        f"it does not answer, or this user may not read {availability}",
    )
    return {each.topic for each in received if each.retain}


def _wait(client: Client, done: Callable[[], bool], cause_of_silence: str) -> None:
    deadline = time.monotonic() + ANSWER_SECONDS
    while not done():
        if failure := client.loop(0.1):
            raise ConnectionError(error_string(failure))
        if time.monotonic() > deadline:
            raise TimeoutError(cause_of_silence)


def _new_client(settings: Mqtt) -> Client:
    """With an id, a reconnect ends the old connection, whose will would otherwise come later."""
    client = Client(CallbackAPIVersion.VERSION2, f"streamda{secrets.token_hex(7)}")
    broker = settings.address()
    if broker.user:
        client.username_pw_set(broker.user, broker.password)
    if broker.tls:
        client.tls_set(settings.ca)
    return client
