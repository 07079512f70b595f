"""Runs jobrun's GPU code on this machine, and ends with a table for docs/gpus.md. Start it as scripts/gpu-check."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

ROOT = Path(__file__).resolve().parent.parent
SECONDS_IN_ALL = 450
SECONDS_TO_END = 10
LINES_SHOWN = 20
CHECKPOINTS = ".safetensors", ".pt"
GATE = "two ranks sum"
LEAST_ACCURACY = 0.85
NCCL = ["--backend", "nccl", "--grace", 12, "--collective-timeout", 25]
FAULTS = ROOT / "tests/gpu/faults.lua"
SMALL_EXAMPLE = ["max_steps=10", "channels=2", "stride=7"]


@dataclass
class Step:
    name: str
    words: Sequence[object]
    seconds: float
    status: int = 0
    # Regular expressions for what it must print.
    signs: Sequence[str] = ()
    needs_gate: bool = True
    reason_to_skip: Optional[str] = None
    reason_to_fail: Optional[str] = None
    # A command that must succeed first.
    preparation: Sequence[object] = ()
    # Gives a remark from the output and the run directory, or raises ValueError.
    judge: Optional[Callable[[str, Path], str]] = None


def output_of(words: Sequence[object], seconds: float) -> str:
    """Both streams, or why there are none."""
    try:
        done = subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=seconds)
    except (OSError, subprocess.TimeoutExpired) as problem:
        return f"{problem}\n"
    return done.stdout + done.stderr


def judge_accuracy(least: float) -> Callable[[str, Path], str]:
    def judge(_: str, folder: Path) -> str:
        rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        accuracy = [row["accuracy"] for row in rows if "accuracy" in row][-1]
        if not accuracy >= least:
            raise ValueError(f"its accuracy is {accuracy:.1%}")
        return f"accuracy {accuracy:.1%}"

    return judge


def judge_timing(printed: str, _: Path) -> str:
    """The best round of each. Speed is no fault, so it is only told."""
    best: dict[tuple[str, int], tuple[float, float]] = {}
    for side, size, queued, done in re.findall(r"^(Lua|C)\s+(\d+)\s+(\S+)\s+(\S+)$", printed, re.M):
        earlier = best.get((side, int(size)), (float("inf"), float("inf")))
        best[side, int(size)] = min(earlier[0], float(queued)), min(earlier[1], float(done))
    sizes = sorted(size for side, size in best if side == "C")
    extra = (best["Lua", sizes[0]][0] - best["C", sizes[0]][0]) * 1e6
    ratio = best["Lua", sizes[-1]][1] / best["C", sizes[-1]][1]
    return f"{extra:+.1f} µs to queue {sizes[0]} B (target 2); {ratio:.2f} times as long for {sizes[-1]} B"


def several_ranks(gpus: int) -> list[object]:
    if gpus > 1:
        return ["-n", gpus]
    # NCCL lets ranks share a GPU if it takes them for different hosts.
    variables = "NCCL_HOSTID=${rank:global}", "NCCL_NET=Socket", "NCCL_SOCKET_IFNAME=lo"
    return ["-n", 2, *(word for variable in variables for word in ("--env", variable))]


def gate_step(gpus: int) -> Step:
    words = [*NCCL, *several_ranks(gpus), "--collective-timeout", 50, FAULTS]
    return Step(GATE, words, 60, signs=["summed on nccl"], needs_gate=False)


def cuda_example_step(options: argparse.Namespace, gpus: int) -> Step:
    source, folder = ROOT / "examples/native", options.work / "native"
    (folder / "networks").mkdir(parents=True)
    flags = ["-shared", "-Xcompiler", "-fPIC", "-I", ROOT / "include", "-o", folder / "networks/ramp.so"]
    return Step(
        "the CUDA example",
        [*NCCL, *several_ranks(gpus), shutil.copy(source / "line.yaml", folder), "network=ramp"],
        40,
        signs=[rf"the last sum is {999 * max(gpus, 2)}\b"],
        reason_to_skip=None if shutil.which(options.nvcc) else "there is no nvcc; name one with --nvcc",
        preparation=[options.nvcc, *flags, source / "networks/ramp.cu"],
    )


def judge_binding(printed: str, _: Path) -> str:
    """A machine's layout is no fault, so it is only told."""
    return "; ".join(sorted(set(re.findall(r"warning: ([^;\n]*)", printed))))


