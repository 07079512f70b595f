"""Stopping, being killed, and going on."""

import json
import os
import random
import signal

import pytest
from cluster import run_nodes
from harness import wait_until
from jobs import EXAMPLE
from run_records import mllog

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
