"""Starting over ssh, beside Open MPI; and an elastic job after a node's death, beside torchrun."""

import contextlib
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from measure import JOBRUN, PEERS, ROOT, Command, Timing, compare, family, read_lines, report, report_limit, start

sys.path.append(str(ROOT / "tests/support"))
from cluster import free_port  # noqa: E402
from ssh_hosts import SshHosts  # noqa: E402

HOSTS, NODES = 8, 3
# torchrun learns of a death from a collective that fails. The size comes first, so the import isn't counted.
SCRIPT = """import os, time
print("size", os.environ["WORLD_SIZE"], flush=True)
import torch.distributed as dist
dist.init_process_group("gloo")
print("joined", os.environ["WORLD_SIZE"], flush=True)
while True:
    dist.barrier()
    time.sleep(0.01)
"""
HOOK = """return { hooks = {
  setup = function(ctx) print("size " .. ctx.world_size) end,
  run = function(ctx) print("joined " .. ctx.world_size); while true do ctx.comm:barrier(); ctx:sleep(0.01) end end,
} }"""


def compare_starts(hosts: SshHosts, folder: Path) -> None:
    names, login = ",".join(hosts.names), hosts.login(folder)
    (folder / "barrier.lua").write_text("return { hooks = { run = function(ctx) ctx.comm:barrier() end } }")
    ours = ["-q", "--ssh", hosts.ssh, "--hosts", names]
    open_mpi = ["mpirun.openmpi", "--allow-run-as-root", "--mca", "plm_rsh_agent", hosts.ssh, "--host", names]
    commands = {
        "jobrun exec": [*login, JOBRUN, "exec", *ours, "true"],
        "jobrun, with a barrier": [*login, JOBRUN, *ours, "barrier.lua"],
        "Open MPI 4": [*login, *open_mpi, "true"],
        "ssh alone": [
            *login,
            "sh",
            "-c",
            f"for host in {' '.join(hosts.names)}; do {hosts.ssh} $host true & done; wait",
        ],
    }
    timings = compare(commands, 11, folder)
    report(f"{HOSTS} hosts, against Open MPI", timings["Open MPI 4"].median / timings["jobrun exec"].median, 1)


def time_recovery(commands: list[Command], folder: Path) -> float:
    """From the SIGKILL of all of the last node to the first line of the first at the new size."""
    nodes = [start(command, folder) for command in commands]

    def wait_for(words: str) -> None:
        while words not in (line := read_lines(nodes[0], 1)[0]):
            if not line:
                raise SystemExit(f"{commands[0][0]} ended before it said '{words}'")

    try:
        wait_for(f"joined {NODES}")
        time.sleep(0.5)
        victims, began = family(nodes[-1].pid), time.perf_counter()
        for pid in victims:
            os.kill(pid, signal.SIGKILL)
        wait_for(f"size {NODES - 1}")
        return time.perf_counter() - began
    finally:
        for pid in [pid for node in nodes for pid in family(node.pid)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for node in nodes:
            node.communicate()


def elastic_commands() -> dict[str, list[Command]]:
    sizes = f"{NODES - 1}:{NODES}"

    def as_torchrun(launcher: Command, options: str) -> list[Command]:
        flags = [
            f"--nnodes={sizes}",
            "--max-restarts=3",
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint=127.0.0.1:{free_port()}",
        ]
        program = ["--no-python", PEERS / "python", "loop.py"]
        return [
            [*launcher, *flags, f"--rdzv-conf=is_host={int(node == 0)}{options}", *program] for node in range(NODES)
        ]

    ours = [JOBRUN, "--nodes", sizes, "--rendezvous", f"tcp://127.0.0.1:{free_port()}", "hook.lua"]
    hurried = ",last_call_timeout=1,keep_alive_interval=1,keep_alive_max_attempt=2"
    return {
        "jobrun, a Lua hook": [[*ours, "--node-rank", node] for node in range(NODES)],
        "jobrun exec": as_torchrun([JOBRUN, "exec"], ""),
        "torchrun": as_torchrun([PEERS / "torchrun"], ""),
        "torchrun, with 1 s time-outs": as_torchrun([PEERS / "torchrun"], hurried),
    }


def compare_recoveries(folder: Path) -> None:
    (folder / "hook.lua").write_text(HOOK)
    (folder / "loop.py").write_text(SCRIPT)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    timings = {name: Timing() for name in elastic_commands()}
    for _ in range(3):
        for name, commands in elastic_commands().items():
            timings[name].seconds.append(time_recovery(commands, folder))
    for name, timing in timings.items():
        print(f"{name:32}{timing}")
    report_limit("from a node's death to the survivors' first hook", timings["jobrun, a Lua hook"].median, 0.5, "s")
    for peer in "torchrun", "torchrun, with 1 s time-outs":
        report(f"exec against {peer}", timings[peer].median / timings["jobrun exec"].median, 20)


def main(folder: Path) -> None:
    compare_recoveries(folder)
    if os.geteuid() != 0:
        return print("the start over ssh is skipped: namespaces need root")
    hosts = SshHosts(folder, HOSTS)
    try:
        compare_starts(hosts, folder)
    finally:
        hosts.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
