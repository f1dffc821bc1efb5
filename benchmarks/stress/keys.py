"""Each way of asking without the right key, beside the same request with it."""

import time
from collections.abc import Callable
from contextlib import suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

from benchmarks.stress.rig import PATIENCE, Check, Rig, all_of, message, none_of
from harness.daemons import running_daemon, wait_for
from streamda import Client
from streamda.wire import keys
from streamda.wire.messages import ACTIONS, Refusal

OWN, OTHER = "own", "other"
HANDSHAKE_ENDS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


def run(rig: Rig) -> list[Check]:
    folder, rows = rig.folder / "keys", rig.cameras(1)[0].batch(0)
    server_key, _ = keys.create(folder, keys.DAEMON, "daemon")
    _, operator_key = keys.create(folder, "operator", "operator")
    camera_grant, camera_key = keys.create(folder, "camera", "camera", [OWN])
    _, unknown_key = keys.create(rig.folder / "elsewhere", "camera", "operator")

    with (
        running_daemon(rig.model_path, "--keys", folder) as daemon,
        Client(daemon.endpoint, PATIENCE, key=operator_key, server_key=server_key) as operator,
        Client(daemon.endpoint, PATIENCE, key=camera_key, server_key=server_key) as camera,
    ):

        def learn(stream: str) -> None:
            dropped = camera.dropped
            camera.send(stream, rows)
            camera.sync()
            if camera.dropped > dropped:
                raise camera.last_refusal

        def connects(key) -> bool:
            return _connects(daemon.endpoint, key, server_key, message("intruder", rows))

        requests = [
            lambda stream: camera.predict(stream, rows),
            learn,
            camera.sync,
            camera.status,
            camera.export,
        ]
        operator.predict(OTHER, rows)
        checks = [
            all_of("no key: refused in the handshake", [not connects(None)]),
            all_of("an unknown key: refused in the handshake", [not connects(unknown_key)]),
            all_of("a camera's key: admitted in the handshake", [connects(camera_key)]),
            all_of("on its own stream: served", [not _forbidden(ask, OWN) for ask in requests]),
            all_of("on another stream: refused", [_forbidden(ask, OTHER) for ask in requests]),
            all_of("for control: refused", [_forbidden(camera.control, OWN, x) for x in ACTIONS]),
            none_of("other streams in its status", len(set(camera.status()["streams"]) - {OWN})),
        ]

        operator.sync()
        seen = {name: (x["rows"], x["frozen"]) for name, x in operator.status()["streams"].items()}
        served = {OWN: (2 * len(rows), False), OTHER: (len(rows), False)}
        checks.append(none_of("traces of refused requests", len(seen.items() ^ served.items())))
        allowed = not _forbidden(operator.control, OWN, "freeze")
        checks.append(all_of("an operator's key for control: served", [allowed]))

        camera_grant.unlink()
        removed = time.monotonic()
        wait_for(lambda: _forbidden(camera.predict, OWN, rows), timeout=10)
        delay = f"after {time.monotonic() - removed:.1f} s"
        still_refused = all(_forbidden(ask, OWN) for ask in requests[:1] + requests[2:])
        return [
            *checks,
            Check("a removed key: refused on its live connection", delay, still_refused),
            all_of("a removed key: refused in the handshake", [not connects(camera_key)]),
        ]


def _forbidden(ask: Callable[..., object], *arguments: object) -> bool:
    try:
        ask(*arguments)
    except Refusal as refusal:
        if refusal.code != "forbidden":
            raise
        return True
    return False


def _connects(endpoint: str, key, server_key, request: list[bytes]) -> bool:
    """Judged by how the handshake ends, since silence could also be a slow daemon."""
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        socket.linger = 0
        if key is not None:
            keys.secure_client(socket, key, server_key)
        with socket.get_monitor_socket(HANDSHAKE_ENDS) as monitor:
            monitor.rcvtimeo = int(PATIENCE * 1000)
            socket.connect(endpoint)
            with suppress(zmq.Again):
                socket.send_multipart(request, zmq.DONTWAIT)
            event = recv_monitor_message(monitor)["event"]
            socket.disable_monitor()
    return event == zmq.EVENT_HANDSHAKE_SUCCEEDED
