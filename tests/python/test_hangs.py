"""What jobrun says of an unmodified PyTorch job that hangs. Most start warm, which saves each rank's import."""

import json
import re
import shutil

import pytest
from cluster import run_nodes
from harness import PEERS, ROOT, needs, needs_torch, wait_until

pytestmark = needs_torch
SCRIPT = ROOT / "tests/peers/hang.py"
OLD_TORCH = ROOT / ".tools/torch-oldest/bin/python"
WARM = ["--preload", "torch.distributed"]


def at(text):
    """The script's first line that has this text."""
    number = next(number for number, line in enumerate(SCRIPT.read_text().splitlines(), 1) if text in line)
    return f"{SCRIPT}:{number}"


ALL_REDUCE = f"all_reduce(4 x float32) at {at('dist.all_reduce(tensor, group=group)')}"
INIT = 'dist.init_process_group("gloo")'
STUCK = f"{at('time.sleep(1000)')}: in stuck"


def execute(jobrun, *words, ranks=3, status=124, limit=("--hang-timeout", 4), start=WARM):
    words = ["exec", "--nproc-per-node", ranks, "--dir", jobrun.dir, *limit, *start, SCRIPT, *words]
    return jobrun(*words, status=status).err


def report_of(jobrun, rank=1, kind="timeout"):
    cause = jobrun.status()["cause"]
    assert (cause["rank"], cause["kind"]) == (rank, kind), cause
    assert len(cause["message"].splitlines()) <= 15
    return cause["message"]


def test_a_skipped_collective_is_in_the_warning_and_the_report(torch):
    warning, _ = execute(torch, "skip", limit=["--hang-timeout", 8], start=[]).split("raise launch.hang_timeout")
    assert ", and times out after 8 s" in warning
    for text in warning, report_of(torch):
        assert re.search(rf"rank 1 on \S+ \(pid \d+\) never came, and is at:\n\t{re.escape(STUCK)}\n", text), text
        assert f"ranks 0 and 2 wait in {ALL_REDUCE}" in text


@pytest.mark.parametrize(
    ("case", "signs"),
    [
        (
            "kind",
            ["calls differ at collective 2: rank 1 called barrier(); ranks 0 and 2 called all_reduce(4 x float32)"],
        ),
        ("no_init", [STUCK, f"ranks 0 and 2 wait in init_process_group() at {at(INIT)}"]),
        ("loader", ["\ttorch/utils/data/dataloader.py:", f"{at('next(iter(')}: in fault", ALL_REDUCE]),
        ("gil", ["holding Python's GIL) never came", f"{at('PyDLL')}: in fault", ALL_REDUCE]),
        ("stopped", ["stopped by a signal) never came", ": in fault", ALL_REDUCE]),
        ("absent_from_ddp", [STUCK, f"ranks 0 and 2 wait in all_reduce(6 x float32) at {at('loss.backward')}"]),
        (
            "chain",
            [STUCK, "rank 0 waits in all_reduce(1 x float32) of ranks 0 and 2", ", for rank 2", "of ranks 1 and 2"],
        ),
        (
            "recv",
            [
                STUCK,
                f"rank 0 waits in recv() at {at('dist.recv(torch.ones(1), 0 if')}",
                f"rank 2 waits in {ALL_REDUCE}, for rank 0",
            ],
        ),
        ("irecv", [STUCK, "rank 0 waits in recv()", f"rank 2 waits in wait() at {at('dist.irecv(')}"]),
        ("second_world", [STUCK, "rank 1 on", "rank 2 waits in all_reduce(7 x float32) of ranks 1 and 2"]),
        ("in_thread", [STUCK, ALL_REDUCE]),
    ],
)
def test_the_rank_at_fault_is_named(torch, case, signs):
    execute(torch, case)
    report = report_of(torch)
    for sign in signs:
        assert sign in report


def test_sends_that_go_on_and_a_call_beside_other_work_are_no_hang(torch):
    execute(torch, "healthy", ranks=2, status=0)


def test_tensors_of_different_sizes_are_named(torch):
    execute(torch, "size", status=128 + 6, limit=[])
    report = report_of(torch, kind="signal")
    assert "the ranks' tensors differ in size" in report
    assert f"rank 1 waits in all_reduce(800 x float32) at {at('dist.all_reduce(tensor, group=group)')}" in report


