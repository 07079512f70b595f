"""Writes checkpoints with PyTorch and safetensors, and what they hold as JSON, in the working directory."""

import argparse
import collections
import json
import os
import zipfile

import numpy as np
import torch
from patchnet_ddp import load, normalised, patchnet
from safetensors.torch import save_file


class Trap:
    def __reduce__(self):
        return os.system, ("touch ran",)


def described(tensor):
    return {"shape": list(tensor.shape), "dtype": str(tensor.dtype)[6:], "values": tensor.flatten().tolist()}


def write_tensors():
    grid = torch.arange(24.0).view(2, 3, 4)
    tensors = {
        "whole": grid,
        "transposed": grid.permute(2, 0, 1),
        "slice": grid[1, 1:, ::2],
        "row": grid[1],
        "expanded": grid[0, 0].expand(3, 4),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 3),
        "parameter": torch.nn.Parameter(torch.ones(2)),
    }
    for name in "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64":
        tensors[name] = grid[0].to(getattr(torch, name))
    extras = {
        "args": argparse.Namespace(lr=0.1, name="é"),
        "best": np.float64(0.75),
        "array": np.ones(3),
        "trap": Trap(),
        "complex": torch.ones(2, dtype=torch.complex64),
        "list": [1, "two", 3.0, True, 1 << 40],
    }
    state = {"tensors": collections.OrderedDict(tensors), **extras}
    torch.save(state, "zip.pt")
    torch.save(state, "protocol5.pt", pickle_protocol=5)
    torch.save(state, "legacy.pt", _use_new_zipfile_serialization=False)
    # Every size and offset goes to the zip64 fields, as it does past 4 GiB.
    zipfile.ZIP64_LIMIT = 0
    with zipfile.ZipFile("zip.pt") as source, zipfile.ZipFile("zip64.pt", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    save_file({name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}, "flat.safetensors")
    return {name: described(tensor) for name, tensor in tensors.items()}


def write_patchnet():
    model = patchnet()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    images, labels = load("t10k")
    for rows in torch.arange(3000).split(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(normalised(images[rows])), labels[rows]).backward()
        optimizer.step()
    weights = {f"module.{name}": value for name, value in model.state_dict().items()}
    torch.save({"state_dict": weights, "optimizer": optimizer.state_dict(), "epoch": 1}, "patchnet.tar")
    with torch.no_grad():
        best = model(normalised(images)).topk(2)
    # Where two classes all but tie, the order of additions decides.
    is_clear = best.values[:, 0] - best.values[:, 1] > 1e-4
    return [label if clear else None for label, clear in zip(best.indices[:, 0].tolist(), is_clear)]


def write_adamw():
    weight, bias = (torch.nn.Parameter(torch.randn(shape)) for shape in [(3, 4), (3,)])
    state = {"weight": weight.detach().clone(), "bias": bias.detach().clone(), "grads": []}
    optimizer = torch.optim.AdamW([{"params": [bias], "weight_decay": 0}, {"params": [weight]}], 0.05, weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.5)
    for _ in range(10):
        weight.grad, bias.grad = torch.randn(3, 4), torch.randn(3)
        state["grads"].append([weight.grad, bias.grad])
        optimizer.step()
        schedule.step()
    torch.save(state, "adamw.pt")
    return weight.flatten().tolist() + bias.tolist()


torch.manual_seed(0)
with open("expected.json", "w") as file:
    json.dump({"tensors": write_tensors(), "predictions": write_patchnet(), "adamw": write_adamw()}, file)
