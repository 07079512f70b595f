"""A script that knows nothing of jobrun, and hangs in the way that its first argument names. Rank 1 is at fault."""

import ctypes
import datetime
import os
import signal
import sys
import threading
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


def irecv(rank):
    if rank == 1:
        stuck()
    if rank == 0:
        dist.recv(torch.ones(1), src=2)
    dist.irecv(torch.ones(1), 1).wait()


def second_world(rank):
    first = dist.new_group([0, 1])
    for _ in range(3 if rank < 2 else 0):
        dist.all_reduce(torch.ones(9), group=first)
    dist.barrier()
    dist.destroy_process_group()
    options = {"init_method": f"file://{os.getcwd()}/store", "rank": rank, "world_size": 3}
    dist.init_process_group("gloo", **options)
    second = dist.new_group([1, 2])
    if rank < 2:
        stuck()
    dist.all_reduce(torch.ones(7), group=second)


def healthy(rank):
    """Each part outlasts a time-out of 4 s, and no wait does."""
    for receive in dist.recv, dist.irecv:
        flag, until = torch.zeros(1), time.time() + 6
        while not flag.item():
            if rank == 0:
                time.sleep(0.02)
                dist.send(flag.fill_(time.time() > until), 1)
            elif receive is dist.recv:
                receive(flag, 0)
            else:
                receive(flag, 0).wait()
    work = dist.all_reduce(flag, async_op=True) if rank == 0 else None
    time.sleep(6)
    (work or dist.all_reduce(flag, async_op=True)).wait()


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
    if case in ("skip", "in_thread"):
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
    if case in ("absent_from_ddp", "chain", "recv", "irecv", "second_world", "healthy", "straggle"):
        globals()[case](rank)
    elif rank == 1:
        fault(case, tensor)
    dist.all_reduce(tensor, group=group)


if __name__ == "__main__":
    if sys.argv[1] == "no_init" and os.environ["RANK"] == "1":
        stuck()
    if sys.argv[1] == "in_thread":
        thread = threading.Thread(target=dist.init_process_group, args=["gloo"])
        thread.start(), thread.join()
    else:
        dist.init_process_group("gloo")
    dist.barrier()
    hang(sys.argv[1], *map(float, sys.argv[2:]))
