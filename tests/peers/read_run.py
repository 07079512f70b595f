"""Prints what PyTorch, safetensors and TensorBoard find in a run of the example."""

import json
import sys
from pathlib import Path

import torch
from patchnet_ddp import load, normalised, patchnet
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

run = Path(sys.argv[1])
model = patchnet()
model.load_state_dict(load_file(run / "weights.safetensors"))
with torch.no_grad():
    predictions = model(normalised(load("t10k")[0])).argmax(1).tolist()
events = EventAccumulator(str(run)).Reload()
curves = {tag: [[point.step, point.value] for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
names = sorted(load_file(next(run.glob("checkpoints/*/state.safetensors"))))
print(json.dumps({"predictions": predictions, "curves": curves, "names": names}))
