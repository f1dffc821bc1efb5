"""The trainer that sends jobs to a Dask cluster, so that the daemon's machine needs no torch."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any

from streamda.dann.trainer import ProcessTrainer, TrainerError
from streamda.extras import DASK, install_command

try:
    from distributed import Client, Security
except ModuleNotFoundError as error:
    raise ValueError(f"tuning on a cluster needs Dask: {install_command(*DASK)}") from error

CONNECT_LIMIT = 5  # seconds


class DaskTrainer:
    """Runs jobs on the workers of the scheduler at `address`.

    Each job makes its own connection, so a cluster that is away costs only the jobs of that time.
    `time_limit` includes the wait for a free worker. For a tls:// address, `tls` are the files of
    the authority's certificate, and of this client's certificate and key.
    """

    slots = 4

    def __init__(self, address: str, time_limit: float = 120, *tls: Path | None) -> None:
        self._address, self._time_limit = address, time_limit
        self._security = _security(address, tls)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, name="trainer", daemon=True).start()

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._train(job), self._loop)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # which cancels the jobs at its end
            self._loop.run_forever()

    async def _train(self, job: Callable[[], Any]) -> Any:
        cluster, limit = f"the cluster at {self._address}", self._time_limit
        try:
            async with Client(
                self._address,
                security=self._security,
                timeout=CONNECT_LIMIT,
                asynchronous=True,
                set_as_default=False,
                direct_to_workers=False,  # Only the scheduler need be reachable from the edge.
            ) as client:
                task = client.submit(_on_worker, job, limit, pure=False)
                return await task.result(timeout=limit)
        except TimeoutError:
            raise TimeoutError(f"{cluster} gave no result within {limit:g} s") from None
        except Exception as error:
            raise TrainerError(f"{cluster} failed a job: {error}") from error


def _security(address: str, files: tuple[Path | None, ...]) -> Any:
    given = [str(file) for file in files if file]
    if not address.startswith("tls://"):
        if given:
            raise ValueError(f"TLS files are given, but {address} is not a tls:// address")
        return Security()
    if len(given) < 3:
        raise ValueError(f"{address} needs an authority's certificate, a certificate and its key")
    ca, cert, key = given
    security = Security(True, tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
    try:
        security.get_connection_args("client")  # which reads the files now, not at the first job
    except OSError as error:
        raise ValueError(f"cannot use the TLS files {ca}, {cert} and {key}: {error}") from error
    return security


def _on_worker(job: Callable[[], Any], time_limit: float) -> Any:
    """Run a job in a child of the worker, since Dask cannot stop a task that hangs."""
    return _trainer_of(threading.get_ident(), time_limit).submit(job).result()


@cache
def _trainer_of(thread: int, time_limit: float) -> ProcessTrainer:
    return ProcessTrainer(time_limit, cpu_share=1)
