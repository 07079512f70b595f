"""Stopping, being killed, and going on; and what a run records meanwhile."""

import fcntl
import json
import os
import random
import re
import signal
from pathlib import Path

import pytest
from cluster import run_nodes
from harness import ROOT, same, wait_until

EXAMPLE = [ROOT / "configs/fashion_mnist.lua", "seed=5", "channels=4", "batch_size=512", "checkpoint_every=7"]
COUNTING = """
    local checkpoint = require "jobrun.checkpoint"
    local series = checkpoint.series(ctx, { keep = 2 })
    local saved = series:latest()
    checkpoint.random_state(saved and saved.own.random)
    for step = (saved and saved.step or 0) + 1, 5 do
      ctx:print(step, math.random(1 << 30))
      if step == ctx.opt.killed_at and ctx.rank == 1 and not ctx.resumed then
        local write = checkpoint.write
        checkpoint.write = function(...) ctx:sleep(0.1); os.execute("kill -9 " .. ctx.pid); write(...) end
      end
      series:save(step, { weights = tensor.ones { 100 } }, { random = checkpoint.random_state() })
    end
"""


def steps_logged(folder):
    path = folder / "metrics.jsonl"
    return path.read_text().count("\n") if path.exists() else 0


def mllog(path):
    lines = path.read_bytes().decode("ascii").splitlines()
    assert all(line.startswith(":::MLLOG {") and line.count(":::MLLOG") == 1 for line in lines)
    return [json.loads(line[9:]) for line in lines]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_broken_at_random_steps_ends_as_an_unbroken_one(jobrun, number):
    jobrun("-n", 2, "--dir", "unbroken", *EXAMPLE, "lr_step_size=100")
    chance, words = random.Random(number), ["-n", 2, "--dir", jobrun.dir, *EXAMPLE, "lr_step_size=100"]
    for _ in range(3):
        goal = steps_logged(jobrun.dir) + chance.randint(1, 55)
        process = jobrun.start(*words)
        wait_until(lambda goal=goal: steps_logged(jobrun.dir) >= goal)
        os.kill(jobrun.pid_of(f"jobrun:rank{chance.randint(0, 1)}"), number)
        err = jobrun.finish(process, 128 + number).err
        if number == signal.SIGTERM:
            assert f"jobrun resume {jobrun.dir}" in err
            assert jobrun.status()["state"] == "stopped"
            assert (jobrun.dir / f"checkpoints/step-{steps_logged(jobrun.dir)}/complete.json").exists()
        words = ["resume", jobrun.dir]
    jobrun(*words)
    for name in "predictions.json", "weights.safetensors":
        assert (jobrun.dir / name).read_bytes() == (jobrun.folder / "unbroken" / name).read_bytes()
    assert len(list(jobrun.dir.glob("checkpoints/*"))) == 3
    assert jobrun.status()["attempts"] == 4


@pytest.mark.parametrize("how", ["resume", "restart"])
def test_a_save_that_a_rank_did_not_finish_is_skipped_by_name(jobrun, how):
    job = jobrun.job(COUNTING, "killed_at = 3, seed = 1")
    result = jobrun.run(2, job, "--max-restarts", int(how == "restart"), status=0 if how == "restart" else 137)
    result = jobrun("resume", jobrun.dir) if how == "resume" else result
    assert "step-3: it is incomplete" in result.err
    lines = jobrun.log(1).splitlines()
    assert [line.split()[0] for line in lines] == list("123345")
    assert lines[2] == lines[3]
    assert sorted(path.name for path in jobrun.dir.glob("checkpoints/*")) == ["step-4", "step-5"]


@pytest.mark.parametrize("name", ["state.safetensors", "rank1.safetensors", "complete.json"])
@pytest.mark.parametrize("damage", [lambda content: content[:-3] + b"\1\2\3", lambda content: b""])
def test_a_damaged_checkpoint_is_skipped_by_name(jobrun, name, damage):
    jobrun.run(2, jobrun.job(COUNTING))
    path = jobrun.dir / "checkpoints/step-5" / name
    path.write_bytes(damage(path.read_bytes()))
    assert "skipping the checkpoint" in (result := jobrun("resume", jobrun.dir)).err
    assert "step-5" in result.err
    assert result.out.count("] 5\t") == 2
    assert jobrun("-q", "resume", jobrun.dir, status=None).out == ""


