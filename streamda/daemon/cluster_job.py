"""Runs one long job of `fit` or `refit` on a Dask cluster."""

from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

CLUSTER_SECONDS = 1800

T = TypeVar("T")


def on_cluster(address: str, job: Callable[[], T]) -> T:
    """Return the job's result. Variables such as STREAMDA_DASK_TLS_CA name any TLS files."""
    from streamda.daemon.settings import read_settings
    from streamda.dann.cluster import DaskTrainer  # an optional extra

    settings = read_settings(None, {})
    tls = settings.dask_tls_ca, settings.dask_tls_cert, settings.dask_tls_key
    with closing(DaskTrainer(address, CLUSTER_SECONDS, *tls)) as cluster:
        result: T = cluster.submit(job).result()
    return result
