"""`streamda keygen`: create the key pair of the daemon, an operator or a camera."""

import shlex
from pathlib import Path
from typing import Annotated

from streamda.cli.options import argument, option
from streamda.cli.views.output import say
from streamda.wire import keys
from streamda.wire.ops import Role


def keygen(
    name: Annotated[str, argument("NAME", "Whose key it is. 'daemon' makes the daemon's own.")],
    stream: Annotated[
        list[str] | None, option("--stream ID", "Allow this stream in place of NAME; repeatable.")
    ] = None,
    operator: Annotated[bool, option("--operator", "Reach and control every stream.")] = False,
    labeller: Annotated[bool, option("--labeller", "Only see and label streams.")] = False,
    source: Annotated[
        str | None, option("--source NAME", "Reach only this source model's streams.")
    ] = None,
    token: Annotated[bool, option("--token", "Make the secret a token for HTTP.")] = False,
    folder: Annotated[
        Path, option("--keys DIR", "Where to write the pair.", envvar="STREAMDA_KEYS")
    ] = Path("keys"),
) -> None:
    """Create a key pair: for a camera by default, or a labeller, an operator or the daemon."""
    if name == keys.DAEMON:
        if operator or labeller or stream or source or token:
            raise ValueError(f"{name!r} names the daemon's own key; give this key another name")
        public, secret = keys.create(folder, name, "daemon")
        say(f"Created the daemon's key. {secret} stays with it, and {public} goes to every client.")
        return
    if operator and (labeller or stream or source):
        raise ValueError("an operator's key may do anything; drop --labeller, --stream, --source")
    role: Role = "operator" if operator else "labeller" if labeller else "camera"
    streams = stream or ([name] if role == "camera" else [])
    public, secret = keys.create(folder, name, role, streams, source, token=token)
    reach = (", ".join(streams) or "every stream") + (f" of the source {source}" if source else "")
    usage = shlex.join(["--key", str(secret), "--server-key", str(public.with_stem(keys.DAEMON))])
    if token:
        usage = f'-H "Authorization: Bearer $(cat {shlex.quote(str(secret))})"'
    say(
        f"Created a key for the {role} {name}. It reaches {reach}.",
        f"  {secret} goes to the {role}, and to nobody else.",
        f"  {public} goes in the daemon's keys folder; delete it there to revoke the key.",
        f"Connect with: {usage}",
    )