def lua_steps(options: argparse.Namespace, gpus: int, start: float) -> list[Step]:
    """`start` is the gate's seconds: a time-out also covers NCCL's start."""
    one, several = [*NCCL, "-n", 1], [*NCCL, *several_ranks(gpus)]
    suites, passed = ROOT / "tests/lua", [r"\d+ passed"]
    impatient = [*several, "--collective-timeout", round(options.timeout + start, 1), FAULTS]
    example = [
        ROOT / "configs/fashion_mnist.lua",
        f"data={options.kit}/data",
        *(SMALL_EXAMPLE if options.small else []),
    ]
    one_gpu = "with one GPU, NCCL's ranks are on different hosts" if gpus == 1 else None
    timing = [ROOT / "tests/gpu/timing.lua", f"max_bytes={4096 if options.small else 1 << 24}"]
    return [
        Step("kernels, against the CPU's", [*one, suites / "kernels.lua"], 40, signs=passed, needs_gate=False),
        Step("layers' gradients", [*one, suites / "training.lua"], 40, signs=passed, needs_gate=False),
        Step("collectives", [*several, suites / "collectives.lua"], 100, signs=passed),
        Step("checkpoints and optimizers", [*several, suites / "kit.lua"], 40, signs=passed),
        Step(
            "the example",
            [*(several if gpus > 1 else one), *example],
            60,
            needs_gate=gpus > 1,
            judge=judge_accuracy(0 if options.small else LEAST_ACCURACY),
        ),
        cuda_example_step(options, gpus),
        Step("binding", [*several, "--bind", "cores", FAULTS], 30, signs=["summed on nccl"], judge=judge_binding),
        Step(
            "a killed rank, and a rescue",
            [*several, FAULTS, "case=killed"],
            40,
            137,
            ["rank 1 on .* SIGKILL", "aborted unfinished", "rescued 2"],
        ),
        Step("a hung rank", [*impatient, "case=hung"], 40, 124, ["rank 1 on .* never came", "rescued 2"]),
        Step("sends that wait for each other", [*several, FAULTS, "case=deadlock"], 30, 1, ["deadlock: every rank"]),
        Step("a rank that goes on alone", [*impatient, "case=alone"], 40, reason_to_skip=one_gpu),
        Step("allreduce from Lua, against C", [*several, *timing], 50, judge=judge_timing),
    ]


def torch_steps(options: argparse.Namespace, gpus: int, start: float) -> list[Step]:
    python = options.python
    answer = output_of([python, "-c", "import torch; print('CUDA', torch.cuda.is_available())"], 60)
    has_cuda = "CUDA True" in answer
    ranks = [*several_ranks(gpus), "--python", python, "--grace", 5]
    script = ROOT / "tests/gpu/torch_job.py"
    network = [*ranks, "--device", "cuda" if has_cuda else "cpu", ROOT / "examples/starter_python/config.lua"]
    hang = ["exec", *ranks, "--hang-timeout", round(8 + start, 1), script, "absent"]
    restart = ["exec", *ranks, "--preload", "torch", "--max-restarts", 1, script, "crash"]
    steps = [
        # The loss is one batch's, which some seeds leave above 0.1.
        Step("a Python network over NCCL", [*network, "seed=1"], 60, signs=["step 200: loss 0.0"]),
        Step("an absent rank under PyTorch's NCCL", hang, 60, 124, ["rank 1 on .* never came", "never_comes"]),
        Step("a warm restart", restart, 60, signs=["restart 1 of 1", "finished .* as a fork"]),
    ]
    for step in steps:
        if "No module named 'torch'" in answer:
            step.reason_to_skip = f"{python} has no PyTorch"
        elif "CUDA False" in answer and options.small:
            step.judge = lambda *_: "on the CPU only, as this PyTorch has no CUDA"
        elif not has_cuda:
            step.reason_to_fail = f"{python} has no PyTorch with CUDA: {answer.strip().splitlines()[-1:]}"
    return steps


