"""The addresses on which a daemon listens, and what it demands of those beyond loopback."""

import ipaddress
import re
import socket
import ssl
from functools import lru_cache

from streamda.daemon import logs
from streamda.daemon.settings import Settings


def check_addresses(settings: Settings) -> None:
    """Refuse to listen beyond this machine without keys and encryption, unless told to."""
    transport, _, address = settings.bind.partition("://")
    is_local = transport in ("ipc", "inproc") or (transport == "tcp" and is_loopback(address))
    exposed = [] if is_local else [settings.bind]
    http_is_exposed = settings.http is not None and not is_loopback(_place(*settings.http))
    if settings.http and http_is_exposed:
        exposed.append(_place(*settings.http))
    if exposed and settings.keys is None:
        if not settings.insecure:
            raise ValueError(
                f"{exposed[0]} is not a loopback address, so anyone on the network could read and "
                "control every stream. Pass --keys DIR (see `streamda keygen --help`), "
                "or --insecure to allow that"
            )
        logs.warning("open to anyone who can reach it", addresses=exposed)
    if http_is_exposed and not (settings.http_tls_cert or settings.insecure):
        raise ValueError(
            f"{exposed[-1]} is not a loopback address, so anyone on the network could read its "
            "tokens and rows. Pass --http-tls-cert FILE and --http-tls-key FILE, or --insecure if "
            "a proxy or the network encrypts them; tokens are then still needed"
        )


@lru_cache(16)  # The HTTP front asks for every request.
def is_loopback(place: str) -> bool:
    """Whether HOST or HOST:PORT is this machine alone. No name is looked up."""
    host = re.sub(r":(\d+|\*)$", "", place).strip("[]").lower()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


def listen(address: tuple[str, int], service: str, flag: str) -> tuple[socket.socket, str]:
    """Return a listening socket and its HOST:PORT. An error names the service and its flag."""
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise OSError(
            f"cannot serve {service} on {_place(*address)}: {error.strerror}; "
            f"name a free address with {flag}"
        ) from None
    return listener, _place(address[0], listener.getsockname()[1])


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    """Load the HTTP front's certificate, whose file may also hold its key."""
    certificate, key = settings.http_tls_cert, settings.http_tls_key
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
