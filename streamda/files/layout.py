"""What the user says about a file, where the file cannot say it itself."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """The reading options of `fit`, `send` and `replay`. What is None is taken from the file."""

    features: Sequence[str] | None = None  # names or patterns of the feature columns or array
    labels: str | None = None  # the label column or array, or a file of labels
    ignore: Sequence[str] | None = None  # names or patterns of columns to leave out
    classes: str | None = None  # comma-separated names of the labels 0, 1, ...
    decimal: str | None = None  # the decimal mark of numbers written as text

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}")