def run_step(step: Step, options: argparse.Namespace, seconds: float, log: Path) -> tuple[str, str]:
    """Its result, and a remark."""
    folder, words = log.with_suffix(""), [str(word) for word in step.words]
    log.write_text(output_of(step.preparation, seconds) if step.preparation else "")
    if words != ["doctor"]:
        place = int(words[0] == "exec")
        words[place:place] = ["--dir", str(folder)]
    with open(log, "a") as file:
        job = subprocess.Popen(
            [options.kit / "jobrun", *words], cwd=options.kit, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        job.wait(seconds)
    except subprocess.TimeoutExpired:
        with open(log, "a") as file:
            file.write(output_of([options.kit / "jobrun", "status", "--stacks", folder], SECONDS_TO_END))
        # Its supervisor then ends all that it has started.
        job.kill()
        job.wait()
        return "FAILED", f"no end after {seconds:.0f} s"
    printed = log.read_text(errors="replace")
    if job.returncode != step.status:
        return "FAILED", f"status {job.returncode}, and not {step.status}"
    for sign in step.signs:
        if not re.search(sign, printed):
            return "FAILED", f"it never printed `{sign}`"
    try:
        return "passed", step.judge(printed, folder) if step.judge else ""
    except (ValueError, LookupError, OSError) as problem:
        return "FAILED", str(problem)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--kit", type=lambda path: Path(path).resolve(), required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--logs",
        metavar="FOLDER",
        default=os.environ.get("OUT", "."),
        help="gets a new folder with steps.log and runs.tar.gz (default: $OUT, or here)",
    )
    parser.add_argument("--python", default=os.environ.get("PYTHON_EXEC", "python3"), help="one that has PyTorch")
    nvcc = shutil.which("nvcc") or os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin/nvcc"
    parser.add_argument("--nvcc", default=nvcc, help="for the CUDA example")
    parser.add_argument("--only", metavar="TEXT", default="", help="run only the steps whose names have this text")
    parser.add_argument(
        "--timeout", type=float, default=10, help="seconds that a collective may wait, where one is to time out"
    )
    parser.add_argument("--small", action="store_true", help="a rehearsal: little work, and PyTorch may lack CUDA")
    options = parser.parse_args()
    os.makedirs(options.logs, exist_ok=True)
    options.logs = Path(tempfile.mkdtemp(prefix=time.strftime("gpu-check-%Y%m%d-%H%M%S-"), dir=options.logs)).resolve()
    return options


def check(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + SECONDS_IN_ALL
    os.environ.update(JOBRUN_BLAS=str(options.kit / "plain_blas.so"), PYTHON_EXEC=options.python)
    os.environ.setdefault("NCCL_DEBUG", "WARN")
    results: dict[str, tuple[str, float, str]] = {}

    def take(step: Step) -> str:
        began, log = time.monotonic(), options.work / (re.sub(r"\W+", "-", step.name) + ".log")
        log.touch()
        if step.needs_gate and results.get(GATE, ("passed",))[0] != "passed":
            result, remark = "skipped", f"'{GATE}' has failed"
        elif step.reason_to_skip:
            result, remark = "skipped", step.reason_to_skip
        elif step.reason_to_fail:
            result, remark = "FAILED", step.reason_to_fail
        elif deadline - began < SECONDS_TO_END:
            result, remark = "FAILED", "no time was left; run it with --only"
        else:
            result, remark = run_step(step, options, min(step.seconds, deadline - began), log)
        results[step.name] = result, time.monotonic() - began, remark
        print(f"{step.name}: {result} {remark}", file=sys.stderr, flush=True)
        printed: str = log.read_text(errors="replace")
        with open(options.logs / "steps.log", "a") as file:
            file.write(f"== {step.name}: {result} {remark}\n{printed}\n")
        if result == "FAILED":
            print(*(f"    {line}" for line in printed.splitlines()[-LINES_SHOWN:]), sep="\n", file=sys.stderr)
        return printed

    findings = take(Step("doctor", ["doctor"], 60, needs_gate=False))
    machine = re.search(r"^GPUs +((\d+) x .*)", findings, re.M)
    if not machine:
        print(f"{findings}gpu-check: the doctor has named no GPU to check")
        return 2
    gpus = int(machine[2])
    if options.only in GATE:
        take(gate_step(gpus))
    start = results[GATE][1] if GATE in results else 0
    for step in [*lua_steps(options, gpus, start), *torch_steps(options, gpus, start)]:
        if options.only in step.name:
            step.seconds += 2 * start
            take(step)

    versions = [
        f"{name} {version}" for name, version in re.findall(r"^(NCCL|NVRTC) .*?, version ([\d.]+)", findings, re.M)
    ]
    print(f"The logs are in {options.logs}.\n\n{time.strftime('%Y-%m-%d')}, on {'; '.join([machine[1], *versions])}.")
    if gpus == 1:
        print(
            "One GPU shows that results are right, through sockets. It shows nothing of NCCL's speed, of NVLink or of shared"
        )
        print("memory between GPUs, or of NCCL's wait for a host's other ranks at the end.")
    print("\n| Step | Result | Seconds | |\n|---|---|---|---|")
    for name, (result, seconds, remark) in results.items():
        print(f"| {name} | {result} | {seconds:.0f} | {remark} |")
    return int(any(result == "FAILED" for result, _, _ in results.values()))


def main() -> int:
    """It leaves only two files, which are easy to fetch from a borrowed machine."""
    options = read_options()
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        options.work = Path(work)
        try:
            return check(options)
        finally:
            with tarfile.open(options.logs / "runs.tar.gz", "w:gz") as archive:
                archive.add(work, "runs", filter=lambda file: None if file.name.endswith(CHECKPOINTS) else file)


if __name__ == "__main__":
    sys.exit(main())
