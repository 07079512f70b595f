"""A script for scripts/gpu-check that knows nothing of jobrun. With `absent`, rank 1 never comes to a collective; with
`crash`, it fails in the first attempt."""

import os
import sys
import time

import torch
import torch.distributed as dist


def never_comes():
    time.sleep(1000)


rank, has_cuda = int(os.environ["RANK"]), torch.cuda.is_available()
device = torch.device(f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}" if has_cuda else "cpu")
if has_cuda:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if has_cuda else "gloo")
total = torch.ones(4, device=device)
dist.all_reduce(total)
assert total[0].item() == dist.get_world_size()
if rank == 1 and sys.argv[1] == "absent":
    never_comes()
if rank == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    raise RuntimeError("planted")
dist.all_reduce(total)
print("finished", total[0].item(), "as a fork" if "torch._dynamo" in sys.modules else "cold", flush=True)
dist.destroy_process_group()
