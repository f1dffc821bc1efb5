"""What a user may change about adaptation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from streamda.adaptation.calibration import SHIPPED, Calibration

if TYPE_CHECKING:
    from streamda.adaptation.methods.method import Method

Setting = Literal["closed", "partial", "open"]


@dataclass(frozen=True)
class AdapterSettings:
    """The keywords of an `Adapter`.

    setting: whether a stream holds all of the source's classes, some of them, or others too.
    method: how candidates are fitted: "learned", "sa", "offset", or a `Method` of your own.
    observe_only: the source model answers, and status shows what adaptation would have changed.
    gamma: the deviation that the eigengap rule tolerates, for rows scaled into the unit ball.
    delta: the chance that the deviation bound does not hold.
    half_life: after this many rows, a row counts half in the stream's basis.
    sampling: a settled stream runs its PCA and its costlier checks on only a sample of its rows.
    guarded, calibration: for the benchmarks and `training/` only; a release may change them.
    """

    setting: Setting = "closed"
    observe_only: bool = False
    gamma: float = 3e7
    delta: float = 0.1
    half_life: float = 2048.0
    sampling: bool = True
    method: "str | Method" = "learned"
    guarded: bool = True
    calibration: Calibration = SHIPPED

    @property
    def fitter(self) -> "Method":
        """The method's instance. It is imported late, so that `--help` need not wait for scipy."""
        from streamda.adaptation.methods.table import METHODS

        if isinstance(self.method, str) and self.method not in METHODS:
            raise ValueError(f"method is {self.method!r}; choose one of {', '.join(METHODS)}")
        return METHODS[self.method] if isinstance(self.method, str) else self.method

    def __post_init__(self) -> None:
        _ = self.fitter  # It refuses an unknown name.
        if self.setting not in get_args(Setting):
            raise ValueError(f"setting is {self.setting!r}; choose closed, partial or open")
        if not self.gamma > 0:
            raise ValueError(f"gamma is {self.gamma}; it must be above 0")
        if not 0 < self.delta < 1:
            raise ValueError(f"delta is {self.delta}; it must lie between 0 and 1")
        if not self.half_life >= 32:
            raise ValueError(f"half_life is {self.half_life}; it must be at least 32 rows")
