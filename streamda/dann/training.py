"""The way into training for processes that must not import torch until they train."""

from collections.abc import Callable
from importlib.util import find_spec

from streamda.dann.job import BackboneJob, Job


def run(job: Job) -> bytes:
    """Train in this process, and return the ONNX network once it is seen to agree with torch.

    Raises ValueError if training diverged.
    """
    from streamda.dann.vectors import tune  # here, so that only a trainer pays for torch

    return tune(job)


def run_backbone(job: BackboneJob, report: Callable[[int], object] = lambda steps: None) -> bytes:
    from streamda.dann.backbone import train_backbone

    return train_backbone(job, report)


def torch_installed() -> bool:
    """Whether `run` can work here, found out without importing torch."""
    return find_spec("torch") is not None
