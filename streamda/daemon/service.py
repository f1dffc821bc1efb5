"""Starts the daemon's two processes, and sees that neither outlives the other.

The server answers cameras. The learner does everything else, at a lower priority and behind a GIL
of its own.
"""

import gc
import multiprocessing
import os
import resource
import signal
import socket
import threading
from contextlib import suppress
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_limits

from streamda.daemon import logs
from streamda.daemon.counters import Tally
from streamda.daemon.link import Link, Ready
from streamda.daemon.server.access import Access
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.loop import Server
from streamda.daemon.server.router import Router
from streamda.daemon.settings import Settings
from streamda.model.source import SourceModel

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
LEARNER_NICENESS = 5
LINK_BYTES = 4 << 20  # so that the learner has a whole batch after one write, not after dozens


def run(model: SourceModel, settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. It takes over this process's logging and signals."""
    _prepare_process(settings)
    access = Access(settings.keys, settings.insecure)
    access.check_endpoint(settings.bind)
    # The matrices are small: a second BLAS thread would only spin on the other process's core.
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")})
    threadpool_limits(1)
    _allow_all_descriptors()

    tally = Tally(settings.max_streams)
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, LINK_BYTES)
    learner = multiprocessing.get_context("spawn").Process(
        target=_learn, args=(theirs, model, settings, tally), name="learner"
    )
    with theirs:
        learner.start()
    try:
        with ours:
            _serve(model, settings, access, tally, Link(ours))
    except ConnectionError:
        learner.join()
        raise ChildProcessError(
            f"the learner process ended with status {learner.exitcode}, so the daemon has stopped; "
            "started again, it goes on from its last checkpoints"
        ) from None
    finally:
        learner.join()
    logs.info("stopped")


def _serve(
    model: SourceModel, settings: Settings, access: Access, tally: Tally, link: Link
) -> None:
    if settings.tune_every:
        # Now, while the learner starts: the first tuned model would load it between replies.
        import_module("streamda.tuning.runtime")
    while not (received := link.receive()):
        pass
    ready: Ready | Exception = received.pop()
    if isinstance(ready, Exception):
        raise ready
    link.connection.setblocking(False)

    with Router(settings.bind, access, keyed=settings.keys is not None) as router:
        server = Server(router, access, Fleet(model, settings, tally, link, ready), tally, link)
        for number in STOP_SIGNALS:
            signal.signal(number, server.stop)
        logs.info(
            "serving",
            endpoint=router.endpoint,
            metrics=ready.metrics_url,
            streams=len(ready.streams),
            state=settings.state,
            tuning=ready.tuning,
        )
        del ready  # it would keep the restored models in memory long after they are replaced
        gc.freeze()  # a full collection over every module's objects would stall replies
        with np.errstate(over="ignore", invalid="ignore"):  # a wild row still gets its answer
            server.run()
    # Saving a fleet takes a while. With the socket closed, cameras turn to another daemon at once.
    server.dismiss_learner()


def _learn(connection: socket.socket, model: SourceModel, settings: Settings, tally: Tally) -> None:
    # A terminal or systemd signals both processes, and the server decides when this one is done.
    # A handler rather than SIG_IGN, which a trainer would inherit.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    _prepare_process(settings)
    threading.Thread(target=_exit_with_server, name="watchdog", daemon=True).start()
    from streamda.daemon.learner import (
        loop as learner,  # here, so that the server does not pay for its imports
    )

    os.nice(LEARNER_NICENESS)
    learner.run(Link(connection), model, settings, tally)


def _allow_all_descriptors() -> None:
    """Each camera's connection takes one, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS names a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _exit_with_server() -> None:
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    os._exit(1)


def _prepare_process(settings: Settings) -> None:
    logs.configure(settings.log_format)
    threading.excepthook = _exit_with_thread


def _exit_with_thread(failure: threading.ExceptHookArgs) -> None:
    """A daemon that lacks one of its threads would look healthy while failing at its job."""
    logs.error("thread died", failure.exc_value, thread=failure.thread and failure.thread.name)
    os._exit(1)
