"""Collectives between two network namespaces, beside gloo and Open MPI over TCP; and many nodes joining."""

import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import launchers
from collectives import KIB, MIB, SHARED_OUT, sample, table
from measure import JOBRUN, PEERS, ROOT, Command, compare, report, report_limit

sys.path.append(str(ROOT / "tests/support"))
from cluster import Network, free_port  # noqa: E402

CASES = [f"allreduce:{size}" for size in (MIB, 4 * MIB, 16 * MIB, 128 * MIB)]


def together(commands: list[Command]) -> Command:
    """One command that runs them all, each with its further arguments."""
    lines = [shlex.join(map(str, command)) + ' "$@" & pids="$pids $!"' for command in commands]
    return ["sh", "-c", "\n".join([*lines, "for pid in $pids; do wait $pid || exit; done"]), "-"]


def open_mpi_across(network: Network, folder: Path) -> Command:
    # Open MPI's remote shell: it enters the other namespace.
    (folder / "enter").write_text(
        f'#!/bin/sh\nshift\nexec {shlex.join(network.wrappers[1])} unshare --uts sh -c "hostname far; $*"\n'
    )
    (folder / "enter").chmod(0o755)
    words = ["mpirun.openmpi", "--allow-run-as-root", "--host", ",".join(network.addresses), "--bind-to", "none"]
    words += ["--mca", "plm_rsh_agent", str(folder / "enter"), "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
    return [*network.wrappers[0], *words]


def compare_mpi_back_end(network: Network, folder: Path) -> None:
    mpirun = open_mpi_across(network, folder)
    commands: dict[str, Command] = {
        "jobrun over Open MPI 4": [*mpirun, JOBRUN, "-q", "--backend", "mpi", launchers.JOB, "--"],
        "Open MPI 4": [*mpirun, folder / "Open MPI 4"],
    }
    for name in "allreduce", "broadcast", "reduce", *SHARED_OUT:
        cases = [f"{name}:{size}" for size in (64 * KIB, MIB, 16 * MIB)]
        ratios = table(sample(commands, cases, folder, 3), cases)
        report(f"{name} over MPI, geometric mean", statistics.geometric_mean(ratios), 0.95)


def compare_allreduce(network: Network, folder: Path) -> None:
    leader, nodes = network.addresses[0], list(enumerate(network.wrappers))
    ours = [JOBRUN, "-q", "--nodes", 2, "--rendezvous", f"tcp://{leader}:29400"]
    gloo = [
        "env",
        "WORLD_SIZE=2",
        f"MASTER_ADDR={leader}",
        "MASTER_PORT=29500",
        "GLOO_SOCKET_IFNAME=wire",
        "OMP_NUM_THREADS=1",
    ]
    commands = {
        "jobrun": together([[*enter, *ours, "--node-rank", node, launchers.JOB, "--"] for node, enter in nodes]),
        "Open MPI 4": [*open_mpi_across(network, folder), folder / "Open MPI 4"],
        "gloo": together([[*enter, *gloo, f"RANK={node}", PEERS / "python", launchers.GLOO] for node, enter in nodes]),
    }
    samples = sample(commands, CASES, folder, 5)
    table(samples, CASES)
    for peer, target in ("gloo", 1.5), ("Open MPI 4", 1):
        ratios = [statistics.median(samples[peer][case]) / statistics.median(samples["jobrun"][case]) for case in CASES]
        report(f"against {peer}, the worst size", min(ratios), target)


def measure_joining(folder: Path) -> None:
    commands = {}
    for count in 16, 32, 64:
        flags = ["-q", "--nodes", count, "--rendezvous", f"tcp://127.0.0.1:{free_port()}"]
        commands[f"{count} nodes"] = together(
            [[JOBRUN, *flags, "--node-rank", node, launchers.JOB] for node in range(count)]
        )
    report_limit("64 nodes join, allreduce and exit", compare(commands, 5, folder)["64 nodes"].median, 2, "s")


def main(folder: Path) -> None:
    measure_joining(folder)
    if os.geteuid() != 0:
        return print("the allreduce is skipped: namespaces need root")
    launchers.build_programs(folder)
    network = Network()
    try:
        compare_allreduce(network, folder)
        compare_mpi_back_end(network, folder)
    finally:
        network.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
