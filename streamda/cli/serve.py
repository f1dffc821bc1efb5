"""`streamda serve`: run the daemon."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(panel: str, metavar: str | None, words: str, default: str | bool = False) -> Any:
    return typer.Option(help=words, metavar=metavar, show_default=default, rich_help_panel=panel)


_network, _running = partial(_option, "Network"), partial(_option, "Running")
_adaptation, _tuning = partial(_option, "Adaptation"), partial(_option, "Tuning")


def serve(
    model: Annotated[Path, typer.Argument(help="A source model, from `streamda fit`.")],
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="STREAMDA_CONFIG", help="Settings in TOML."),
    ] = None,
    bind: Annotated[
        str | None,
        _network(
            "ENDPOINT", "Where cameras connect; port 0 takes a free one.", "tcp://127.0.0.1:5555"
        ),
    ] = None,
    metrics: Annotated[
        str | None,
        _network("HOST:PORT", "Where to serve /metrics and the probes.", "127.0.0.1:9555"),
    ] = None,
    keys: Annotated[
        Path | None, _network("DIR", "Admit only the keys in this folder, and encrypt.")
    ] = None,
    insecure: Annotated[
        bool | None, _network(None, "Allow an address beyond loopback without keys.")
    ] = None,
    state: Annotated[
        Path | None, _running("DIR", "Where checkpoints go.", "the platform's state folder")
    ] = None,
    checkpoint_every: Annotated[
        float | None, _running("SECONDS", "How long a change may stay unsaved.", "300")
    ] = None,
    max_streams: Annotated[
        int | None, _running("N", "New streams past this many are refused.", "2000")
    ] = None,
    queue_memory: Annotated[
        float | None, _running("MB", "For rows that wait to be learned.", "256")
    ] = None,
    stale_after: Annotated[
        float | None, _running("SECONDS", "A stream this long silent loses its gauges.", "300")
    ] = None,
    log_format: Annotated[str | None, _running("text|json", "How to log.", "text")] = None,
    setting: Annotated[
        str | None, _adaptation("closed|partial|open", "Which classes the streams hold.", "closed")
    ] = None,
    observe_only: Annotated[
        bool | None, _adaptation(None, "Learn, but answer with the source model.")
    ] = None,
    gamma: Annotated[
        float | None, _adaptation("X", "The deviation that the eigengap rule tolerates.")
    ] = None,
    delta: Annotated[
        float | None, _adaptation("P", "The chance that its bound does not hold.")
    ] = None,
    half_life: Annotated[
        float | None, _adaptation("ROWS", "After this many, a row counts half.")
    ] = None,
    tune_every: Annotated[
        float | None, _tuning("SECONDS", "Between a stream's tunings; 0 is off.", "3600")
    ] = None,
    tune_time_limit: Annotated[
        float | None, _tuning("SECONDS", "A job is killed after this long.", "120")
    ] = None,
    tune_cpu_share: Annotated[
        float | None, _tuning("SHARE", "Of one core, for the trainer.", "0.5")
    ] = None,
    tune_rounds: Annotated[int | None, _tuning("N", "Rounds of pseudo-labels.")] = None,
    tune_threshold: Annotated[
        float | None, _tuning("P", "The confidence that makes a pseudo-label.")
    ] = None,
    tune_adversarial: Annotated[
        float | None, _tuning("WEIGHT", "Of the domain loss; 0 is off.")
    ] = None,
    dask: Annotated[
        str | None, _tuning("ADDRESS", "Train on this Dask scheduler's cluster.")
    ] = None,
    dask_tls_ca: Annotated[
        Path | None, _tuning("FILE", "The cluster's certificate authority.")
    ] = None,
    dask_tls_cert: Annotated[Path | None, _tuning("FILE", "This daemon's certificate.")] = None,
    dask_tls_key: Annotated[Path | None, _tuning("FILE", "That certificate's key.")] = None,
) -> None:
    """Answer cameras, and adapt to each of them.

    A setting comes from its flag, a STREAMDA_* variable or the TOML file, in that order.
    """
    flags = {name: value for name, value in locals().items() if name not in ("model", "config")}

    from streamda.daemon.service import run
    from streamda.daemon.settings import read_settings
    from streamda.model.source import SourceModel

    settings = read_settings(config, flags)
    run(SourceModel.load(model), settings)
