"""What a Python rank knows of its job, and what it can ask of jobrun."""

from typing import TYPE_CHECKING

from . import _facts
from ._config import config
from ._errors import Error, Interrupted
from ._facts import attempt, local_rank, rank, rank_seed, resumed, seed, world_size
from ._link import should_stop
from ._metrics import log_metrics
from ._results import save_result

dir: str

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

# Hidden from type checkers, which would then take any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> str:
        if name != "dir":
            raise AttributeError(f"module 'jobrun' has no attribute '{name}'")
        return _facts.directory()
