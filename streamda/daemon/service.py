"""Starts the daemon's two processes, and sees that neither outlives the other.

The server answers cameras. The learner does everything else, at a lower priority and behind a GIL
of its own.
"""

import multiprocessing
import os
import resource
import signal
import socket
import threading
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from streamda.daemon import logs
from streamda.daemon.counters import Counters
from streamda.daemon.link import Link
from streamda.daemon.server.access import Access
from streamda.daemon.server.start import STOP_SIGNALS, serve
from streamda.daemon.settings import Settings

LEARNER_NICENESS = 5
LEARNER_EXIT_SECONDS = 5
LINK_BYTES = 4 << 20  # so that the learner has a whole batch after one write, not after dozens


def run(files: dict[str, Path], settings: Settings) -> None:
    """Serve these source models, by name, until SIGTERM or SIGINT.

    It takes over this process's logging and signals.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, _abandon_start)
    _prepare_process(settings)
    access = Access(settings.keys, settings.insecure)
    access.check_endpoint(settings.bind)
    # The matrices are small: a second BLAS thread would only spin on the other process's core.
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")})
    threadpool_limits(1)
    _allow_all_descriptors()

    counters = Counters(settings.max_streams)
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, LINK_BYTES)
    learner = multiprocessing.get_context("spawn").Process(
        target=_learn, args=(theirs, files, settings, counters), name="learner"
    )
    with theirs:
        learner.start()
    try:
        serve(Link(ours), settings, access, counters)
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


def _learn(
    connection: socket.socket, files: dict[str, Path], settings: Settings, counters: Counters
) -> None:
    # A terminal or systemd signals both processes, and the server decides when this one is done.
    # A handler rather than SIG_IGN, which a trainer would inherit.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    _prepare_process(settings)
    from streamda.daemon.learner.loop import learn  # here, so that the server does not pay for it

    os.nice(LEARNER_NICENESS)
    try:
        learn(Link(connection), files, settings, counters)
    except Exception as error:
        logs.error("learner failed", error)
        os._exit(1)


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


def _allow_all_descriptors() -> None:
    """Each camera's connection takes one, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS names a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _prepare_process(settings: Settings) -> None:
    logs.configure(settings.log_format)
    threading.excepthook = _exit_with_thread


def _exit_with_thread(failure: threading.ExceptHookArgs) -> None:
    """A daemon that lacks one of its threads would look healthy while failing at its job."""
    logs.error("thread died", failure.exc_value, thread=failure.thread and failure.thread.name)
    os._exit(1)
