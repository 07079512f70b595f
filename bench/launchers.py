"""How each launcher starts its side of the collective benchmark, with its best settings."""

import os
import subprocess
from pathlib import Path

from measure import JOBRUN, PEER_PROGRAMS, PEERS, ROOT, Command

JOB = ROOT / "bench/jobs/collectives.lua"
GLOO = PEER_PROGRAMS / "collectives_gloo.py"
OPEN_MPI_5 = ROOT / ".tools/bench/bin"
COMPILERS = {"Open MPI 4": "mpicc.openmpi", "Open MPI 5": str(OPEN_MPI_5 / "mpicc"), "MPICH": "mpicc.mpich"}


def build_programs(folder: Path) -> None:
    for name, compiler in COMPILERS.items():
        words = [compiler, "-O3", "-march=native", str(PEER_PROGRAMS / "collectives.c"), "-o", str(folder / name)]
        subprocess.run(words, check=True, env={**os.environ, "OMPI_CC": "gcc"})


def bare(ranks: int) -> dict[str, Command]:
    """Each wants a program after it."""
    has_cores = ranks <= len(os.sched_getaffinity(0))
    binding = ["--bind-to", "hwthread" if has_cores else "none"]
    open_mpi = ["--allow-run-as-root", "--oversubscribe", "--use-hwthread-cpus", "-n", ranks, *binding]
    open_mpi += ["--mca", "mpi_yield_when_idle", int(not has_cores), "--mca", "pml", "ob1"]
    return {
        "jobrun": [JOBRUN, "exec", "-q", "-n", ranks],
        "Open MPI 4": ["mpirun.openmpi", *open_mpi, "--mca", "btl", "self,vader"],
        "Open MPI 5": [OPEN_MPI_5 / "mpirun", *open_mpi, "--mca", "btl", "self,sm"],
        "MPICH": ["mpirun.mpich", "-n", ranks, *binding],
        "torchrun": [PEERS / "torchrun", "--standalone", "--nproc-per-node", ranks, "--no-python"],
    }


def with_collectives(ranks: int, folder: Path) -> dict[str, Command]:
    """Each wants the cases after it; with none it makes one allreduce."""
    launchers = bare(ranks)
    return {
        "jobrun": [JOBRUN, "-q", "-n", ranks, JOB, "--"],
        **{name: [*launchers[name], folder / name] for name in COMPILERS},
        "gloo": [*launchers["torchrun"][:-1], GLOO],
    }