def test_a_runs_own_checkpoint_beats_the_given_one(jobrun):
    jobrun("--dir", "first", *EXAMPLE, "max_steps=10")
    assert (
        "finetuning from first/weights"
        in jobrun.run(1, *EXAMPLE, "checkpoint=first/w*", "finetune=1", "max_steps=3").out
    )
    assert "resuming at step 3 from" in jobrun("resume", jobrun.dir, "max_steps=5").out
    assert "finetuning" in jobrun.log(0)
    assert "resuming at step 10 from" in jobrun("-n", 3, *EXAMPLE, "checkpoint=first/checkpoints/*", "max_steps=11").out


def test_checkpoints_span_nodes(jobrun):
    run_nodes(jobrun, [1, 2], "--dir", jobrun.dir, "--max-restarts", 1, jobrun.job(COUNTING, "killed_at = 4"))
    assert [line.split()[0] for line in jobrun.log(2).splitlines()] == list("123445")


def test_a_live_run_is_not_resumed(jobrun):
    live = jobrun.start("--dir", jobrun.dir, jobrun.job('print "ready"; ctx:sleep(1000)'))
    jobrun.wait_for_logs(1)
    (jobrun.dir / "rank0.log").unlink()
    assert "still running" in jobrun("resume", jobrun.dir, status=2).err
    assert "its own directory" in jobrun("resume", jobrun.dir, "--dir", "other", status=2).err
    assert jobrun.status()["state"] == "running"
    live.terminate()
    jobrun.finish(live, 143)


@pytest.mark.parametrize("ranks, size", [(1, 10), (3, 10), (4, 10), (4, 2)])
def test_evaluation_counts_each_item_once(jobrun, ranks, size):
    body = f"""
        local items = {{}}
        for first, count in require("jobrun.sampler").evaluation(ctx, {{ size = {size}, batch_size = 4 }}) do
          ctx.comm:barrier()
          for item = first, first + count - 1 do items[#items + 1] = item end
        end
        ctx:save_result(items, "not/yet/there", "items")
    """
    jobrun.run(ranks, jobrun.job(body))
    assert json.loads((jobrun.folder / "not/yet/there/items.json").read_text()) == list(range(1, size + 1))


def test_mlperf_lines_name_their_caller(jobrun):
    body = """
        local log = require("jobrun.mllog").open(ctx, "resnet")
        log:submission { org = "Acmé :::MLLOG", platform = "dgx" }
        local function wrapper() log:start("run_start", nil, { stack_offset = 1 }) end
        wrapper()
        for _ = 1, 200 do log:event("eval_accuracy", 0.76, { metadata = { epoch_num = 1 }, all_ranks = true }) end
    """
    jobrun.run(3, jobrun.job(body), env={"SLURM_NNODES": "4"})
    records = mllog(jobrun.dir / "resnet.log")
    rest = [record for record in records if record["key"] != "eval_accuracy"]
    assert len(records) - len(rest) == 600
    assert [record["value"] for record in rest] == ["resnet", "Acmé :::MLLOG", "closed", "onprem", "4xdgx", None]
    assert list(rest[-1]) == ["namespace", "time_ms", "event_type", "key", "value", "metadata"]
    assert (rest[-1]["event_type"], rest[-1]["metadata"]) == ("INTERVAL_START", {"file": "job.lua", "lineno": 5})


def test_mlperf_lines_hold_nan_as_pythons_logger_writes_it(jobrun):
    body = (
        'require("jobrun.mllog").open(ctx, "resnet"):event("loss", 0 / 0, { metadata = { range = { -1 / 0, 1 / 0 } } })'
    )
    jobrun.run(1, jobrun.job(body))
    line = (jobrun.dir / "resnet.log").read_text()
    assert line == f":::MLLOG {json.dumps(json.loads(line[9:]))}\n"
    assert '"value": NaN' in line
    assert '"range": [-Infinity, Infinity]' in line


