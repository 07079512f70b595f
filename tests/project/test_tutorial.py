"""Every step of the tutorial, and the README's first screen, with PyTorch, Slurm and sshd."""

import json
import os

import pytest
from cluster import free_port
from harness import PEERS, ROOT, needs_root, needs_slurm, needs_torch
from manual import blocks, follow, run_block

TUTORIAL = ROOT / "docs/tutorial.md"
pytestmark = [needs_torch, pytest.mark.slow]


@pytest.fixture
def reader(jobrun):
    jobrun.env.pop("PYTHON_EXEC", None)
    jobrun.env["PATH"] = f"{PEERS}{os.pathsep}{jobrun.env['PATH']}"
    return jobrun


def losses(folder):
    return [json.loads(line)["loss"] for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_the_steps_on_one_machine(reader):
    reader.env["MASTER_PORT"] = str(free_port())
    said = follow(reader, TUTORIAL)
    (first,), (finetuned,) = reader.folder.glob("runs/base/*"), reader.folder.glob("runs/finetune-5x5/*")
    assert sum(losses(first)[-10:]) < sum(losses(first)[:10]) / 2
    assert sum(losses(finetuned)[:3]) < sum(losses(first)[:3]) / 2
    assert [reader.status(run)["state"] for run in reader.folder.glob("search/*-lr=*")] == ["succeeded"] * 3
    (shown,) = [text for kind, text in blocks(TUTORIAL) if text.startswith("jobrun: rank 1")]
    assert shown.partition(" failed: ")[2].strip() in said
    assert "exit status 134" in said
    assert "going on from step 100" in said
    assert len(losses(reader.folder / "crashed")) == 150
    rate = "import torch; assert torch.load('crashed/last.pt')['optimizer']['param_groups'][0]['lr'] == 0.001"
    run_block(reader, f'python3 -c "{rate}"')


def prepare_for_cluster(reader, kind):
    follow(reader, TUTORIAL, runs=False)
    weights = "import torch; torch.save({'model': torch.nn.Conv2d(1, 1, 5).state_dict()}, 'pretrained-1.pt')"
    run_block(reader, f'python3 -c "{weights}"')
    (command,) = [text for fence, text in blocks(TUTORIAL) if fence == kind]
    return command


@needs_slurm
@pytest.mark.xdist_group("slurm")
def test_the_step_under_slurm(reader, slurm):
    command, path = prepare_for_cluster(reader, "sh slurm"), reader.env["PATH"]
    reader.wrapper, reader.env["PATH"] = slurm.wrapper(reader), path
    run_block(reader, command)
    slurm.wait()
    assert reader.status(reader.folder / "queued").items() >= {"state": "succeeded", "world_size": 4}.items()


@needs_root
def test_the_step_over_ssh(reader, hosts):
    command = prepare_for_cluster(reader, "sh ssh").strip().replace("gpu1,gpu2", ",".join(hosts.names[:2]))
    run_block(reader, f"{command} --ssh '{hosts.ssh}'")
    assert reader.status(reader.folder / "spread").items() >= {"state": "succeeded", "world_size": 4}.items()


def test_the_readmes_config_trains_the_tutorials_network(reader):
    prepare_for_cluster(reader, "sh ssh")
    (reader.folder / "pretrained").mkdir()
    (reader.folder / "pretrained-1.pt").rename(reader.folder / "pretrained/1.pt")
    assert "[rank 0] finetuning pretrained/1.pt on cpu" in follow(reader, ROOT / "README.md")
