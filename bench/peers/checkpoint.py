"""The safetensors package's side of bench/checkpoints.py, with the same syncing and renaming."""

import os
import time

import torch
from safetensors.torch import load_file, save_file


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


model = {f"layer{layer}": torch.ones(2_500_000) for layer in range(100)}
began = time.perf_counter()
save_file(model, "draft")
sync("draft")
os.rename("draft", "model.safetensors")
sync(".")
saved = time.perf_counter()
torch.set_num_threads(1)
for name, weights in load_file("model.safetensors").items():
    model[name].copy_(weights)
print(saved - began, time.perf_counter() - saved)
os.remove("model.safetensors")
