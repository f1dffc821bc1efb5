"""Results on MQTT, with a Home Assistant sensor for each region."""

import hashlib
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
from streamda.pictures.cameras_file import Broker, Mqtt
from streamda.pictures.names import slug

KEEPALIVE_SECONDS = 20
LONGEST_RETRY_SECONDS = 10
START_SECONDS = 2  # the wait for a broker, so that one that is there misses no result
ANSWER_SECONDS = 10  # for the broker to list a camera's topics


class Topics:
    """The names of a camera's topics. `region` is a slug, or + for all of the camera's regions."""

    def __init__(self, settings: Mqtt) -> None:
        self._topic, prefix = settings.topic, settings.discovery
        self._discovery = prefix if isinstance(prefix, str) else "homeassistant"

    def state(self, camera: str, region: str) -> str:
        return f"{self._topic}/{slug(camera)}/{region}/state"

    def availability(self, camera: str) -> str:
        return f"{self._topic}/{slug(camera)}/availability"

    def sensor(self, camera: str, region: str) -> str:
        return f"{self._discovery}/sensor/{self.node(camera)}/{region}/config"

    def node(self, camera: str) -> str:
        """The camera's name among Home Assistant's devices."""
        return f"{slug(self._topic)}_{slug(camera)}"


class Publisher(Output):
    """Every message is retained, and none is queued for a broker that is away.

    The newest one of each topic is kept instead, and sent again whenever the broker is back.
    """

    def __init__(self, settings: Mqtt, regions: Mapping[str, Sequence[str]]) -> None:
        self._topics = topics = Topics(settings)
        self._broker, self._discovery = settings.address(), bool(settings.discovery)
        # Named by its cameras, so that several processes can share a broker and a topic.
        own = hashlib.sha256(repr(sorted(regions)).encode()).hexdigest()[:8]
        self._status = f"{settings.topic}/watch-{own}/availability"
        self._sensors = [topics.sensor(camera, "+") for camera in regions]
        self._lock = Lock()
        self._tried, self._warned = Event(), False
        self._newest: dict[str, bytes] = {}
        for camera, names in regions.items():
            if self._discovery:
                self._newest |= dict(self._sensor(camera, region) for region in names)
            self._newest[topics.availability(camera)] = b"offline"
        self._newest[self._status] = b"online"

        self._client = client = _new_client(self._broker)
        client.will_set(self._status, b"offline", retain=True)
        client.reconnect_delay_set(max_delay=LONGEST_RETRY_SECONDS)
        client.on_connect, client.on_message = self._connected, self._drop_old_sensor
        client.on_connect_fail = lambda *_: self._warn("it cannot be reached")
        client.on_disconnect = self._disconnected
        client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
        client.loop_start()
        self._tried.wait(START_SECONDS)

    def close(self) -> None:
        with suppress(RuntimeError):  # it is not connected
            self._client.publish(self._status, b"offline", retain=True).wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, results: Sequence[Result]) -> None:
        for result in results:
            topic = self._topics.state(result.camera, slug(result.region))
            self._send(topic, msgspec.json.encode(result))

    def set_online(self, camera: str, online: bool) -> None:
        self._send(self._topics.availability(camera), b"online" if online else b"offline")

    def _send(self, topic: str, payload: bytes) -> None:
        with self._lock:
            self._newest[topic] = payload
            if self._client.is_connected():
                self._client.publish(topic, payload, retain=True)

    def _connected(self, client: Client, _: Any, flags: Any, reason: ReasonCode, __: Any) -> None:
        if reason.is_failure:
            self._warn(f"it refused us: {reason}")
            return
        self._warned = False
        logs.info("broker connected", host=self._broker.host)
        with self._lock:
            for topic, payload in self._newest.items():
                client.publish(topic, payload, retain=True)
        if self._discovery:
            client.subscribe([(pattern, 0) for pattern in self._sensors])
        self._tried.set()

    def _disconnected(self, _: Client, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._warn("it was lost")

    def _drop_old_sensor(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """A region that is no longer in the file would show its last answer for ever."""
        if message.retain and message.topic not in self._newest:
            client.publish(message.topic, b"", retain=True)

    def _warn(self, cause: str) -> None:
        if not self._warned:
            logs.warning("no broker", host=self._broker.host, cause=cause)
        self._warned = True
        self._tried.set()

    def _sensor(self, camera: str, region: str) -> tuple[str, bytes]:
        node = self._topics.node(camera)
        sensor = {
            "name": region,
            "unique_id": f"{node}/{slug(region)}",
            "state_topic": self._topics.state(camera, slug(region)),
            "value_template": "{{ value_json.label }}",
            "availability": [{"topic": self._status}, {"topic": self._topics.availability(camera)}],
            "availability_mode": "all",
            "device": {"identifiers": [node], "name": camera, "manufacturer": "streamda"},
            "origin": {"name": "streamda"},
        }
        return self._topics.sensor(camera, slug(region)), msgspec.json.encode(sensor)


def clear_topics(settings: Mqtt, camera: str) -> int:
    """Delete all that the broker retains of a camera. Returns the number of topics."""
    topics, broker = Topics(settings), settings.address()
    client, cleared = _new_client(broker), set[str]()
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
    patterns = [topics.state(camera, "+"), topics.sensor(camera, "+"), availability]
    client.subscribe([(pattern, 1) for pattern in patterns])
    client.publish(availability, b"offline", qos=1)
    _wait(
        client,
        lambda: any(each.payload == b"offline" and not each.retain for each in received),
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


def _new_client(broker: Broker) -> Client:
    client = Client(CallbackAPIVersion.VERSION2)
    if broker.user:
        client.username_pw_set(broker.user, broker.password)
    if broker.tls:
        client.tls_set()
    return client
