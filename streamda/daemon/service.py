"""Runs the daemon's two processes, and sees that neither outlives the other.

The server answers cameras. The learner does everything else, behind a GIL of its own, and at the
same priority, or a busy box would never adapt. It is forked before any thread or ZeroMQ socket
exists, so the two share the libraries that are loaded and the memory of the counters.
"""

import gc
import multiprocessing
import os
import resource
import signal
import socket
import threading
from contextlib import ExitStack, closing, suppress
from importlib import import_module
from itertools import chain, islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from streamda.daemon import logs
from streamda.daemon.access import Access, tls_context
from streamda.daemon.counters import Counters
from streamda.daemon.learner.loop import learn
from streamda.daemon.link import Link
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.front import Front
from streamda.daemon.server.loop import Server
from streamda.daemon.server.router import Router
from streamda.daemon.settings import Settings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
LEARNER_EXIT_SECONDS = 5
LINK_BYTES = 4 << 20  # so that the learner has a whole batch after one write, not after dozens
REUSED_BYTES = 32 << 20


def run(files: dict[str, Path], settings: Settings) -> None:
    """Serve these source models, by name, until SIGTERM or SIGINT.

    It takes over this process's logging and signals, and no other thread may be running.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, _abandon_start)
    logs.configure(settings.log_format)
    threading.excepthook = _exit_with_thread
    access = Access(settings.keys, settings.insecure)
    access.check_endpoint(settings.bind)
    if settings.http:
        tls = tls_context(settings.http_tls_cert, settings.http_tls_key)
        access.check_http(settings.http, is_encrypted=tls is not None)
    # The matrices are small: a second BLAS thread would only spin on the other process's core.
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")})
    threadpool_limits(1)
    # Each camera's connection takes a file descriptor, and the usual soft limit is 1,024.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS names a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))

    counters = Counters(settings.max_streams)
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, LINK_BYTES)

    def run_learner() -> None:
        # A terminal or systemd signals both processes, and the server decides when this one is
        # done. A handler rather than SIG_IGN, which a trainer would inherit.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        ours.close()
        try:
            learn(Link(theirs), files, settings, counters)
        except Exception as error:
            logs.error("learner failed", error)
            os._exit(1)

    learner = multiprocessing.get_context("fork").Process(target=run_learner, name="learner")
    with theirs:
        learner.start()
    try:
        _serve(Link(ours), settings, access, counters)
        learner.join(LEARNER_EXIT_SECONDS)  # all is saved, and it only has its trainer to end
    except ConnectionError:
        learner.join(LEARNER_EXIT_SECONDS)
        raise ChildProcessError(
            f"the learner process ended with status {learner.exitcode}, so the daemon has stopped; "
            "started again, it goes on from its last checkpoints"
        ) from None
    finally:
        _kill_learner()
    logs.info("stopped")


def _serve(link: Link, settings: Settings, access: Access, counters: Counters) -> None:
    """Until a signal, and all is saved. Raises ConnectionError if the learner is gone."""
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

    with ExitStack() as sockets:
        if front := settings.http and Front(settings.http, settings, fleet):
            sockets.callback(front.close)
        router = sockets.enter_context(closing(Router(settings.bind, access)))
        server = Server(router, front, access, fleet, counters, link)
        server.await_order("begin")  # so that the state folder no longer claims a clean stop
        for number in STOP_SIGNALS:
            signal.signal(number, server.stop)
        logs.info(
            "serving",
            endpoint=router.endpoint,
            **({"http": front.url} if front else {}),
            metrics=ready.metrics_url,
            streams=ready.streams,
            state=settings.state,
            tuning=ready.tuning,
        )
        # Once it has freed a block, glibc keeps twice as much for reuse. Else it would give back
        # and fault in again the memory of every hand-over, which doubles the cost of a batch.
        bytes(REUSED_BYTES // 2)
        gc.freeze()  # a full collection over every module's objects would stall replies
        with np.errstate(over="ignore", invalid="ignore"):  # a wild row still gets its answer
            server.run()
    # Saving a fleet takes a while. With the socket closed, cameras turn to another daemon at once.
    server.await_order("stop")


def _abandon_start(*_: object) -> None:
    """Nothing has been learned yet. An exception from here could be swallowed by an import."""
    _kill_learner()
    os._exit(0)


def _kill_learner() -> None:
    for learner in multiprocessing.active_children():
        learner.kill()
        learner.join(LEARNER_EXIT_SECONDS)
        if learner.is_alive():  # Python would wait for it at exit
            logs.error("failed", reason="the learner process cannot be ended; is its disk hung?")
            os._exit(1)


def _exit_with_thread(failure: threading.ExceptHookArgs) -> None:
    """A daemon that lacks one of its threads would look healthy while failing at its job."""
    logs.error("thread died", failure.exc_value, thread=failure.thread and failure.thread.name)
    os._exit(1)
