"""Two ways to train an ImageNet network on the source's pictures and a few of the cameras'.

Each returns a function that gives the class of each picture in a list of files.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional
from transformers import AutoModel

from harness.archives import classes_of
from streamda.pictures.stills import read_picture

PEER, PEER_STEPS = "microsoft/resnet-18", 500


def tensor(files: list[Path], side: int) -> torch.Tensor:
    pixels = np.stack([read_picture(x).resize((side, side), Image.BICUBIC) for x in files])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


def features(network: nn.Module, pictures: torch.Tensor) -> torch.Tensor:
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    inputs = ((pictures - mean) / deviation).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return network(inputs).pooler_output.flatten(1).float()


def frozen_peer(source: list[Path], drawn: list[Path]):
    """Frigate's recipe: a frozen network at 224 pixels, and two new layers for 50 epochs."""
    network = AutoModel.from_pretrained(PEER).eval()

    @torch.no_grad()
    def embed(files: list[Path]) -> torch.Tensor:
        batches = (files[start : start + 16] for start in range(0, len(files), 16))
        return torch.cat([features(network, tensor(batch, 224)) for batch in batches])

    classes, labels = np.unique(classes_of(source + drawn), return_inverse=True)
    rows, labels = embed(source + drawn), torch.from_numpy(labels)
    layers = nn.Linear(512, 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, len(classes))
    head = nn.Sequential(*layers)
    optimiser = torch.optim.Adam(head.parameters(), 1e-3)
    for _ in range(50):
        for batch in torch.randperm(len(rows)).split(16):
            optimiser.zero_grad()
            functional.cross_entropy(head(rows[batch]), labels[batch]).backward()
            optimiser.step()
    return lambda files: classes[head.eval()(embed(files)).argmax(1).numpy()]


def tuned_peer(source: list[Path], drawn: list[Path]):
    """A stronger peer: all layers learn, at streamda's size, from augmented pictures."""
    network = AutoModel.from_pretrained(PEER).to(memory_format=torch.channels_last).train()
    classes, labels = np.unique(classes_of(source + drawn), return_inverse=True)
    pictures, labels = tensor(source + drawn, 64), torch.from_numpy(labels)
    head = nn.Linear(512, len(classes))
    groups = [{"params": network.parameters()}, {"params": head.parameters()}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [1e-3, 3e-3], PEER_STEPS)
    for _ in range(PEER_STEPS):  # A quarter of each batch is the cameras' own pictures.
        batch = torch.cat(
            [torch.randint(len(source), [24]), len(source) + torch.randint(len(drawn), [8])]
        )
        warps = torch.eye(2, 3) + torch.randn(32, 2, 3) * torch.tensor([0.06, 0.04, 0.07])
        grid = functional.affine_grid(warps, [32, 3, 64, 64], align_corners=False)
        moved = functional.grid_sample(pictures[batch], grid, "bilinear", "border", False)
        contrast, brightness = torch.exp(0.25 * torch.randn(2, 32, 1, 1, 1))
        mean = moved.mean((1, 2, 3), keepdim=True)
        lit = ((moved - mean) * contrast + mean * brightness).clamp(0, 1)
        optimiser.zero_grad()
        functional.cross_entropy(head(features(network, lit)), labels[batch]).backward()
        optimiser.step()
        schedule.step()

    @torch.no_grad()
    def answer(files: list[Path]) -> np.ndarray:
        return classes[head(features(network.eval(), tensor(files, 64))).argmax(1).numpy()]

    return answer
