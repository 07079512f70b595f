"""What a Python rank knows of its job, and what it can ask of jobrun."""

from ._config import config
from ._errors import Error, Interrupted
from ._facts import attempt, dir, local_rank, rank, rank_seed, resumed, seed, world_size
from ._link import should_stop
from ._metrics import log_metrics
from ._results import save_result

__all__ = [
    "Error",
    "Interrupted",
    "attempt",
    "config",
    "dir",
    "local_rank",
    "log_metrics",
    "rank",
    "rank_seed",
    "resumed",
    "save_result",
    "seed",
    "should_stop",
    "world_size",
]
