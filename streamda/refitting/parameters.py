"""A refit's tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RefitParameters:
    # Who takes part.
    unhealthy: float = 2 / 3  # of the fleet's median health, as in the alert
    farthest: float = 5.0  # times the source's radius; one row beyond could set a feature's scale
    fewest_tested: int = 16  # labels of a camera, before they can be said to be arbitrary

    # How much say a row has. One of the source's has 1.
    label_weight: float = 8.0  # a label counts as this many answers
    fleet_weight: float = 8192.0  # of all cameras at most, so that the source still counts

    # The pooled fit. It sees how cameras differ, so it needs less shrinkage than a first fit.
    floor: float = 0.1  # no feature's variance counts as less than this share of the mean
    strength: float = 30.0  # scikit-learn's C
    ridge: float = 0.1  # of the mean variance within classes,
    ridge_growth: float = 2.0  # and this much more for each feature per row

    # The old classifier is blended in with the weight of so many cameras' rows,
    old_weight: float = 128.0
    old_class_weight: float = 32.0  # and up to this many a class for rows that only it has seen

    folds: int = 4  # of cameras, to judge by;
    many: int = 64  # but two for more labelled cameras than this, of which half are plenty
    fewest_rehearsed: int = 10  # labels of a camera, before its answers can score a self-test
