"""The Python side of python_calls.lua. Times are in microseconds a call."""

import time
from pathlib import Path

import jobrun


class Thing:
    """Lua gets it as a handle. A million that were never freed would take a gigabyte."""

    def __init__(self) -> None:
        self.ballast = bytearray(1000)


def echo(value: int) -> int:
    return value


def time_should_stop(calls: int) -> float:
    # The ranks meet here, so that neither is timed while the other starts.
    jobrun.should_stop()
    began = time.perf_counter()
    for _ in range(calls):
        jobrun.should_stop()
    return (time.perf_counter() - began) / calls * 1e6


def time_log_metrics(calls: int) -> float:
    began = time.perf_counter()
    for step in range(calls):
        jobrun.log_metrics(step, {"loss": 1 / (step + 1), "lr": 1e-3})
    return (time.perf_counter() - began) / calls * 1e6


def peak_megabytes(pid: object) -> float:
    kibibytes = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return int(kibibytes) * 1024 / 1e6
