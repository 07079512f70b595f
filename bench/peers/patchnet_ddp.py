"""networks.patchnet in PyTorch, for torchrun. The data is in memory, with no DataLoader to slow it."""

import gzip
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
BATCH = 128


def load(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    def read(kind: str, header: int) -> torch.Tensor:
        content = gzip.decompress((DATA / f"{split}-{kind}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header)

    return read("images-idx3", 16).view(-1, 1, 28, 28), read("labels-idx1", 8).long()


def normalised(images: torch.Tensor) -> torch.Tensor:
    return images.float().sub_(72.94).div_(90.02)


def patchnet() -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 32, 7, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(3200, 10))


def main() -> None:
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    model = patchnet()
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, weight_decay=0.01, fused=True)
    images, labels = load("train")
    for epoch in range(2):
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(epoch))
        for batch in order.split(BATCH):
            rows = batch.chunk(size)[rank]
            optimizer.zero_grad()
            nn.functional.cross_entropy(parallel(normalised(images[rows])), labels[rows]).backward()
            optimizer.step()

    images, labels = load("t10k")
    with torch.no_grad():
        own = torch.cat([model(normalised(part)).argmax(1) for part in images.chunk(size)[rank].split(BATCH)])
    predicted = torch.empty_like(labels)
    dist.all_gather_into_tensor(predicted, own)
    if rank == 0:
        rows = [{"index": index, "predicted": label} for index, label in enumerate(predicted.tolist(), 1)]
        Path("predictions.json").write_text(json.dumps(rows))
        print(f"test accuracy {100 * (predicted == labels).float().mean():.2f}%")
    # gloo's orderly shutdown can hang, and skipping it only helps PyTorch's time.
    dist.barrier()
    os._exit(0)


if __name__ == "__main__":
    main()
