"""Fits a small network to a made-up function, with DDP. It needs neither argparse nor Hydra."""

import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn


def train(device: torch.device) -> None:
    config = json.loads(Path(os.environ["JOBRUN_CONFIG"]).read_text())
    torch.manual_seed(config["seed"] + dist.get_rank())
    hidden, settings = config["model"]["hidden"], config["train"]
    layers = nn.Sequential(nn.Linear(4, hidden), nn.Tanh(), nn.Linear(hidden, 1))
    model = nn.parallel.DistributedDataParallel(layers.to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=settings["lr"])

    for step in range(1, settings["steps"] + 1):
        inputs = torch.randn(settings["batch_size"] // dist.get_world_size(), 4, device=device)
        loss = nn.functional.mse_loss(model(inputs), inputs.sin().sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and (step == 1 or step % 50 == 0):
            print(f"step {step}: loss {loss.item():.4f}")
            with open(Path(os.environ["JOBRUN_DIR"]) / "metrics.jsonl", "a") as metrics:
                metrics.write(json.dumps({"step": step, "loss": loss.item()}) + "\n")


if __name__ == "__main__":
    has_gpu = torch.cuda.is_available()
    own_device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
    dist.init_process_group("nccl" if has_gpu else "gloo", device_id=own_device if has_gpu else None)
    train(own_device)
    dist.barrier()
    dist.destroy_process_group()
