"""Jobs for a trainer's process that need no torch."""

import os
import signal
import time
from functools import partial
from pathlib import Path


def own_pid(_):
    return str(os.getpid()).encode()


def chore(order):
    return partial(obey, order)


def obey(order):
    """Succeed with this process's id, or go wrong in the named way."""
    match order:
        case "raise":
            raise ValueError("the loss is not finite")
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case Path() if not order.exists():  # hang, but only the first time
            order.with_suffix(".part").write_text(str(os.getpid()))
            order.with_suffix(".part").rename(order)
            time.sleep(300)
    return own_pid(order)


def share_of_a_core(cpu_seconds):
    clock, cpu = time.monotonic(), time.process_time()
    while time.process_time() - cpu < cpu_seconds:
        sum(range(10_000))
    return str((time.process_time() - cpu) / (time.monotonic() - clock)).encode()
