"""CURVE key files. The public NAME.key says what the holder of NAME.key_secret may do.

Both are TOML that `zmq.auth.load_certificate` also reads, so that a sender needs only pyzmq.

A token is the secret of an HTTP client, in NAME.token. Its SHA-256 stands in NAME.key as the public
key, so that tokens are granted, limited and revoked as keys are.
"""

import json
import os
import re
import secrets
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

import msgspec
import zmq
from zmq.utils import z85

from streamda.wire.messages import check_stream_name
from streamda.wire.ops import Role

DAEMON = "daemon"  # The name of the daemon's own pair in a keys folder.
PUBLIC, SECRET, TOKEN = ".key", ".key_secret", ".token"
MAX_FILE_BYTES = 1 << 20

_Z85 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}\Z")]


class Key(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """What a key file holds. The role, streams and source count only in the daemon's copy."""

    public_key: _Z85
    secret_key: _Z85 | None = None
    role: Role = "camera"
    streams: frozenset[str] = frozenset()
    source: str | None = None  # the only source whose streams it reaches
    name: str | None = None  # the daemon names a key after its file

    def reaches(self, stream: str) -> bool:
        """Whether the key may use this stream. A labeller's key that lists none reaches all."""
        everywhere = self.role == "operator" or (self.role == "labeller" and not self.streams)
        return everywhere or stream in self.streams


def create(
    folder: Path,
    name: str,
    role: Role,
    streams: Sequence[str] = (),
    source: str | None = None,
    *,
    token: bool = False,
) -> tuple[Path, Path]:
    """Write a new pair and return its public and its secret file. Never overwrites either."""
    # These are also the characters that a Kubernetes Secret allows in a file's name.
    if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        raise ValueError(
            f"{name!r} cannot name a key file: use up to 100 letters, digits and . _ -, "
            "and name the camera's stream with --stream, or the folder with --keys"
        )
    # A JSON list of one-line strings is also a TOML one.
    listed = json.dumps([check_stream_name(stream) for stream in streams], ensure_ascii=False)
    public, secret = folder / (name + PUBLIC), folder / (name + (TOKEN if token else SECRET))
    for path in (public, secret):
        if os.path.lexists(path):
            raise FileExistsError(f"{path} exists; choose another name, or delete that pair first")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if token:
        secret_text = secrets.token_hex(32)
        identity = f'public-key = "{public_key_of_token(secret_text)}"\n'
    else:
        public_key, secret_key = (key.decode() for key in zmq.curve_keypair())
        identity = f'public-key = "{public_key}"\n'
        secret_text = f'# Keep this file secret.\n{identity}secret-key = "{secret_key}"'
    grant = f'role = "{role}"\n' + (f"streams = {listed}\n" if streams else "")
    if source is not None:
        grant += f"source = {json.dumps(source, ensure_ascii=False)}\n"
    secret.touch(0o600, exist_ok=False)
    secret.write_text(secret_text + "\n", "utf-8", newline="\n")
    public.touch(0o644, exist_ok=False)
    public.write_text(identity + grant, "utf-8")
    return public, secret


def public_key_of_token(token: str) -> str:
    """Return the token's SHA-256, encoded in Z85 as a public key is."""
    return str(z85.encode(sha256(token.encode(errors="replace")).digest()), "ascii")


def read(path: Path | str) -> Key:
    """Read the public or the secret file of a pair."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is too large to be a key file")
    try:
        return msgspec.toml.decode(content.decode("utf-8-sig"), type=Key)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not a key file from `streamda keygen`: {error}") from None


def wear(socket: zmq.Socket[Any], secret_file: Path | str) -> None:
    """Give a socket the identity in a secret key file."""
    key = read(secret_file)
    if key.secret_key is None:
        raise ValueError(f"{secret_file} holds only a public key; use the pair's {SECRET} file")
    socket.curve_publickey = key.public_key.encode()
    socket.curve_secretkey = key.secret_key.encode()


def secure_client(
    socket: zmq.Socket[Any], key_file: Path | str, server_key_file: Path | str
) -> None:
    """Make an unconnected socket encrypt, prove its key, and accept only that daemon."""
    wear(socket, key_file)
    socket.curve_serverkey = read(server_key_file).public_key.encode()
