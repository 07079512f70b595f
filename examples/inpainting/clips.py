"""Made-up video: coloured waves that drift, with a hole in each frame."""

import math
from typing import Any, NamedTuple

import torch


class Clips(NamedTuple):
    """Each is [clip, frame, channel, height, width]."""

    frames: torch.Tensor
    flows: torch.Tensor
    holes: torch.Tensor


def generate(dataset: dict[str, Any], length: int, size: tuple[int, int], seed: int, device: str) -> Clips:
    """One batch. The same seed gives the same clips."""
    generator = torch.Generator().manual_seed(seed)
    count, (height, width) = dataset["batch_size"], size

    def uniform(low: float, high: float, frames: int = 1, channels: int = 1) -> torch.Tensor:
        return low + (high - low) * torch.rand(count, frames, channels, 1, 1, generator=generator)

    time = torch.arange(length).view(1, length, 1, 1, 1)
    y, x = torch.arange(height).view(height, 1), torch.arange(width)
    speed = dataset["max_speed"]
    down, right = uniform(-speed, speed), uniform(-speed, speed)
    phase = uniform(-0.2, 0.2, channels=3) * (y - down * time) + uniform(-0.2, 0.2, channels=3) * (x - right * time)
    frames = torch.sin(phase + uniform(0, 2 * math.pi, channels=3))
    flows = torch.cat([down, right], dim=2).expand(count, length, 2, height, width)

    hole = dataset["hole"]
    top, left = uniform(0, 1 - hole, frames=length), uniform(0, 1 - hole, frames=length)
    holes = (y / height >= top) & (y / height < top + hole) & (x / width >= left) & (x / width < left + hole)
    return Clips(frames.to(device), flows.to(device), holes.float().to(device))


def error_in_holes(guess: torch.Tensor, truth: torch.Tensor, holes: torch.Tensor) -> torch.Tensor:
    return ((guess - truth).abs() * holes).mean() / holes.mean()
