import shutil

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from streamda.daemon.access import check_addresses
from streamda.daemon.keyring import Keyring
from streamda.daemon.settings import Settings
from streamda.wire import keys
from streamda.wire.messages import Refusal
from streamda.wire.ops import OPS

# These are only ever judged as text: no test binds or connects to one.
BEYOND_THIS_MACHINE = [
    "tcp://*:5555",
    "tcp://0.0.0.0:5555",
    "tcp://[::]:5555",
    "tcp://192.0.2.1:5555",
    "tcp://eth0:5555",
    "tcp://127.0.0.1.example.com:5555",
    "tcp://127.0.0.1:0;0.0.0.0:5555",
    "tcp://0:5555",
    "ws://0.0.0.0:5555",
]


@pytest.fixture
def folder(tmp_path):
    keys.create(tmp_path, "daemon", "daemon")
    keys.create(tmp_path, "operator", "operator")
    keys.create(tmp_path, "camera", "camera", ["gate", "lobby-*"])
    keys.create(tmp_path, "labeller", "labeller")
    keys.create(tmp_path, "porter", "labeller", ["gate"])
    return tmp_path


def peer(folder, name):
    return keys.read(folder / f"{name}.key_secret").public_key


def allowed(keyring, *request):
    try:
        keyring.authorise(*request)
    except Refusal as refusal:
        assert refusal.code == "forbidden"
        return False
    return True


@pytest.mark.parametrize(
    "endpoint",
    ["tcp://127.0.0.1:5555", "tcp://127.8.9.1:*", "tcp://[::1]:5555", "tcp://lo:1", "ipc://socket"],
)
def test_loopback_needs_no_keys(endpoint):
    check_addresses(Settings(bind=endpoint))


@pytest.mark.parametrize("endpoint", BEYOND_THIS_MACHINE)
def test_any_other_address_needs_keys_or_the_insecure_flag(endpoint, folder, caplog):
    with pytest.raises(ValueError, match=r"--keys.*--insecure"):
        check_addresses(Settings(bind=endpoint))
    check_addresses(Settings(bind=endpoint, keys=folder))
    assert not caplog.text
    check_addresses(Settings(bind=endpoint, insecure=True))
    assert "open to anyone" in caplog.text


def test_a_folder_without_the_daemons_key_says_how_to_make_it(tmp_path):
    with pytest.raises(FileNotFoundError, match="streamda keygen daemon"):
        Keyring(tmp_path)


def test_each_key_may_do_exactly_what_its_role_says(folder):
    keyring = Keyring(folder)
    requests = {(op, stream) for op in OPS for stream in ("gate", "Gate", "lobby-1")}

    def granted(peer_id):
        return {request for request in requests if allowed(keyring, peer_id, *request)}

    assert granted(peer(folder, "operator")) == requests
    anyones = {"sync", "hello", "status", "refs", "history", "kept", "embed", "backbone"}
    cameras = {"predict", "learn", "export", "report"}
    labellers = {"review", "audit", "label", "teach", "labelled", "labels", "classes"}
    assert granted(peer(folder, "camera")) == {(op, "gate") for op in anyones | cameras}
    assert granted(peer(folder, "porter")) == {(op, "gate") for op in anyones | labellers}
    assert granted(peer(folder, "labeller")) == {r for r in requests if r[0] in anyones | labellers}
    assert granted(peer(folder, "daemon")) == granted(None) == granted("") == set()


def test_an_edited_broken_or_copied_key_file_takes_effect_and_spares_the_others(folder):
    keyring, camera, path = Keyring(folder), peer(folder, "camera"), folder / "camera.key"
    text = path.read_text()
    path.write_text(text.replace('"gate", "lobby-*"', '"yard"'))
    keyring.rescan()
    assert keyring.admitted.get(camera).streams == {"yard"}
    path.write_text(text[:-4])
    keyring.rescan()
    assert keyring.admitted.get(camera) is None
    path.write_text(text)
    shutil.copy(path, folder / "copy.key")
    (folder / "dangling.key").symlink_to(folder / "nowhere")
    keyring.rescan()
    assert keyring.admitted.get(camera) is None
    assert keyring.admitted.get(peer(folder, "operator")).role == "operator"


def test_a_keys_folder_that_vanishes_admits_nobody(folder):
    keyring, operator = Keyring(folder), peer(folder, "operator")
    shutil.rmtree(folder)
    keyring.rescan()
    assert keyring.admitted.get(operator) is None


def test_the_door_stays_shut_when_the_authenticator_is_gone(folder):
    outcomes = []
    with zmq.Context() as context, context.socket(zmq.ROUTER) as server:
        authenticator = Keyring(folder).secure(server)
        # A handshake that meets the authenticator as it closes gets no answer, and has to time out.
        server.handshake_ivl = 3000
        with server.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED
            | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
            | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        ) as monitor:
            monitor.rcvtimeo = 10_000
            port = server.bind_to_random_port("tcp://127.0.0.1")
            for _ in range(2):
                with context.socket(zmq.DEALER) as client:
                    keys.secure_client(client, folder / "camera.key_secret", folder / "daemon.key")
                    client.connect(f"tcp://127.0.0.1:{port}")
                    outcomes.append(recv_monitor_message(monitor)["event"])
                authenticator.stop()
            server.disable_monitor()
    assert [outcome == zmq.EVENT_HANDSHAKE_SUCCEEDED for outcome in outcomes] == [True, False]
