"""Runs one long job of `fit` or `refit` on a Dask cluster."""

from contextlib import closing
from typing import Any

from streamda.daemon.settings import read_settings
from streamda.dann.cluster import DaskTrainer
from streamda.dann.trainer import Work

CLUSTER_SECONDS = 1800


def on_cluster(address: str, work: Work, job: Any) -> bytes:
    """The TLS files are named by the daemon's variables, such as STREAMDA_DASK_TLS_CA."""
    settings = read_settings(None, {})
    tls = settings.dask_tls_ca, settings.dask_tls_cert, settings.dask_tls_key
    with closing(DaskTrainer(address, CLUSTER_SECONDS, *tls, work=work)) as cluster:
        return cluster.submit(job).result()
