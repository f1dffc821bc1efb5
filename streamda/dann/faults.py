"""Simulated differences between cameras, which augment the pictures in training."""

import torch
from torch import Tensor
from torch.nn import functional


def with_faults(pictures: Tensor) -> Tensor:
    """Pictures × channels × height × width values from 0 to 1, each changed at random.

    Each is framed and lit a little differently, and some also lose their colour, their focus or
    a patch, or gain noise. None is mirrored, since that can change a digit's or a sign's class.
    """
    count, channels, height, width = pictures.shape

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *(shape or (1, 1, 1)), device=pictures.device)

    def sometimes(share: float) -> Tensor:
        """A strength from 0 to 1 for that share of the pictures, and 0 for the others."""
        draws = torch.rand(count, 1, 1, 1, device=pictures.device)
        return (1 - draws / share).clamp(min=0)

    def enlarged(small: Tensor) -> Tensor:
        return functional.interpolate(small, (height, width), mode="bilinear")

    frames = torch.eye(2, 3, device=pictures.device) * (0.1 * normal(1, 1)).exp()
    frames += torch.cat([0.05 * normal(2, 2), 0.07 * normal(2, 1)], 2)
    grid = functional.affine_grid(frames, list(pictures.shape), align_corners=False)
    pictures = functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)

    blurred = enlarged(functional.interpolate(pictures, (20, 20), mode="bilinear", antialias=True))
    pictures = pictures.lerp(blurred, (2 * sometimes(0.3)).clamp(max=1))
    pictures = pictures * (0.08 * normal(channels, 1, 1)).exp()
    pictures = pictures.lerp(pictures.mean(1, keepdim=True), (2 * sometimes(0.5)).clamp(max=1))
    level = pictures.mean((1, 2, 3), keepdim=True)
    pictures = (pictures - level) * (0.4 * normal() - 0.1).exp() + level * (0.3 * normal()).exp()
    dirt = (4 * enlarged(normal(1, 10, 10)) - 3).clamp(0, 1) * (sometimes(0.2) > 0)
    pictures = pictures.lerp(level * sometimes(1), dirt)
    return (pictures + 0.08 * sometimes(0.3) * torch.randn_like(pictures)).clamp(0, 1)
