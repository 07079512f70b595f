"""Python programs for `jobrun exec`."""

import json

from cluster import free_port

DUMP = """
    import json, os, sys
    json.dump({"argv": sys.argv[1:], **os.environ}, open(f"{os.environ.get('OUT', 'out')}{os.environ['RANK']}.json", "w"))
"""
# These scripts leave by os._exit, also after an error: gloo's threads can deadlock while Python shuts down.
GLOO = """
    import atexit, os, sys, time, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    atexit.register(os._exit, 1)
    rank = dist.get_rank()
    def total():
        t = torch.ones(1); dist.all_reduce(t); return int(t)
    def leave():
        dist.barrier(); os._exit(0)
"""


def dumps(jobrun, count, name="out"):
    return [json.loads((jobrun.folder / f"{name}{rank}.json").read_text()) for rank in range(count)]


def start_two_nodes(jobrun, *words, wrappers=((), ()), host="127.0.0.1"):
    flags = ["--nnodes", 2, "--master_addr", host, "--master_port", free_port()]
    return [jobrun.start("exec", *flags, "--node_rank", node, *words, wrapper=wrappers[node]) for node in (0, 1)]
