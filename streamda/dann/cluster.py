"""The trainer that sends jobs to a Dask cluster, so that the daemon's machine needs no torch."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from streamda.dann.job import Job
from streamda.dann.trainer import ProcessTrainer, TrainerError, Work
from streamda.dann.training import run
from streamda.extras import DASK, install_command

try:
    from distributed import Client, Security
except ModuleNotFoundError as error:
    raise ValueError(f"tuning on a cluster needs Dask: {install_command(*DASK)}") from error

CONNECT_LIMIT = 5  # seconds


class DaskTrainer:
    """Up to `slots` jobs at a time on the workers of the scheduler at `address`.

    It connects at the first job and again after losing the scheduler, so a cluster that is away
    costs only the jobs of that time. `time_limit` includes the wait for a free worker. A tls://
    address needs the authority's certificate, and this client's certificate and key.
    """

    def __init__(
        self,
        address: str,
        time_limit: float = 120,
        tls_ca: Path | None = None,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        *,
        slots: int = 4,
        work: Work = run,
    ) -> None:
        self.slots = slots
        self._address, self._time_limit, self._work = address, time_limit, work
        self._security = _security(address, tls_ca, tls_cert, tls_key)
        self._waiters = ThreadPoolExecutor(slots, thread_name_prefix="trainer")
        self._lock = threading.Lock()
        self._closed = False
        self._client: Any = None

    def submit(self, job: Job) -> Future[bytes]:
        return self._waiters.submit(self._train, job)

    def close(self) -> None:
        self._closed = True  # first, or each waiting job would try to connect ahead of the lock
        with self._lock:
            self._disconnect()

    def _train(self, job: Job) -> bytes:
        try:
            task = self._connected().submit(
                _on_worker, self._work, job, self._time_limit, pure=False
            )
            try:
                return bytes(task.result(timeout=self._time_limit))
            finally:
                task.release()  # or a job that is late would still be run, and its rows kept
        except TimeoutError:
            raise TimeoutError(
                f"the cluster at {self._address} gave no result within {self._time_limit:g} s"
            ) from None
        except Exception as error:
            raise TrainerError(f"the cluster at {self._address} failed a job: {error}") from error

    def _connected(self) -> Any:
        with self._lock:
            if self._closed:
                raise TrainerError("the trainer is closed")
            if self._client is None or self._client.status != "running":
                self._disconnect()
                self._client = _Client(  # type: ignore[no-untyped-call]
                    self._address,
                    security=self._security,
                    timeout=CONNECT_LIMIT,
                    set_as_default=False,
                    direct_to_workers=False,  # only the scheduler need be reachable from the edge
                )
            return self._client

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()


class _Client(Client):
    def start(self, **options: Any) -> None:
        """Dask's own keeps its thread and its descriptors if the scheduler cannot be reached."""
        try:
            Client.start(self, **options)
        except Exception:
            try:
                Client.close(self)
            finally:
                self._loop_runner.stop()  # which `close` skips if the client has closed itself
            raise


def _security(address: str, ca: Path | None, cert: Path | None, key: Path | None) -> Any:
    if not address.startswith("tls://"):
        if ca or cert or key:
            raise ValueError(f"TLS files are given, but {address} is not a tls:// address")
        return Security()
    if not (ca and cert and key):
        raise ValueError(f"{address} needs an authority's certificate, a certificate and its key")
    security = Security(
        tls_ca_file=str(ca),
        tls_client_cert=str(cert),
        tls_client_key=str(key),
        require_encryption=True,
    )
    try:
        security.get_connection_args("client")  # reads the files now, not at the first job
    except OSError as error:
        raise ValueError(f"cannot use the TLS files {ca}, {cert} and {key}: {error}") from error
    return security


def _on_worker(work: Work, job: Job, time_limit: float) -> bytes:
    """Dask cannot stop a task that hangs, so there too a job runs in a process of its own."""
    return _trainer_of(threading.get_ident(), work, time_limit).train(job)


@cache
def _trainer_of(thread: int, work: Work, time_limit: float) -> ProcessTrainer:
    return ProcessTrainer(time_limit, cpu_share=1, work=work)
