"""The rank's place in the job, from the variables that jobrun sets."""

import os


def _variable(name: str) -> str:
    if name not in os.environ:
        raise ImportError(f"{name} is not set: `import jobrun` works only in a process that jobrun started")
    return os.environ[name]


dir: str = _variable("JOBRUN_DIR")
rank: int = int(_variable("RANK"))
world_size: int = int(_variable("WORLD_SIZE"))
local_rank: int = int(_variable("LOCAL_RANK"))
attempt: int = int(_variable("JOBRUN_ATTEMPT"))
resumed: bool = _variable("JOBRUN_RESUMED") == "1"
seed: int = int(_variable("JOBRUN_SEED"))
rank_seed: int = (seed + rank) % 2**32
