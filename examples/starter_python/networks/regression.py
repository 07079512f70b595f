"""Fits a small network to a made-up function. jobrun has set up the device, the process group and the seeds."""

from pathlib import Path
from typing import Any

import jobrun
import torch
from torch import nn

CHECKPOINT = Path(jobrun.dir) / "checkpoint.pt"


class Network:
    def __init__(self, opt: dict[str, Any], rank: int) -> None:
        self.opt, self.rank, self.step = opt, rank, 0
        hidden = opt["model"]["hidden"]
        layers = nn.Sequential(nn.Linear(4, hidden), nn.Tanh(), nn.Linear(hidden, 1))
        self.model = nn.parallel.DistributedDataParallel(layers.to(opt["device"]))
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=opt["train"]["lr"])
        # It is there after a restart, and under `jobrun resume`.
        if CHECKPOINT.exists():
            self.load()

    def train(self) -> None:
        settings = self.opt["train"]
        batch_size = max(1, settings["batch_size"] // self.opt["world_size"])
        while self.step < settings["steps"] and not jobrun.should_stop():
            self.step += 1
            inputs = torch.randn(batch_size, 4, device=self.opt["device"])
            loss = nn.functional.mse_loss(self.model(inputs), inputs.sin().sum(1, keepdim=True))
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            if self.step == 1 or self.step % 50 == 0:
                print(f"step {self.step}: loss {loss.item():.4f}")
                jobrun.log_metrics(self.step, {"loss": loss.item()})
                self.save()
        self.save()

    def save(self) -> None:
        if self.rank == 0:
            state = {"step": self.step, "model": self.model.module.state_dict(), "adam": self.optimizer.state_dict()}
            # Under another name first, so that a kill never leaves half a checkpoint.
            draft = CHECKPOINT.with_suffix(".tmp")
            torch.save(state, draft)
            draft.replace(CHECKPOINT)

    def load(self) -> None:
        state = torch.load(CHECKPOINT, map_location="cpu")
        self.step = state["step"]
        self.model.module.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["adam"])
        # An override on the resume wins over the stored rate.
        self.optimizer.param_groups[0]["lr"] = self.opt["train"]["lr"]
        print(f"resuming at step {self.step}")
