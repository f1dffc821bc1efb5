"""Why a source cannot be read, in a user's words. Libraries' messages may quote a password."""

import socket
import ssl

import av

from streamda.pictures.stills import Unreadable

_OUTDATED = (9, 10)  # OpenSSL's codes for a certificate that is not yet valid, or has expired
_CAUSES: dict[type[BaseException], str] = {
    socket.gaierror: "its host name is not known",
    ConnectionRefusedError: "it refuses the connection; check the port, and that the camera is on",
    ConnectionError: "it broke off the connection",
    ssl.SSLError: "it does not speak TLS 1.2 or later on that port",
    av.HTTPNotFoundError: "it has no stream at that path",
    av.EOFError: "it ended the stream",
    av.InvalidDataError: "it sends no video or picture that can be read",
}


class Refused(Unreadable):
    """The camera turned a login down. Calling it again soon could lock the account."""


class PerhapsRefused(Refused):
    """A failure that counts as a refused login unless the camera has given a frame before."""


def explain(error: BaseException, timeout: float) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, av.ExitError | TimeoutError):
        return f"it sent nothing for {timeout:g} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        is_outdated = error.verify_code in _OUTDATED
        advice = "renew it" if is_outdated else "name its `ca`, or pin its `certificate`"
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')}); {advice}"
    for kind, cause in _CAUSES.items():
        if isinstance(error, kind):
            return cause
    if words := getattr(error, "strerror", None):
        return str(words)
    if inner := error.__cause__ or error.__context__:  # httpx2 wraps the socket's errors
        return explain(inner, timeout)
    return f"its answer cannot be read ({type(error).__name__})"