def test_an_mlperf_line_waits_for_another_writers_lock(jobrun):
    job = jobrun.job('require("jobrun.mllog").open(ctx, "resnet"):event("ours")')
    jobrun.dir.mkdir()
    with open(jobrun.dir / "resnet.log", "w") as log:
        fcntl.lockf(log, fcntl.LOCK_EX)
        process = jobrun.start("--dir", jobrun.dir, job)
        waiter = re.compile(rf"-> .*:{os.fstat(log.fileno()).st_ino} ")
        wait_until(lambda: waiter.search(Path("/proc/locks").read_text()))
        log.write(':::MLLOG {"key": "theirs"}\n')
    jobrun.finish(process)
    assert [record["key"] for record in mllog(jobrun.dir / "resnet.log")] == ["theirs", "ours"]


def test_a_mistyped_option_of_an_mlperf_line_is_no_value(jobrun):
    body = 'require("jobrun.mllog").open(ctx, "resnet"):start("run_start", { "first", metadata = {} })'
    assert "unknown option '1'" in jobrun.run(1, jobrun.job(body), status=1).err


def test_the_example_writes_a_full_mlperf_log(jobrun):
    jobrun.run(2, *EXAMPLE)
    records = mllog(jobrun.dir / "patchnet.log")
    intervals = [record["key"] for record in records if record["event_type"] != "POINT_IN_TIME"]
    epochs = ["epoch_start", "epoch_stop"] * 2
    assert intervals == ["init_start", "init_stop", "run_start", *epochs, "eval_start", "eval_stop", "run_stop"]
    assert records[-1]["metadata"]["status"] == "success"
    shown = jobrun("status", jobrun.dir).out
    assert "accuracy 0." in shown
    assert len(shown.splitlines()) > 8


def test_a_given_folder_is_checked_too(jobrun):
    jobrun("--dir", "first", *EXAMPLE, "max_steps=10")
    with open(jobrun.folder / "first/checkpoints/step-10/state.safetensors", "r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"XXXX")
    assert "is damaged" in jobrun(*EXAMPLE, "checkpoint=first/checkpoints/step-10", status=1).err
    assert "resuming at step 7" in jobrun(*EXAMPLE, "checkpoint=first", "max_steps=8").out


def test_another_batch_size_skips_no_data(jobrun):
    jobrun.run(1, *EXAMPLE, "max_steps=40", "epochs=1")
    with open(jobrun.dir / "metrics.jsonl", "a") as file:
        file.write('{"step": 41, "lo')
    jobrun("resume", jobrun.dir, "batch_size=10240", "max_steps=100")
    steps = [json.loads(line)["step"] for line in (jobrun.dir / "metrics.jsonl").read_text().splitlines()[42:]]
    assert steps == [41, 42, 43, 44, 44]
    for name, samples in ("patchnet.log.1", 20480), ("patchnet.log", 60000):
        assert mllog(jobrun.dir / name)[-2]["metadata"]["samples_count"] == samples


def test_a_diverged_loss_from_python_is_shown(jobrun):
    jobrun.run(1, jobrun.job(""))
    (jobrun.dir / "metrics.jsonl").write_text('{"loss": 0.25}\n' + json.dumps({"loss": float("nan"), "note": "ok"}))
    assert "loss nan, note ok" in jobrun("status", jobrun.dir).out


def test_status_has_the_last_value_of_each_metric_however_long_ago(jobrun):
    jobrun.run(1, jobrun.job(""))
    chance, expected, lines = random.Random(1), {}, []
    for step in range(60000):
        names = ["val"] if step in (3, 9) else chance.sample(["loss1", "loss2", "lr"], chance.randint(1, 2))
        record = {"step": step, **{name: chance.random() for name in names}}
        expected.update(record)
        lines.append(json.dumps(record).encode())
    lines += [b'{"step": 1., "lr": 2.}', b'{"file": "caf\xe9"}', b'{"step": 60001, "lo']
    (jobrun.dir / "metrics.jsonl").write_bytes(b"\n".join(lines))
    assert same(json.loads(jobrun("status", "--json", jobrun.dir).out)["metrics"], {**expected, "file": r"caf\xE9"})
