"""The rank's place in the job, from the variables that jobrun sets. A script that runs alone is a job's only rank."""

import functools
import os
import sys
import time
import zipimport

is_alone: bool = "JOBRUN_DIR" not in os.environ

# jobrun hands out the package as an archive. To act alone there, as in a preloaded module, would make every rank 0.
if is_alone and isinstance(__spec__.loader, zipimport.zipimporter):
    raise ImportError("JOBRUN_DIR is not set: this process is no rank, or its variables were removed")
if is_alone and os.environ.get("WORLD_SIZE", "1") != "1":
    raise ImportError("another launcher has started this script on several ranks; start it with `jobrun exec`")


def _number(name: str, if_alone: int) -> int:
    if not is_alone and name not in os.environ:
        raise ImportError(f"{name} is not set: a variable that jobrun gave this rank was removed")
    return if_alone if is_alone else int(os.environ[name])


rank: int = _number("RANK", 0)
world_size: int = _number("WORLD_SIZE", 1)
local_rank: int = _number("LOCAL_RANK", 0)
attempt: int = _number("JOBRUN_ATTEMPT", 0)
resumed: bool = _number("JOBRUN_RESUMED", 0) == 1
seed: int = _number("JOBRUN_SEED", int.from_bytes(os.urandom(4), "big"))
rank_seed: int = (seed + rank) % 2**32

_given_directory = os.environ.get("JOBRUN_DIR")


@functools.cache
def directory() -> str:
    """Alone, it is made at the first call, where jobrun would make a run's."""
    if _given_directory is not None:
        return _given_directory
    script = os.path.splitext(os.path.basename(sys.argv[0]))[0].lstrip("-")
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    path = os.path.abspath(os.path.join("runs", script or "python", name))
    os.makedirs(path)
    return path
