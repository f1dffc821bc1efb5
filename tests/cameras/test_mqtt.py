"""What a real broker holds after reconnects, and after changes to the cameras' file."""

import json
import socket
import subprocess
from contextlib import ExitStack, closing, suppress
from getpass import getuser
from threading import Thread

import pytest
from paho.mqtt.publish import single

from harness import live
from harness.cameras import certificate
from harness.daemons import wait_for
from streamda.cameras.mqtt import Publisher, clear_topics
from streamda.pictures.cameras_file import Mqtt
from streamda.wire.cameras import CameraReport
from tests.cameras.brokers import last, needs, retained

pytestmark = needs("mosquitto")
sensor = "homeassistant/sensor/streamda_{}/{}/config".format


@pytest.fixture
def port(tmp_path):
    with live.broker(tmp_path) as port:
        yield port


def running(port, regions, **settings):
    return closing(Publisher(Mqtt(f"127.0.0.1:{port}", **settings), regions))


def status_topic(messages):
    content = wait_for(lambda: last(messages, sensor("gate", "door")))
    return json.loads(content)["availability"][0]["topic"]


def test_a_broker_that_comes_late_gets_the_newest_messages(tmp_path):
    with running(port := live.free_port(), {"gate": ["door"]}) as publisher:
        publisher.report("gate", CameraReport())
        with live.broker(tmp_path, port), live.subscriber(port) as messages:
            wait_for(lambda: last(messages, "streamda/gate/availability") == "online")
            assert wait_for(lambda: last(messages, sensor("gate", "door")))


@needs("mosquitto_passwd")
def test_a_broker_takes_a_password_with_any_signs(tmp_path):
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", tmp_path / "users", "me", "p@ss/#1"], check=True
    )
    settings = f"user {getuser()}\nallow_anonymous false\npassword_file users\n"

    with live.broker(tmp_path, settings=settings) as port:
        assert clear_topics(Mqtt(f"mqtt://me:p%40ss%2F%231@127.0.0.1:{port}"), "gate") == 0


def test_a_user_who_may_not_list_old_topics_does_not_wait_for_them(tmp_path, monkeypatch):
    monkeypatch.setattr("streamda.cameras.mqtt.START_SECONDS", 0.1)
    monkeypatch.setattr("streamda.cameras.mqtt.ANSWER_SECONDS", 600)
    (tmp_path / "rights").write_text("topic read #\nuser me\ntopic write #\n")
    settings = f"user {getuser()}\nacl_file rights\n"

    with live.broker(tmp_path, settings=settings) as port, live.subscriber(port) as messages:
        publisher = Publisher(Mqtt(f"me@127.0.0.1:{port}"), {"gate": ["door"]})
        publisher.report("gate", CameraReport())
        wait_for(lambda: last(messages, "streamda/gate/availability") == "online", 30)
        publisher.close()


def test_cameras_are_offline_once_watch_has_stopped(port):
    with live.subscriber(port) as messages:
        with running(port, {"gate": ["door"]}) as publisher:
            publisher.report("gate", CameraReport())
            wait_for(lambda: last(messages, "streamda/gate/availability") == "online")
        wait_for(lambda: last(messages, status_topic(messages)) == "offline")

        assert last(messages, "streamda/gate/availability") == "offline"


@needs("openssl")
def test_a_broker_is_trusted_only_through_its_ca(tmp_path):
    ca = certificate(tmp_path, "ca", host=None)
    pem = certificate(tmp_path, "broker", ca=ca)
    settings = f"user {getuser()}\ncertfile {pem}\nkeyfile {pem.with_suffix('.key')}\n"

    with live.broker(tmp_path, settings=settings) as port:
        address = f"mqtts://127.0.0.1:{port}"
        assert clear_topics(Mqtt(address, ca=str(ca)), "gate") == 0
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            clear_topics(Mqtt(address), "gate")


def test_a_reconnect_ends_the_connection_that_the_broker_still_holds(port):
    """As after a router's restart: `watch` sees its connection break, and the broker does not."""
    pairs = []

    def pump(source, target):
        with suppress(OSError):
            while content := source.recv(65536):
                target.sendall(content)

    def accept():
        with suppress(OSError):
            while True:
                pairs.append(
                    ends := [router.accept()[0], socket.create_connection(("127.0.0.1", port))]
                )
                ends += [Thread(target=pump, args=x, daemon=True) for x in (ends[:], ends[::-1])]
                for thread in ends[2:]:
                    thread.start()

    with socket.create_server(("127.0.0.1", 0)) as router, live.subscriber(port) as messages:
        Thread(target=accept, daemon=True).start()
        with running(router.getsockname()[1], {"gate": ["door"]}):
            status = status_topic(messages)
            wait_for(lambda: last(messages, status) == "online")
            pairs[0][0].shutdown(socket.SHUT_RDWR)
            wait_for(lambda: [m.text for m in messages if m.topic == status].count("online") > 1)

            pairs[0][1].close()
            retained(port)
            assert last(messages, status) == "online"
            wait_for(lambda: not pairs[0][3].is_alive(), 10)  # The broker has hung up on it.
    for ends in pairs:
        ends[0].close()
        ends[1].close()


def test_the_late_will_of_an_earlier_process_is_overruled(port):
    with live.subscriber(port) as messages, running(port, {"gate": ["door"]}):
        status = status_topic(messages)
        wait_for(lambda: last(messages, status) == "online")

        single(status, "offline", retain=True, hostname="127.0.0.1", port=port)

        wait_for(
            lambda: [m.text for m in messages if m.topic == status][-2:] == ["offline", "online"]
        )


@pytest.mark.parametrize("discovery", [True, False])
def test_removed_regions_and_cameras_leave_the_broker_and_others_topics_stay(port, discovery):
    foreign = "homeassistant/sensor/kettle/heat/config"
    with ExitStack() as stack:
        stack.enter_context(running(port, {"lobby": ["door"]}))
        with (
            running(port, {"resting": ["door"]}),
            running(port, {"gate": ["door", "old"], "gone": ["bay"]}),
        ):
            for topic in ("gate/door", "gate/old", "gone/bay", "resting/door"):
                single(
                    f"streamda/{topic}/state", "{}", retain=True, hostname="127.0.0.1", port=port
                )
            single(foreign, "[no JSON", retain=True, hostname="127.0.0.1", port=port)
            before = wait_for(lambda: len(topics := retained(port)) == 14 and topics)

        stack.enter_context(running(port, {"gate": ["door"]}, discovery=discovery))

        left = {x for x in before if "gone" not in x and "/old/" not in x}
        wait_for(
            lambda: retained(port) == left - (set() if discovery else {sensor("gate", "door")})
        )
