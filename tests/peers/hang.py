"""A script that knows nothing of jobrun, and hangs in the way that its first argument names. Rank 1 is at fault."""

import ctypes
import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist


def stuck():
    time.sleep(1000)


class StuckData:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        stuck()


def absent_from_ddp(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(1, 2)).sum()
    if rank == 1:
        stuck()
    loss.backward()


def chain(rank):
    near, far = dist.new_group([0, 2]), dist.new_group([1, 2])
    if rank == 1:
        stuck()
    dist.all_reduce(torch.ones(rank + 1), group=far if rank == 2 else near)


def recv(rank):
    if rank == 0:
        dist.send(torch.ones(1), 2)
    if rank == 1:
        stuck()
    dist.recv(torch.ones(1), 0 if rank == 2 else 1)


def straggle(rank):
    flag = torch.zeros(1)
    for step in range(10**6):
        time.sleep(0.2 if rank == 1 else 0)
        dist.all_reduce(flag.fill_(os.path.exists("enough")))
        if flag.item():
            sys.exit()
        if step == 5:
            print("ready")


def fault(case, tensor):
    if case == "skip":
        stuck()
    elif case == "kind":
        dist.barrier()
    elif case == "size":
        tensor.resize_(800)
    elif case == "loader":
        next(iter(torch.utils.data.DataLoader(StuckData(), num_workers=1, multiprocessing_context="fork")))
    elif case == "stopped":
        os.kill(os.getpid(), signal.SIGSTOP)
        stuck()
    elif case == "gil":
        ctypes.PyDLL(None).read(os.pipe()[0], ctypes.create_string_buffer(1), 1)


def hang(case, timeout=1000):
    rank, tensor = dist.get_rank(), torch.ones(4)
    group = dist.new_group(timeout=datetime.timedelta(seconds=timeout)) if timeout < 1000 else None
    if case in ("absent_from_ddp", "chain", "recv", "straggle"):
        globals()[case](rank)
    elif rank == 1:
        fault(case, tensor)
    dist.all_reduce(tensor, group=group)


if __name__ == "__main__":
    if sys.argv[1] == "no_init" and os.environ["RANK"] == "1":
        stuck()
    dist.init_process_group("gloo")
    dist.barrier()
    hang(sys.argv[1], *map(float, sys.argv[2:]))
