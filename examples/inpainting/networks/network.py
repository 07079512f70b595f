"""Trains a video inpainter. jobrun has set up the device, the process group and the seeds, and launch.lua `opt`."""

from pathlib import Path
from typing import Any

import clips
import jobrun
import torch
from models import Discriminator, FlowCompleter, Generator
from torch.nn.parallel import DistributedDataParallel

VALIDATION_SEED = 0


def read(path: str) -> Any:
    return torch.load(path, map_location="cpu")


class Network:
    def __init__(self, opt: dict[str, Any], rank: int) -> None:
        self.opt, self.rank, self.step = opt, rank, 0
        self.flow_model = FlowCompleter(opt["flow_config"]["channels"]).to(opt["device"]).requires_grad_(False)
        self.flow_model.load_state_dict(read(opt["flow_checkPoint"]))
        self.generator = DistributedDataParallel(Generator(opt).to(opt["device"]))
        self.discriminator = DistributedDataParallel(Discriminator().to(opt["device"]))
        self.gen_optimizer = torch.optim.Adam(self.generator.parameters())
        self.dis_optimizer = torch.optim.Adam(self.discriminator.parameters())
        self.load(opt["path"])
        # After loading, so that an override on a resume wins over the stored rate.
        for optimizer in self.gen_optimizer, self.dis_optimizer:
            optimizer.param_groups[0]["lr"] = opt["train"]["lr"]

    def load(self, paths: dict[str, str]) -> None:
        if "gen_state" in paths:
            self.generator.module.load_state_dict(read(paths["gen_state"])["generator"])
        if "dis_state" in paths:
            self.discriminator.module.load_state_dict(read(paths["dis_state"])["discriminator"])
        if "opt_state" in paths and not self.opt["finetune"]:
            state = read(paths["opt_state"])
            self.gen_optimizer.load_state_dict(state["gen_optimizer"])
            self.dis_optimizer.load_state_dict(state["dis_optimizer"])
            self.step = state["step"]

    def save(self) -> None:
        if self.rank != 0:
            return
        state = {
            "generator": self.generator.module.state_dict(),
            "discriminator": self.discriminator.module.state_dict(),
            "gen_optimizer": self.gen_optimizer.state_dict(),
            "dis_optimizer": self.dis_optimizer.state_dict(),
            "step": self.step,
        }
        # Under another name first, so that a kill never leaves half a checkpoint.
        draft = Path(self.opt["checkpoint"] + ".tmp")
        torch.save(state, draft)
        draft.replace(self.opt["checkpoint"])

    def batch(self, phase: str, seed: int) -> clips.Clips:
        """Its flows are known only outside the holes, and the flow model guesses the rest."""
        opt = self.opt
        made = clips.generate(opt["datasets"][phase], opt["num_frames"], opt["input_resolution"], seed, opt["device"])
        return made._replace(flows=self.flow_model(made.flows, made.holes))

    def train_step(self) -> float:
        # From the step, so that a resumed run sees the clips that it would have seen.
        frames, flows, holes = self.batch("train", seed=self.step * self.opt["world_size"] + self.rank)
        filled = self.generator(frames, flows, holes)

        real, fake = self.discriminator(torch.cat([frames, filled.detach()])).chunk(2)
        self.dis_optimizer.zero_grad()
        ((1 - real).relu().mean() + (1 + fake).relu().mean()).backward()
        self.dis_optimizer.step()

        loss = clips.error_in_holes(filled, frames, holes)
        with self.discriminator.no_sync():
            realism = self.discriminator(filled).mean()
        self.gen_optimizer.zero_grad()
        (loss - self.opt["train"]["adversarial_weight"] * realism).backward()
        self.gen_optimizer.step()
        return float(loss.item())

    def validate(self) -> None:
        frames, flows, holes = self.batch("val", VALIDATION_SEED)
        with torch.no_grad():
            error = clips.error_in_holes(self.generator.module(frames, flows, holes), frames, holes).item()
        print(f"step {self.step}: error in the holes {error:.4f}")
        jobrun.log_metrics(self.step, {"val_error": error})

    def train(self) -> None:
        settings = self.opt["train"]
        self.validate()
        while self.step < settings["steps"]:
            self.step += 1
            jobrun.log_metrics(self.step, {"loss": self.train_step()})
            must_stop = jobrun.should_stop()
            if must_stop or self.step == settings["steps"] or self.step % settings["save_every"] == 0:
                self.save()
                self.validate()
            if must_stop:
                break
