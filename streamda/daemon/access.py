"""Who may connect, and what each key may do once it has."""

import ipaddress
import logging
import re
import socket
import ssl
import threading
from collections import Counter
from contextlib import suppress
from functools import lru_cache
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
_Listing = set[tuple[Path, tuple[int, ...]]]  # Files, each with a stamp that any edit changes.


class Access:
    """The daemon's door. Without a keys folder, whoever can reach the socket may do anything.

    A peer's id is the "User-Id" property of a frame that it sent: its public key, as proved in
    the CURVE handshake.
    """

    def __init__(self, keys_folder: Path | None, insecure: bool = False) -> None:
        self._insecure = insecure
        self._keyring = None if keys_folder is None else Keyring(Path(keys_folder))
        self.keyed = keys_folder is not None
        self._authenticator: ThreadAuthenticator | None = None

    def check_endpoint(self, endpoint: str) -> None:
        """Refuse to listen beyond this machine without keys, unless that was asked for."""
        if self._keyring is not None or is_local(endpoint):
            return
        if not self._insecure:
            raise ValueError(
                f"{endpoint} is not a loopback address, so anyone on the network could read and "
                "control every stream. Pass --keys DIR (see `streamda keygen --help`), "
                "or --insecure to allow that"
            )
        log.warning("%s is open to anyone who can reach it.", endpoint)

    def check_http(self, address: tuple[str, int], is_encrypted: bool) -> None:
        """The same for HTTP, which needs a certificate too, since keys do not encrypt it."""
        url = f"{'https' if is_encrypted else 'http'}://{_place(*address)}"
        self.check_endpoint(url)
        if not (is_encrypted or is_local(url) or self._insecure):
            raise ValueError(
                f"{url} is not a loopback address, so anyone on the network could read its tokens "
                "and rows. Pass --http-tls-cert FILE and --http-tls-key FILE, or --insecure if a "
                "proxy or the network encrypts them; tokens are then still needed"
            )

    def secure(self, router: zmq.Socket[Any]) -> None:
        """Before binding: admit only the folder's keys. `close` before the socket's context."""
        if self._keyring is None:
            return
        keys.wear(router, self._keyring.secret_file)
        router.curve_server = True
        # Without both of these, libzmq admits any key whenever no authenticator is running.
        router.zap_domain = _DOMAIN.encode()
        router.zap_enforce_domain = True
        self._authenticator = ThreadAuthenticator(router.context)
        self._authenticator.configure_curve_callback(_DOMAIN, self._keyring)
        self._authenticator.start()
        threading.Thread(target=self._keyring.watch, name="keys", daemon=True).start()

    def authorise(self, peer_id: str | None, op: str, stream: str | None) -> Key | None:
        """The peer's key, or a Refusal unless it may make this request.

        Asked for every message, because libzmq keeps a connection whose key has been removed.
        """
        if self._keyring is None:
            return None
        key = self._keyring.get(peer_id)
        if key is None:
            raise Refusal("forbidden", "this key has been removed from the daemon's keys folder")
        if key.role == "operator":
            return key
        if key.role not in (roles := OPS[op].roles):
            holders = " or ".join(f"a {role}'s" for role in roles) or "an operator's"
            raise Refusal("forbidden", f"{op} needs {holders} key, and this is a {key.role}'s")
        if stream is not None and not key.reaches(stream):
            raise Refusal(
                "forbidden",
                f"this {key.role}'s key does not reach the stream {stream!r}; "
                "list it under `streams` in the daemon's copy of the public key",
            )
        return key

    def close(self) -> None:
        if self._authenticator is not None:
            self._authenticator.stop()
        if self._keyring is not None:
            self._keyring.closed.set()


class Keyring:
    """The public keys in a folder, read again in a thread so that no reply waits for a disk.

    Whatever cannot be read grants nothing.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.secret_file = folder / (keys.DAEMON + keys.SECRET)
        if not self.secret_file.is_file():
            raise FileNotFoundError(
                f"the daemon's own key, {self.secret_file}, is missing; "
                f"create it with `streamda keygen {keys.DAEMON} --keys {folder}`"
            )
        self._keys: dict[str | None, Key] = {}
        self._listing: _Listing = set()
        self._stranger: str | None = None
        self.closed = threading.Event()
        self.rescan()

    def get(self, public_key: str | None) -> Key | None:
        return self._keys.get(public_key)

    def callback(self, domain: str, public_key: bytes) -> bool:
        """pyzmq's question at each handshake: may this key connect?"""
        known = public_key.decode() in self._keys
        if not known:
            self._stranger = public_key.decode()
        return known

    def rescan(self) -> None:
        """Read the keys again if any file has come, gone or changed."""
        listing = self._list()
        if listing == self._listing:
            return
        found = []
        for path, stamp in sorted(listing):
            try:
                found.append((path, replace(keys.read(path), name=path.stem)))
            except (PermissionError, ValueError) as error:
                log.warning("A key file grants nothing: %s", error)
            except OSError as error:
                # Running out of file descriptors, say, passes without the file changing.
                log.warning("A key file grants nothing, and will be read again: %s", error)
                listing.remove((path, stamp))
        copies = Counter(key.public_key for _, key in found)
        admitted: dict[str | None, Key] = {}
        for path, key in found:
            if copies[key.public_key] > 1:
                # Otherwise deleting one file would seem to remove a key that still works.
                log.warning("%s grants nothing while another file holds the same key.", path)
            elif key.role != "daemon":
                admitted[key.public_key] = key
        self._keys, self._listing = admitted, listing
        log.info("Keys admitted from %s: %d.", self.folder, len(admitted))

    def watch(self) -> None:
        while not self.closed.wait(RESCAN_SECONDS):
            self.rescan()
            # Reported from here, so that a flood of handshakes cannot flood the log.
            if stranger := self._stranger:
                self._stranger = None
                log.warning("Refused a connection: the key %s is not in %s.", stranger, self.folder)

    def _list(self) -> _Listing:
        listing: _Listing = set()
        with suppress(OSError):
            for path in self.folder.glob("*" + keys.PUBLIC):
                with suppress(OSError):
                    status = path.stat()
                    listing.add((path, (status.st_ino, status.st_size, status.st_ctime_ns)))
        return listing


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach a ZeroMQ endpoint or a URL."""
    transport, _, address = endpoint.partition("://")
    if transport not in ("tcp", "http", "https"):
        return transport in ("ipc", "inproc")
    return address.rpartition(":")[0] == "lo" or is_loopback(address)


@lru_cache(16)  # HTTP asks for every request
def is_loopback(place: str) -> bool:
    """Whether HOST or HOST:PORT is this machine alone. No name is looked up."""
    host = re.sub(r":(\d+|\*)$", "", place).strip("[]").lower()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(address: tuple[str, int], service: str, flag: str) -> tuple[socket.socket, str]:
    """A listening socket, and its HOST:PORT. An error names the service and the flag to change."""
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise OSError(
            f"cannot serve {service} on {_place(*address)}: {error.strerror}; "
            f"name a free address with {flag}"
        ) from None
    return listener, _place(address[0], listener.getsockname()[1])


def tls_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """A server's side of TLS. Without `key`, the certificate's file holds the key too."""
    if certificate is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")  # or OpenSSL would ask for one
    except OSError as error:
        raise ValueError(
            f"cannot use the certificate {certificate} with the key in {key or certificate} "
            f"({error.strerror}); give PEM files that belong together, without a password"
        ) from None
    return context


def _place(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
