"""The daemon's settings: from a flag, a STREAMDA_* variable or the TOML file, in that order."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationError,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from streamda.adaptation.settings import AdapterSettings, Setting
from streamda.daemon.storage.store import default_folder
from streamda.tuning.job import TuningSettings
from streamda.wire.messages import DEFAULT_ENDPOINT

LogFormat = Literal["text", "json"]


def _host_and_port(address: object) -> tuple[str, int]:
    host, _, port = str(address).rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65_535:
        raise ValueError("give HOST:PORT, such as 127.0.0.1:9555")
    return host.strip("[]"), int(port)


Address = Annotated[tuple[str, int], NoDecode, BeforeValidator(_host_and_port)]
Place = Annotated[Path, AfterValidator(Path.expanduser)]  # no shell does that for a TOML file


class Settings(BaseSettings):
    """docs/daemon.md and `streamda serve --help` say what each one does."""

    model_config = SettingsConfigDict(
        env_prefix="STREAMDA_",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_default=False,
    )

    bind: str = DEFAULT_ENDPOINT
    metrics: Address = ("127.0.0.1", 9555)
    keys: Place | None = None
    insecure: bool = False
    log_format: LogFormat = "text"

    state: Place = Field(default_factory=default_folder)
    checkpoint_every: PositiveFloat = 300
    max_streams: int = Field(2000, ge=1, le=1_000_000)
    queue_memory: PositiveFloat = 256
    stale_after: PositiveFloat = 300

    setting: Setting = AdapterSettings.setting
    observe_only: bool = AdapterSettings.observe_only
    gamma: float = AdapterSettings.gamma
    delta: float = AdapterSettings.delta
    half_life: float = AdapterSettings.half_life

    tune_every: NonNegativeFloat = 3600
    tune_time_limit: PositiveFloat = 120
    tune_cpu_share: float = Field(0.5, gt=0, le=1)
    tune_rounds: int = TuningSettings.rounds
    tune_threshold: float = TuningSettings.threshold
    tune_adversarial: float = TuningSettings.adversarial
    dask: str | None = None
    dask_tls_ca: Place | None = None
    dask_tls_cert: Place | None = None
    dask_tls_key: Place | None = None

    def adaptation(self) -> AdapterSettings:
        return AdapterSettings(
            setting=self.setting,
            observe_only=self.observe_only,
            gamma=self.gamma,
            delta=self.delta,
            half_life=self.half_life,
        )

    def tuning(self) -> TuningSettings:
        return TuningSettings(
            rounds=self.tune_rounds,
            threshold=self.tune_threshold,
            adversarial=self.tune_adversarial,
        )


def read_settings(config: Path | None, flags: dict[str, Any]) -> Settings:
    """Merge the three sources. A flag that is None was not given."""
    from_file = {} if config is None else _read_toml(config)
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
    settings.adaptation(), settings.tuning()  # each checks its own ranges
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    if unknown := sorted(values.keys() - Settings.model_fields.keys()):
        raise ValueError(
            f"{path}: there is no setting called {unknown[0]!r}; "
            f"the settings are {', '.join(Settings.model_fields)}"
        )
    return values
