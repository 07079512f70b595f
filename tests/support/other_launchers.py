"""How other launchers are started, and what they tell a task."""

MPIRUN = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"],
    "pmi": ["mpirun.mpich"],
}
PLACE = ("rank", "local_rank", "local_world_size", "node_rank", "nodes")


STEP = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_ID": "0",
    "SLURM_PROCID": "0",
    "SLURM_NTASKS": "1",
    "SLURM_LOCALID": "0",
    "SLURM_NNODES": "1",
}
