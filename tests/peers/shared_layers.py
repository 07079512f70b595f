"""Trains models that share layers for three steps with PyTorch, and saves where each began and ended."""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return x + self.inner(x)


class Square(nn.Module):
    def forward(self, x):
        return x * x


def models():
    a, b, c, relu, square = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4), nn.ReLU(), Square()
    conv, block = nn.Conv2d(1, 1, 2), nn.Sequential(a, relu)
    c.weight = a.weight
    return {
        "adjacent": nn.Sequential(a, a, a),
        "relu": nn.Sequential(a, relu, b, relu),
        "block": nn.Sequential(block, b, block),
        "across": nn.Sequential(block, nn.Sequential(b, nn.Sequential(a, a))),
        "tied": nn.Sequential(a, nn.ReLU(), c),
        "tied_values": nn.Sequential(a, nn.ReLU(), c),
        "conv": nn.Sequential(conv, relu, conv, nn.Flatten()),
        "own_layer": nn.Sequential(a, square, b, square),
        "own_container": nn.Sequential(Residual(block), b, Residual(block)),
    }


def copies(named):
    return {name: value.detach().clone() for name, value in named}


torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
results = {}
for name in models():
    model = models()[name]
    x, labels = torch.randn((6, 1, 4, 4) if name == "conv" else (6, 4), requires_grad=True), torch.arange(6) % 4
    result = results[name] = {"before": copies(model.state_dict().items()), "x": x, "labels": labels}
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    result["names"] = [name for name, _ in model.named_parameters()]
    result["grads"] = copies((name, value.grad) for name, value in model.named_parameters())
    result["after"] = copies(model.state_dict().items())
torch.save(results, "shared.pt")
