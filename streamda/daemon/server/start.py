"""The server's life, from the learner's first word to its last."""

import gc
import signal
from importlib import import_module
from itertools import chain, islice

import numpy as np

from streamda.daemon import logs
from streamda.daemon.counters import Counters
from streamda.daemon.link import Link
from streamda.daemon.server.access import Access
from streamda.daemon.server.fleet import Fleet
from streamda.daemon.server.loop import Server
from streamda.daemon.server.router import Router
from streamda.daemon.settings import Settings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
REUSED_BYTES = 32 << 20


def serve(link: Link, settings: Settings, access: Access, counters: Counters) -> None:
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

    with Router(settings.bind, access, keyed=settings.keys is not None) as router:
        server = Server(router, access, fleet, counters, link)
        server.begin()
        for number in STOP_SIGNALS:
            signal.signal(number, server.stop)
        logs.info(
            "serving",
            endpoint=router.endpoint,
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
    server.dismiss_learner()
