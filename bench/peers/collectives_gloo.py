"""gloo's side of bench/collectives.py. Each argument is NAME:BYTES, and gets a line of seconds."""

import os
import sys
import time

import torch
import torch.distributed as dist

ROUNDS, SECONDS_PER_ROUND = 3, 0.01


def step(name: str, source: torch.Tensor, out: torch.Tensor, value: float) -> float:
    """Returns the output's mean, per rank that added to it."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    piece = len(source) // ranks
    if name == "barrier":
        dist.barrier()
        return value
    if name == "allreduce":
        dist.all_reduce(source.fill_(value))
        return float(source.mean() / ranks)
    if name == "broadcast":
        dist.broadcast(source.fill_(value) if rank == 0 else source, 0)
        return float(source.mean())
    if name == "reduce_scatter":
        dist.reduce_scatter_tensor(out[:piece], source.fill_(value))
        return float(out[:piece].mean() / ranks)
    if name == "allgather":
        dist.all_gather_into_tensor(out, source[:piece].fill_(value))
    elif name == "alltoall":
        dist.all_to_all_single(out, source.fill_(value))
    else:
        source.fill_(value)
        for sender in 0, 1:
            dist.send(source, rank ^ 1) if rank % 2 == sender else dist.recv(out, rank ^ 1)
    return float(out.mean())


def measure(name: str, count: int) -> float:
    source, out = torch.empty(count), torch.empty(count)
    repeats, rounds = 1, list[float]()
    step(name, source, out, 0)
    while len(rounds) < ROUNDS:
        dist.barrier()
        began = time.perf_counter()
        for index in range(1, repeats + 1):
            if round(step(name, source, out, index & 7)) != index & 7:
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
    seconds = measure(case.split(":")[0], int(case.split(":")[1]) // 4)
    if dist.get_rank() == 0:
        print(case, seconds, flush=True)
# gloo's orderly shutdown can hang, and skipping it only helps PyTorch's time.
dist.barrier()
os._exit(0)
