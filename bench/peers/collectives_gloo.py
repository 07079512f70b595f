"""gloo's side of bench/collectives.py. Each argument is allreduce:BYTES, and gets a line of seconds."""

import os
import sys
import time

import torch
import torch.distributed as dist

ROUNDS, SECONDS_PER_ROUND = 3, 0.01


def step(source: torch.Tensor, value: float) -> float:
    """Returns the output's mean, per rank that added to it."""
    dist.all_reduce(source.fill_(value))
    return float(source.mean() / dist.get_world_size())


def measure(count: int) -> float:
    source = torch.empty(count)
    repeats, rounds = 1, list[float]()
    step(source, 0)
    while len(rounds) < ROUNDS:
        dist.barrier()
        began = time.perf_counter()
        for index in range(1, repeats + 1):
            if round(step(source, index & 7)) != index & 7:
                raise SystemExit("wrong result")
        spent = torch.tensor(time.perf_counter() - began)
        dist.all_reduce(spent, dist.ReduceOp.MAX)
        if not rounds and spent < SECONDS_PER_ROUND:
            repeats *= 2
        else:
            rounds.append(float(spent) / repeats)
    return min(rounds)


dist.init_process_group("gloo")
if len(sys.argv) == 1:
    dist.all_reduce(torch.ones(1))
for case in sys.argv[1:]:
    seconds = measure(int(case.split(":")[1]) // 4)
    if dist.get_rank() == 0:
        print(case, seconds, flush=True)
# gloo's orderly shutdown can hang, and skipping it only helps PyTorch's time.
dist.barrier()
os._exit(0)
