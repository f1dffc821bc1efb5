"""Publishes steady states on MQTT, with a Home Assistant sensor for each region."""

import hashlib
import secrets
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import Any
from urllib.parse import unquote

import msgspec
from paho.mqtt.client import Client, MQTTMessage, error_string
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamda.cameras.outputs import Output, Result
from streamda.daemon import logs
from streamda.pictures.cameras_file import PORTS, Mqtt
from streamda.pictures.names import slug
from streamda.wire.cameras import CameraReport

KEEPALIVE_SECONDS = 20
LONGEST_RETRY_SECONDS = 10
START_SECONDS = 2  # the wait for a broker, so that one that is there misses no result
ANSWER_SECONDS = 10  # for the broker to list its topics
ONLINE, OFFLINE = b"online", b"offline"
_ATTRIBUTES = "{{ {'since': value_json.since, 'confidence': value_json.confidence} | tojson }}"


class Publisher(Output):
    """Publishes the regions' states and the cameras' availability as retained messages.

    Nothing is queued for a broker that is away. The newest message of each topic is kept instead,
    and is sent again whenever the broker is back.
    """

    def __init__(self, settings: Mqtt, regions: Mapping[str, Sequence[str]]) -> None:
        self._settings, self._regions = settings, regions
        # It is named by its cameras, so that several processes can share a broker and a topic.
        own = hashlib.sha256(repr(sorted(regions)).encode()).hexdigest()[:8]
        self._status = self._topic(f"watch-{own}", "availability")
        self._lock, self._tried = Lock(), Event()
        self._has_warned, self._tidying = False, Thread(target=self._tidy, daemon=True)
        self._newest = {self._topic(camera, "availability"): OFFLINE for camera in regions}
        if settings.discovery:
            self._newest |= dict(self._sensor(x, name) for x in regions for name in regions[x])
        self._newest[self._status] = ONLINE

        self._client = client = _new_client(settings)
        client.will_set(self._status, OFFLINE, retain=True)
        client.reconnect_delay_set(max_delay=LONGEST_RETRY_SECONDS)
        client.on_connect, client.on_message = self._connected, self._status_received
        client.on_connect_fail = lambda *_: self._warn(f"it cannot be reached: {sys.exception()}")
        client.on_disconnect = self._disconnected
        client.loop_start()
        self._tried.wait(START_SECONDS)

    def close(self) -> None:
        for camera in self._regions:
            self._send(self._topic(camera, "availability"), OFFLINE)
        self._send(self._status, OFFLINE)
        self._client.disconnect()  # This goes out after those messages.
        self._client.loop_stop()

    def publish(self, results: Sequence[Result]) -> None:
        if self._settings.raw and self._client.is_connected():
            for result in results:
                topic = self._topic(result.camera, result.region, "raw")
                self._client.publish(topic, msgspec.json.encode(result))

    def change(self, states: Sequence[Result]) -> None:
        for state in states:
            self._send(self._topic(state.camera, state.region, "state"), msgspec.json.encode(state))

    def report(self, camera: str, report: CameraReport) -> None:
        self._send(self._topic(camera, "availability"), OFFLINE if report.problem else ONLINE)

    def _topic(self, *levels: str) -> str:
        return "/".join([self._settings.topic, *map(slug, levels)])

    def _send(self, topic: str, payload: bytes) -> None:
        with self._lock:
            is_news, self._newest[topic] = payload != self._newest.get(topic), payload
            if is_news and self._client.is_connected():
                self._client.publish(topic, payload, retain=True)

    def _connected(self, client: Client, _: Any, flags: Any, reason: ReasonCode, __: Any) -> None:
        if reason.is_failure:
            self._warn(f"it refused us: {reason}")
            return
        logs.info("broker connected", host=client.host)
        if not self._tidying.ident:  # This comes first, while the sensors are an earlier run's.
            self._tidying.start()
            self._tidying.join(START_SECONDS)  # A user who may only write never gets the list.
        self._has_warned = False
        client.subscribe(self._status)
        with self._lock:  # The status goes last, so that no sensor shows an earlier run's state.
            for topic in sorted(self._newest, key=lambda topic: topic == self._status):
                client.publish(topic, self._newest[topic], retain=True)
        self._tried.set()

    def _status_received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """Overrule the will of an earlier connection, which a power cut may have left open."""
        with self._lock:
            if not message.retain and message.payload != self._newest[self._status] == ONLINE:
                client.publish(self._status, ONLINE, retain=True)

    def _disconnected(self, _: Client, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._warn("it was lost")

    def _warn(self, cause: str) -> None:
        if not self._has_warned:
            logs.warning("no broker", host=self._client.host, cause=cause)
        self._has_warned = True
        self._tried.set()

    def _tidy(self) -> None:
        try:
            _delete_retained(self._settings, self._outdated)
        except OSError as error:
            logs.warning("old topics not deleted", cause=str(error))

    def _outdated(self, found: dict[str, bytes]) -> set[str]:
        """Return the topics of regions and cameras that have left the file.

        A camera has left if its sensors belong to a stopped `watch` that ran one of our cameras.
        """
        regions, used_by = self._regions, {}
        for topic, content in found.items():
            with suppress(ValueError, LookupError, TypeError):  # It is no sensor of streamda's.
                sensor = msgspec.json.decode(content)
                status, camera = (str(each["topic"]) for each in sensor["availability"])
                used_by[topic] = status, camera, str(sensor["state_topic"])
        ours = {self._topic(camera, "availability") for camera in regions}
        earlier = {status for status, camera, _ in used_by.values() if camera in ours}
        stopped = {status for status in earlier if found.get(status) != ONLINE}
        left = {x for topic, used in used_by.items() if used[0] in stopped for x in (topic, *used)}

        folders = tuple(folder for camera in regions for folder in _folders(self._settings, camera))
        states = {self._topic(x, name, "state") for x in regions for name in regions[x]}
        candidates = {topic for topic in found if topic in left or topic.startswith(folders)}
        with self._lock:
            return candidates - states - self._newest.keys()

    def _sensor(self, camera: str, region: str) -> tuple[str, bytes]:
        """Return the topic and the message by which Home Assistant discovers a region's sensor.

        It is a plain text sensor, since an enum would ignore a class that a rollout brings.
        """
        node, state = _node(self._settings, camera), self._topic(camera, region, "state")
        sensor = {
            "name": region,
            "unique_id": f"{node}/{slug(region)}",
            "state_topic": state,
            "value_template": "{{ value_json.label }}",
            "json_attributes_topic": state,
            "json_attributes_template": _ATTRIBUTES,
            "availability": [
                {"topic": self._status},
                {"topic": self._topic(camera, "availability")},
            ],
            "availability_mode": "all",
            "device": {"identifiers": [node], "name": camera, "manufacturer": "streamda"},
            "origin": {"name": "streamda"},
        }
        topic = f"{_sensors(self._settings)}/{node}/{slug(region)}/config"
        return topic, msgspec.json.encode(sensor)


def clear_topics(settings: Mqtt, camera: str) -> int:
    """Delete all that the broker retains of a camera, and return the number of topics."""
    folders = _folders(settings, camera)
    return _delete_retained(settings, lambda found: {x for x in found if x.startswith(folders)})


def _sensors(settings: Mqtt) -> str:
    prefix = settings.discovery if isinstance(settings.discovery, str) else "homeassistant"
    return f"{prefix}/sensor"


def _node(settings: Mqtt, camera: str) -> str:
    """Return the camera's name among Home Assistant's devices."""
    return f"{slug(settings.topic)}_{slug(camera)}"


def _folders(settings: Mqtt, camera: str) -> tuple[str, str]:
    """Return what a camera's own topics begin with, and what its sensors' begin with."""
    return f"{settings.topic}/{slug(camera)}/", f"{_sensors(settings)}/{_node(settings, camera)}/"


def _delete_retained(settings: Mqtt, choose: Callable[[dict[str, bytes]], set[str]]) -> int:
    """Delete the retained messages that `choose` picks, and return their number."""
    client, deleted = _new_client(settings), set[str]()
    try:
        client.reconnect()
        _wait(client, client.is_connected, "it does not answer")
        # A broker may refuse a message without a word, so only the next list shows success.
        while chosen := choose(_retained(client, settings)):
            if chosen <= deleted:
                raise PermissionError(f"it does not let this user delete {min(chosen)}")
            for topic in chosen:
                client.publish(topic, b"", retain=True)
            deleted |= chosen
    except OSError as error:
        raise OSError(f"topics may be left on the broker {client.host}: {error}") from None
    finally:
        client.disconnect()
    return len(deleted)


def _retained(client: Client, settings: Mqtt) -> dict[str, bytes]:
    """List the retained messages. MQTT does not mark the last, so one of ours follows them."""
    received: dict[tuple[str, bool], bytes] = {}
    client.on_message = lambda _, __, m: received.update({(m.topic, m.retain): bytes(m.payload)})
    own, end = f"{settings.topic}/+", f"{settings.topic}/watch-{secrets.token_hex(4)}"
    patterns = f"{own}/+/state", f"{own}/availability", f"{_sensors(settings)}/+/+/config", end
    client.subscribe([(pattern, 0) for pattern in patterns])
    client.publish(end)
    _wait(client, lambda: (end, False) in received, f"this user may not read {own}")
    return {topic: content for (topic, is_retained), content in received.items() if is_retained}


def _wait(client: Client, is_done: Callable[[], bool], cause_of_silence: str) -> None:
    deadline = time.monotonic() + ANSWER_SECONDS
    while not is_done():
        if failure := client.loop(0.1):
            raise ConnectionError(error_string(failure))
        if time.monotonic() > deadline:
            raise TimeoutError(cause_of_silence)


def _new_client(settings: Mqtt) -> Client:
    # With an id, a reconnect ends the old connection, whose will would otherwise come later.
    client = Client(CallbackAPIVersion.VERSION2, f"streamda{secrets.token_hex(7)}")
    url = settings.url
    if url.username:
        client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
    if url.scheme == "mqtts":
        client.tls_set(settings.ca)
    client.connect_async(str(url.hostname), url.port or PORTS[url.scheme], KEEPALIVE_SECONDS)
    return client
