"""The child of a `ProcessTrainer`: python -m streamda.dann.worker PARENT_ID CPU_SHARE."""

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


def exit_with(parent: int) -> None:
    """End this process, even in the middle of a job, once its parent has ended in any way."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def serve(connection: Connection) -> None:
    """Answer each job with a pair: its result, or else the reason why there is none."""
    while True:
        job = connection.recv()
        try:
            answer: object = job(), None
        except Exception as error:
            answer = None, f"{type(error).__name__}: {error}"
        connection.send(answer)


if __name__ == "__main__":
    os.nice(NICENESS)
    threading.Thread(target=exit_with, args=[int(sys.argv[1])], daemon=True).start()
    keep_to_share(float(sys.argv[2]))
    with suppress(EOFError, ConnectionError):
        serve(Connection(sys.stdin.fileno()))
