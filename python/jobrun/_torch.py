"""Readies PyTorch for a rank. Nothing else in the package imports it."""

from __future__ import annotations

import contextlib
import importlib
import random
import sys
from typing import Any

from ._errors import Error


def _import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise Error(f"{sys.executable} has no PyTorch; install it, or set launch.python to one that has") from None


def initialize(device: str, backend: str, seed: int, rank: int, world_size: int) -> None:
    torch = _import_torch()
    if device != "cpu":
        if not torch.cuda.is_available():
            raise Error(
                f"the rank's device is {device}, and PyTorch {torch.__version__} in {sys.executable} can use no GPU;"
                " install a build for CUDA, or use --device cpu"
            )
        torch.cuda.set_device(device)
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group(backend, rank=rank, world_size=world_size)
    random.seed(seed)
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("numpy.random").seed(seed)
    torch.manual_seed(seed)


def has_process_group() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return distributed is not None and distributed.is_available() and bool(distributed.is_initialized())


def leave_process_group() -> None:
    sys.modules["torch.distributed"].destroy_process_group()


def uses_nccl() -> bool:
    return "nccl" in sys.modules["torch.distributed"].get_backend()
