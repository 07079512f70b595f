"""A DDP script that knows nothing of jobrun. Its argument says what follows the first step."""

import os
import sys
import time

import torch
import torch.distributed as dist

LOOP_STEPS = 1500


def main(then: str) -> None:
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
    optimizer = torch.optim.Adam(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(torch.randn(256, 256)).square().mean().backward()
        optimizer.step()

    def note(what: str, seconds: float) -> None:
        if dist.get_rank() == 0:
            print(what, seconds, flush=True)

    step()
    note("stepped", time.time())
    if then == "crash" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        if dist.get_rank() == 0:
            note("crashed", time.time())
            raise RuntimeError("a planted crash")
        step()
    elif then == "idle":
        time.sleep(1000)
    elif then == "loop":
        began = time.process_time(), time.perf_counter()
        for _ in range(LOOP_STEPS):
            step()
        note("cpu", time.process_time() - began[0])
        note("loop", time.perf_counter() - began[1])
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
