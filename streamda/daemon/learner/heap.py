"""Gives freed memory back to the system.

Streams keep replacing arrays of many sizes, which leaves a tenth of the heap in holes. glibc holds
on to those unless it is asked.
"""

import ctypes
import time

EVERY_SECONDS = 3


class Heap:
    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._due = time.monotonic() + EVERY_SECONDS

    def trim_if_due(self) -> None:
        if self._trim and time.monotonic() >= self._due:
            self._trim(ctypes.c_size_t(0))
            self._due = time.monotonic() + EVERY_SECONDS
