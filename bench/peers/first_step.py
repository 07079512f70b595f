"""One step of DDP: a network for jobrun, and a script for torchrun. Rank 0 prints when it was done."""

import os
import time
from typing import Any

import torch
import torch.distributed as dist


class Network:
    def __init__(self, opt: dict[str, Any], rank: int) -> None:
        self.model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)

    def train(self) -> None:
        self.model(torch.randn(8, 16)).sum().backward()
        self.optimizer.step()
        if dist.get_rank() == 0:
            print(time.time())


if __name__ == "__main__":
    dist.init_process_group("gloo")
    Network({}, int(os.environ["RANK"])).train()
    dist.barrier()
    dist.destroy_process_group()
