"""Made flow_checkpoint/flow.tar, with `jobrun exec train_flow.py` in this folder."""

import clips
import torch
from models import FlowCompleter

torch.manual_seed(0)
model = FlowCompleter(channels=8)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
for step in range(500):
    _, flows, holes = clips.generate({"batch_size": 32, "max_speed": 2, "hole": 0.25}, 1, (8, 8), step, "cpu")
    loss = clips.error_in_holes(model(flows, holes), flows, holes)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"the flow is off by {loss.item():.3f} pixels")
torch.save(model.state_dict(), "flow_checkpoint/flow.tar")
