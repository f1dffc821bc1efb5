"""The front's process. It ends when the server closes their link."""

import asyncio
import gc
import json
import logging
import signal
import socket
import sys
import threading
from pathlib import Path

import uvloop

from streamda.daemon import logs
from streamda.daemon.access import Keyring, tls_context
from streamda.daemon.front.backend import Backend
from streamda.daemon.front.connections import MAX_CONNECTIONS, Connections
from streamda.daemon.front.routes import Routes
from streamda.daemon.link import FrontOptions, Link

HANDSHAKE_SECONDS = 10
GOODBYE_SECONDS = 1  # for the replies that are still being written when the daemon stops


async def serve(options: FrontOptions) -> None:
    backend = Backend(Link(socket.socket(fileno=options.link)))
    keyring = None
    if options.keys is not None:
        keyring = Keyring(Path(options.keys))
        threading.Thread(target=keyring.watch, name="keys", daemon=True).start()
    connections = Connections(Routes(backend, keyring, is_local=options.is_local).answer)
    tls = tls_context(options.certificate, options.certificate_key)
    await backend.described.wait()
    gc.freeze()
    listening = await asyncio.get_running_loop().create_server(
        connections,
        sock=socket.socket(fileno=options.listener),
        backlog=MAX_CONNECTIONS,
        ssl=tls,
        ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
    )
    await backend.closed.wait()
    listening.close()
    connections.pre_shutdown()
    await connections.shutdown(GOODBYE_SECONDS)


def main() -> None:
    options = FrontOptions(*json.loads(sys.argv[1]))
    # systemd signals every process of the daemon, and the server decides when this one is done.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logs.configure(options.log_format)
    # The server reports on the keys, and a line for each request would flood the log.
    for name in ("streamda.daemon.access", "aiohttp.server", "aiohttp.access"):
        logging.getLogger(name).disabled = True
    try:
        uvloop.run(serve(options))
    except Exception as error:
        logs.error("HTTP front failed", error)
        sys.exit(1)


if __name__ == "__main__":
    main()
