"""The daemon's settings: from a flag, a STREAMDA_* variable or the TOML file, in that order."""

import tomllib
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_state_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from streamda.adaptation.settings import AdapterSettings, Setting
from streamda.daemon.logs import LogFormat
from streamda.dann.job import TuningSettings
from streamda.wire.messages import DEFAULT_ENDPOINT


def _host_and_port(address: object) -> tuple[str, int] | None:
    if address is None:
        return None
    host, _, port = str(address).rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
        raise ValueError("give HOST:PORT, such as 127.0.0.1:9555")
    return host.strip("[]"), int(port)


def _with_transport(endpoint: str) -> str:
    if "://" not in endpoint:
        raise ValueError(f"give a transport too, as in {DEFAULT_ENDPOINT} or ipc://PATH")
    return endpoint


Endpoint = Annotated[str, AfterValidator(_with_transport)]
Address = Annotated[tuple[str, int], NoDecode, BeforeValidator(_host_and_port)]
OptionalAddress = Annotated[tuple[str, int] | None, NoDecode, BeforeValidator(_host_and_port)]
Place = Annotated[Path, AfterValidator(Path.expanduser)]  # no shell does that for a TOML file
StreamCount = Annotated[int, Field(ge=1, le=1_000_000)]
Share = Annotated[float, Field(gt=0, le=1)]


def _setting(panel: str, default: object, metavar: str, words: str) -> Any:
    return Field(default, description=words, json_schema_extra={"panel": panel, "metavar": metavar})


_network, _running = partial(_setting, "Network"), partial(_setting, "Running")
_adaptation, _tuning = partial(_setting, "Adaptation"), partial(_setting, "Tuning")


class Settings(BaseSettings):
    """Each field is also a flag of `streamda serve`, a variable, and a key of the file."""

    model_config = SettingsConfigDict(
        env_prefix="STREAMDA_",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
    )

    bind: Endpoint = _network(DEFAULT_ENDPOINT, "ENDPOINT", "Listen here; port 0 takes a free one.")
    metrics: Address = _network("127.0.0.1:9555", "HOST:PORT", "Serve /metrics and probes here.")
    http: OptionalAddress = _network(None, "HOST:PORT", "Also serve the Open Inference Protocol.")
    http_tls_cert: Place | None = _network(None, "FILE", "Serve HTTPS with this certificate.")
    http_tls_key: Place | None = _network(None, "FILE", "The key of the HTTPS certificate.")
    keys: Place | None = _network(None, "DIR", "Admit only the keys in this folder, and encrypt.")
    insecure: bool = _network(False, "", "Listen beyond loopback without keys or TLS.")

    state: Place = _running(user_state_path("streamda"), "DIR", "Keep labels and state here.")
    checkpoint_every: PositiveFloat = _running(300, "SECONDS", "Save changed streams this often.")
    max_streams: StreamCount = _running(6000, "N", "New streams past this many are refused.")
    queue_memory: PositiveFloat = _running(256, "MB", "Limit the rows that wait to be learned.")
    stale_after: PositiveFloat = _running(
        300, "SECONDS", "A stream stops reporting its gauges after this long without rows."
    )
    log_format: LogFormat = _running("text", "text|json", "How to log.")

    setting: Setting = _adaptation(
        AdapterSettings.setting, "closed|partial|open", "Which classes the streams hold."
    )
    method: str = _adaptation("learned", "NAME", "How to adapt: learned, sa or offset.")
    observe_only: bool = _adaptation(False, "", "Learn, but answer with the source model.")
    gamma: float = _adaptation(AdapterSettings.gamma, "X", "The eigengap rule's error bound.")
    delta: float = _adaptation(AdapterSettings.delta, "P", "The chance that this bound fails.")
    half_life: float = _adaptation(
        AdapterSettings.half_life, "ROWS", "A row counts half after this many more."
    )
    sampling: bool = _adaptation(True, "", "Let a settled stream learn from a sample of its rows.")

    tune_every: NonNegativeFloat = _tuning(3600, "SECONDS", "Tune this often, or never if 0.")
    tune_time_limit: PositiveFloat = _tuning(120, "SECONDS", "Kill a tuning after this long.")
    tune_cpu_share: Share = _tuning(0.5, "SHARE", "Give the trainer this share of one core.")
    tune_rounds: PositiveInt = _tuning(TuningSettings.rounds, "N", "Rounds of pseudo-labels.")
    tune_threshold: Share = _tuning(TuningSettings.threshold, "P", "Skip pseudo-labels below this.")
    tune_adversarial: NonNegativeFloat = _tuning(
        TuningSettings.adversarial, "X", "The domain loss's weight."
    )
    dask: str | None = _tuning(None, "ADDRESS", "Train on this Dask scheduler's cluster.")
    dask_tls_ca: Place | None = _tuning(None, "FILE", "The cluster's certificate authority.")
    dask_tls_cert: Place | None = _tuning(None, "FILE", "This daemon's certificate.")
    dask_tls_key: Place | None = _tuning(None, "FILE", "The key of that certificate.")

    def adaptation(self) -> AdapterSettings:
        return AdapterSettings(**self.model_dump(include={x.name for x in fields(AdapterSettings)}))

    def tuning(self) -> TuningSettings:
        return TuningSettings(
            rounds=self.tune_rounds,
            threshold=self.tune_threshold,
            adversarial=self.tune_adversarial,
        )


def read_settings(config: Path | None, flags: dict[str, Any]) -> Settings:
    """Merge the file, the variables and the flags. A flag that is None was not given."""
    try:
        from_file = tomllib.loads(config.read_text(encoding="utf-8-sig")) if config else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{config} is not valid TOML: {error}") from None
    if unknown := sorted(from_file.keys() - Settings.model_fields.keys()):
        known = f"the settings are {', '.join(Settings.model_fields)}"
        raise ValueError(f"{config}: there is no setting called {unknown[0]!r}; {known}")
    variables = EnvSettingsSource(Settings)()
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        settings = Settings(**(from_file | variables | given))
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if name in given:
            origin = f"--{name.replace('_', '-')}"
        else:
            origin = f"STREAMDA_{name.upper()}" if name in variables else f"{config}: {name}"
        reason = problem["msg"].removeprefix("Value error, ")
        raise ValueError(f"{origin} is {problem['input']!r}: {reason}") from None
    if settings.http_tls_key and not settings.http_tls_cert:
        raise ValueError("--http-tls-key needs its certificate, in --http-tls-cert")
    settings.adaptation()  # which checks its own ranges
    return settings
