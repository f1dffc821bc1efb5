"""The keys that a daemon admits, and what each of them may do."""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq
from msgspec.structs import replace
from zmq.auth.thread import ThreadAuthenticator

from streamda.wire import keys
from streamda.wire.keys import Key
from streamda.wire.messages import Refusal
from streamda.wire.ops import OPS

log = logging.getLogger(__name__)

RESCAN_SECONDS = 1.0
_DOMAIN = "streamda"


class Keyring:
    """The public keys in a folder. A file that cannot be read grants nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._secret_file = folder, folder / (keys.DAEMON + keys.SECRET)
        if not self._secret_file.is_file():
            raise FileNotFoundError(
                f"the daemon's own key, {self._secret_file}, is missing; "
                f"create it with `streamda keygen {keys.DAEMON} --keys {folder}`"
            )
        self.admitted: dict[str | None, Key] = {}  # by public key
        self._stamps: dict[Path, tuple[int, ...]] = {}  # Any edit changes a file's stamp.
        self._stranger: str | None = None
        self.rescan()

    def authorise(self, public_key: str | None, op: str, stream: str | None) -> Key:
        """Return the sender's key, or raise a Refusal unless it may make this request.

        Every message is checked, because libzmq keeps a connection whose key has been removed.
        """
        if (key := self.admitted.get(public_key)) is None:
            raise Refusal("forbidden", "this key has been removed from the daemon's keys folder")
        if key.role != "operator" and key.role not in (roles := OPS[op].roles):
            holders = " or ".join(f"a {role}'s" for role in roles) or "an operator's"
            raise Refusal("forbidden", f"{op} needs {holders} key, and this is a {key.role}'s")
        if stream is not None and not key.reaches(stream):
            raise Refusal(
                "forbidden",
                f"this {key.role}'s key does not reach the stream {stream!r}; "
                "list it under `streams` in the daemon's copy of the public key",
            )
        return key

    def secure(self, router: zmq.Socket[Any]) -> ThreadAuthenticator:
        """Make an unbound socket admit only these keys. Stop the result before its context ends."""
        keys.wear(router, self._secret_file)
        router.curve_server = True
        # Without both of these, libzmq admits any key whenever no authenticator is running.
        router.zap_domain = _DOMAIN.encode()
        router.zap_enforce_domain = True
        authenticator = ThreadAuthenticator(router.context)
        authenticator.configure_curve_callback(_DOMAIN, self)
        authenticator.start()
        return authenticator

    def callback(self, domain: str, public_key: bytes) -> bool:
        """Tell pyzmq, at each handshake, whether this key may connect."""
        if public_key.decode() not in self.admitted:
            self._stranger = public_key.decode()
            return False
        return True

    def watch(self) -> None:
        """Keep reading the folder, on a thread so that no reply waits for a disk."""
        threading.Thread(target=self._watch, name="keys", daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(RESCAN_SECONDS)
            self.rescan()
            # It is logged from here, so that a flood of handshakes cannot flood the log.
            stranger, self._stranger = self._stranger, None
            if stranger:
                log.warning("Refused a connection: the key %s is not admitted.", stranger)

    def rescan(self) -> None:
        """Read the keys again if any file has come, gone or changed."""
        stamps: dict[Path, tuple[int, ...]] = {}
        with suppress(OSError):
            for path in self._folder.glob("*" + keys.PUBLIC):
                with suppress(OSError):
                    status = path.stat()
                    stamps[path] = status.st_ino, status.st_size, status.st_ctime_ns
        if stamps == self._stamps:
            return
        found = []
        for path in sorted(stamps):
            try:
                found.append(replace(keys.read(path), name=path.stem))
            except (OSError, ValueError) as error:
                log.warning("A key file grants nothing: %s", error)
                if not isinstance(error, PermissionError | ValueError):
                    del stamps[path]  # It is read again, since such an error may pass.
        copies, admitted = Counter(key.public_key for key in found), dict[str | None, Key]()
        for key in found:
            if copies[key.public_key] > 1:
                # Otherwise deleting one file would seem to remove a key that still works.
                log.warning("%s.key grants nothing while another file holds its key.", key.name)
            elif key.role != "daemon":
                admitted[key.public_key] = key
        self.admitted, self._stamps = admitted, stamps
        log.info("Keys admitted from %s: %d.", self._folder, len(admitted))