def test_pytorchs_own_time_out_names_the_absent_rank_and_keeps_the_exit_status(torch):
    err = execute(torch, "skip", 6, status=1, limit=["--collective-timeout", 1])
    assert re.search(r"warning: a collective has waited [\d.]+ s\n", err), err
    report = report_of(torch)
    assert "PyTorch gave up: Timed out waiting 6000ms" in report
    assert STUCK in report and ALL_REDUCE in report


def test_a_hang_is_explained_across_nodes_and_below_a_wrapper(torch):
    job = torch.write("job.yaml", f"command: [sh, -c, '{PEERS}/python {SCRIPT} skip; true']")
    for node in run_nodes(torch, (1, 1), job, "--hang-timeout", 15, status=124):
        assert STUCK in node.err and f"rank 0 waits in {ALL_REDUCE}" in node.err


@pytest.mark.parametrize(("arguments", "limit", "status"), [("", ["--hang-timeout", 4], 124), (", 4", [], 1)])
def test_a_python_network_is_looked_into_too(torch, arguments, limit, status):
    shutil.copy(SCRIPT, torch.folder)
    job = torch.job(f"local python = ctx:python(); python.init_torch()\npython.import('hang').hang('skip'{arguments})")
    torch.run(2, "--python", PEERS / "python", *WARM, *limit, job, status=status)
    report = report_of(torch).replace(str(torch.folder), str(SCRIPT.parent))
    assert STUCK in report and "\tjob.lua:3" in report and f"rank 0 waits in {ALL_REDUCE}" in report


@needs(OLD_TORCH.exists(), "`scripts/conda-tools torch-oldest`")
@pytest.mark.parametrize(("case", "call"), [("skip", "all_reduce()"), ("absent_from_ddp", "backward()")])
def test_a_pytorch_without_a_recorder_falls_back_on_stacks(torch, case, call):
    execute(torch, case, ranks=2, start=[*WARM, "--python", OLD_TORCH])
    report = report_of(torch)
    assert STUCK in report and f"rank 0 waits in {call} at {SCRIPT}:" in report


def test_status_shows_a_straggler_and_a_healthy_job_gets_no_alarm(torch):
    words = ["--nproc-per-node", 3, "--dir", torch.dir, *WARM, "--hang-timeout", 20, SCRIPT, "straggle"]
    process = torch.start("exec", *words)
    torch.wait_for_logs(3)
    ranks = []

    def all_have_answered():
        ranks[:] = json.loads(torch("status", "--json", "--stacks", torch.dir).out)["ranks"]
        return all("kept_others_waiting" in rank and "stack" in rank for rank in ranks)

    wait_until(all_have_answered, "the ranks' answers")
    waits = [rank["kept_others_waiting"] for rank in ranks]
    assert waits[1] > 1 and waits[1] == max(waits)
    for rank in ranks:
        assert rank["last_call"] == "all_reduce(1 x float32)" and "in straggle" in str(rank["stack"])
    assert "all_reduce(1 x float32)" in torch("status", torch.dir).out
    torch.write("enough", "")
    assert "warning: a collective" not in torch.finish(process).err


def test_the_script_sees_no_thread_frame_or_child_of_the_probe(torch):
    script = """
        import os, subprocess, sys, threading, traceback, torch.distributed as dist
        dist.init_process_group("gloo")
        print(threading.active_count(), [name for name in sys.path if "startup" in name])
        subprocess.run([sys.executable, "-c", "import sys; print('jobrun_probe' in sys.modules)"])
        print(os.environ["TORCH_FR_DUMP_TEMP_FILE"], os.environ["TORCH_FR_BUFFER_SIZE"])
        dist.barrier()
    """
    words = ["--nproc-per-node", 2, "--dir", torch.dir, *WARM, torch.write("train.py", script)]
    torch("exec", *words, env={"TORCH_FR_BUFFER_SIZE": "77"})
    assert torch.log(1).endswith(f"1 []\nFalse\n{torch.dir}/nccl_trace_rank_ 77\n")
