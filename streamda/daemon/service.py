"""Runs the daemon's processes, and sees that none outlives the others.

The server answers cameras. The learner does everything else, behind a GIL of its own, and at the
same priority, or a busy box would never adapt. The front speaks HTTP, if that is served. Both are
forked before any thread or ZeroMQ socket exists, so they share the libraries that are loaded and
the memory of the counters.
"""

import gc
import multiprocessing
import os
import resource
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from itertools import chain, islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from streamda.daemon import logs
from streamda.daemon.access import check_addresses, listen, tls_context
from streamda.daemon.counters import Counters
from streamda.daemon.keyring import Keyring
from streamda.daemon.learner.loop import learn
from streamda.daemon.link import BUFFER_BYTES, Link
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.inbox import Front
from streamda.daemon.server.loop import Server
from streamda.daemon.server.router import Router
from streamda.daemon.settings import Settings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
EXIT_SECONDS = 5
REUSED_BYTES = 32 << 20


def run(files: dict[str, Path], settings: Settings) -> None:
    """Serve these source models, by name, until SIGTERM or SIGINT.

    It takes over this process's logging and signals, and no other thread may be running.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, _abandon_start)
    logs.configure(settings.log_format)
    threading.excepthook = _exit_with_thread
    check_addresses(settings)
    keyring, tls = Keyring(settings.keys) if settings.keys else None, tls_context(settings)
    # The matrices are small: a second BLAS thread would only spin on the other process's core.
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")})
    threadpool_limits(1)
    # Each camera's connection takes a file descriptor, and the usual soft limit is 1,024.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS names a hard limit that it does not grant.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))

    counters, front, urls = Counters(settings.max_streams), None, {}
    try:
        link = _fork("learner", lambda link: learn(link, files, settings, counters))
        if settings.http:
            from streamda.daemon.front.process import serve_http  # aiohttp takes long to import

            listener, place = listen(settings.http, "HTTP", "--http")
            with listener:
                front = Front(_fork("front", partial(serve_http, listener, tls, keyring, counters)))
            urls["http"] = f"{'https' if tls else 'http'}://{place}"
        _serve(link, front, keyring, settings, counters, urls)
        for child in multiprocessing.active_children():
            child.join(EXIT_SECONDS)  # All is saved, and the learner only has its trainer to end.
    except ConnectionError:
        raise ChildProcessError(
            "the learner process ended, so the daemon has stopped; "
            "started again, it goes on from its last checkpoints"
        ) from None
    finally:
        _kill_children()
    if front and front.has_ended:
        raise ChildProcessError("the HTTP front's process ended, so the daemon has stopped")
    logs.info("stopped")


def _fork(name: str, work: Callable[[Link], None]) -> Link:
    """Start a process, and return the link to it. The process ends when that link is closed."""
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)

    def run_child() -> None:
        # A terminal or systemd signals every process, and the server decides when this one is
        # done. A trainer would inherit SIG_IGN, but it does not inherit a handler.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        ours.close()
        try:
            work(Link(theirs))
        except Exception as error:
            logs.error(f"{name} failed", error)
            os._exit(1)

    with theirs:
        multiprocessing.get_context("fork").Process(target=run_child, name=name).start()
    return Link(ours)


def _serve(
    link: Link,
    front: Front | None,
    keyring: Keyring | None,
    settings: Settings,
    counters: Counters,
    urls: dict[str, str],
) -> None:
    """Serve until a signal, and save all. Raises ConnectionError if the learner is gone."""
    if settings.tune_every:
        # Now, while the learner starts: the first tuned model would load it between replies.
        import_module("streamda.dann.runtime")
    received = chain.from_iterable(iter(link.receive, None))
    if isinstance(ready := next(received), Exception):
        raise ready
    fleet = Fleet(settings, counters, link, ready.registry)
    for restored in islice(received, ready.streams):
        fleet.restore(restored)
    link.connection.setblocking(False)
    if front:
        front.link.connection.setblocking(False)
        front.link.queue(ready.registry)

    server = Server(keyring, fleet, counters, link)
    with ExitStack() as closing:
        router = Router(settings.bind, keyring, closing)
        server.await_order("begin")  # so that the state folder no longer claims a clean stop
        for number in STOP_SIGNALS:
            signal.signal(number, server.stop)
        logs.info(
            "serving",
            endpoint=router.endpoint,
            **urls,
            metrics=ready.metrics_url,
            streams=ready.streams,
            state=settings.state,
            tuning=ready.tuning,
        )
        # Once it has freed a block, glibc keeps twice as much for reuse. Otherwise it would return
        # and fault in again the memory of every hand-over, which doubles the cost of a batch.
        bytes(REUSED_BYTES // 2)
        gc.freeze()  # A full collection over every module's objects would stall replies.
        with np.errstate(over="ignore", invalid="ignore"):  # A wild row still gets its answer.
            server.run(router, front)
    # Saving a fleet takes a while. With the socket closed, cameras turn to another daemon at once.
    server.await_order("stop")


def _abandon_start(*_: object) -> None:
    """Exit at once on a signal during the start, where an import could swallow an exception."""
    _kill_children()
    os._exit(0)


def _kill_children() -> None:
    for child in multiprocessing.active_children():
        child.kill()
        child.join(EXIT_SECONDS)
        if child.is_alive():  # Python would wait for it at exit
            logs.error("failed", reason=f"the {child.name} cannot be ended; is its disk hung?")
            os._exit(1)


def _exit_with_thread(failure: threading.ExceptHookArgs) -> None:
    """Exit when a thread dies, or the daemon would look healthy while failing at its job."""
    logs.error("thread died", failure.exc_value, thread=failure.thread and failure.thread.name)
    os._exit(1)
