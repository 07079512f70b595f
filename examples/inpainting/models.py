"""The three models. All take tensors of [clip, frame, channel, height, width]."""

from typing import Any

import torch
from torch import nn


class FlowCompleter(nn.Module):
    """Fills a flow's holes from the motion in the rest of its frame."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, channels), nn.ReLU(), nn.Linear(channels, 2))

    def forward(self, flows: torch.Tensor, holes: torch.Tensor) -> torch.Tensor:
        known = flows * (1 - holes)
        motion = known.mean(dim=(3, 4)) / (1 - holes).mean(dim=(3, 4))
        return known + holes * self.layers(motion)[..., None, None]


class Generator(nn.Module):
    """Cuts a clip into overlapping patches, mixes each with its neighbours, and folds them back into frames."""

    def __init__(self, opt: dict[str, Any]) -> None:
        super().__init__()
        patches = {name: opt[name] for name in ("kernel_size", "stride", "padding")}
        frames, hidden = opt["num_frames"], opt["hidden"]
        height, width = opt["kernel_size"]
        self.layers = nn.Sequential(
            # A pixel has three colours, two directions of flow, and whether it is in the hole.
            nn.Conv2d(frames * 6, hidden, **patches),
            nn.GELU(),
            nn.Conv2d(hidden, hidden, 3, padding=2, dilation=2),
            nn.GELU(),
            nn.Conv2d(hidden, frames * 3 * height * width, 1),
            nn.Flatten(2),
            nn.Fold(opt["input_resolution"], **patches),
        )

    def forward(self, frames: torch.Tensor, flows: torch.Tensor, holes: torch.Tensor) -> torch.Tensor:
        known = frames * (1 - holes)
        guess = self.layers(torch.cat([known, flows, holes], dim=2).flatten(1, 2))
        return known + holes * guess.view_as(frames)


class Discriminator(nn.Module):
    """Scores each region of each frame: above 0 if it looks real."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 4, stride=4), nn.LeakyReLU(0.2), nn.Conv2d(8, 1, 3, padding=1))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.layers(frames.flatten(0, 1))
