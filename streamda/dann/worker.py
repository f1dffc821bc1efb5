"""The child of a `ProcessTrainer`: python -m streamda.dann.worker DESCRIPTOR CPU_SHARE."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

# Training gets a quarter of a core that is busy with other work. At 19 it would never finish there.
NICENESS = 5
BURST = 0.05  # CPU-seconds between rests


def keep_to_share(share: float) -> None:
    """Rest after every burst of work, imports included, for as long as the share demands."""
    paid_for = 0.0

    def rest(*_: object) -> None:
        nonlocal paid_for
        # Measured, because a long call into a library makes several bursts one.
        used = time.process_time() - paid_for
        paid_for += used
        time.sleep(used * (1 / share - 1))

    signal.signal(signal.SIGPROF, rest)
    signal.setitimer(signal.ITIMER_PROF, BURST, BURST)


def exit_with_parent() -> None:
    """The kernel closes the parent's end of standard input however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def serve(connection: Connection) -> None:
    """Answer each job with its network, or with the reason why there is none."""
    while True:
        work, job = connection.recv()
        try:
            answer = work(job)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        connection.send(answer)


if __name__ == "__main__":
    os.nice(NICENESS)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    keep_to_share(float(sys.argv[2]))
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
    os._exit(0)
