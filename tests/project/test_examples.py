"""The examples, on the real data."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from cluster import free_port
from harness import CORPUS, PEERS, ROOT, needs_torch, wait_until

CONFIG = ROOT / "configs/fashion_mnist.lua"
DATA = Path("/usr/share/datasets/fashion-mnist")
INPAINTING = ROOT / "examples/inpainting"


def train(jobrun, ranks, name, *overrides):
    jobrun("-n", ranks, "--dir", name, CONFIG, "seed=3", *overrides)
    metrics = [json.loads(line) for line in (jobrun.folder / name / "metrics.jsonl").read_text().splitlines()]
    return [row["loss"] for row in metrics if "loss" in row], (jobrun.folder / name / "predictions.json").read_text()


def accuracy(predictions):
    labels = gzip.decompress((DATA / "t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    rows = json.loads(predictions)
    assert [row["index"] for row in rows] == list(range(1, 10001))
    return sum(row["predicted"] == label for row, label in zip(rows, labels)) / 10000


def test_two_ranks_reach_85_percent(jobrun):
    losses, predictions = train(jobrun, 2, "run")
    assert len(losses) == 938
    assert accuracy(predictions) >= 0.85


def test_losses_do_not_depend_on_the_ranks_and_runs_repeat(jobrun):
    one, two, three, again = (
        train(jobrun, ranks, f"run{index}", "max_steps=20") for index, ranks in enumerate([1, 2, 3, 3])
    )
    assert len(one[0]) == 20
    assert two[0] == pytest.approx(one[0], abs=1e-4)
    assert three[0] == pytest.approx(one[0], abs=1e-4)
    assert three == again


def test_an_elastic_job_goes_on_at_its_new_size_with_the_same_batches(jobrun):
    def losses():
        path = jobrun.dir / "metrics.jsonl"
        return [json.loads(line)["loss"] for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    words = ["-n", 1, "--nodes", "1:2", "--last-call", 0, "--rendezvous", f"tcp://127.0.0.1:{free_port()}"]
    words += ["--dir", jobrun.dir, CONFIG, "seed=3", "epochs=1000"]
    nodes = [jobrun.start(*words)]
    wait_until(losses, "the first step")
    nodes.append(jobrun.start(*words))
    wait_until(lambda: jobrun.status()["world_size"] == 2, "the second node")
    steps = int(jobrun.log(0).split("stopped at step ")[1].split()[0]) + 10
    wait_until(lambda: len(losses()) >= steps, "ten more steps")
    nodes[0].terminate()
    for node in nodes:
        jobrun.finish(node, 143)
    assert losses()[:steps] == pytest.approx(train(jobrun, 1, "alone", f"max_steps={steps}")[0], abs=1e-4)


def test_other_pairs_train_too(jobrun):
    overrides = [
        "input_resolution=20x32",
        "kernel_size=5x3",
        "stride=2,3",
        "padding=0x1",
        "channels=8",
        "max_steps=150",
    ]
    assert accuracy(train(jobrun, 2, "run", *overrides)[1]) > 0.7


def test_missing_data_says_how_to_get_it(jobrun):
    assert "apt-get install dataset-fashion-mnist" in jobrun(CONFIG, "data=nowhere", status=2).err
    assert "apt-get install dataset-fashion-mnist" in jobrun(CONFIG, "data=.", status=1).err


def test_damaged_data_is_named(jobrun):
    jobrun.write(
        "data/t10k-images-idx3-ubyte", gzip.decompress((DATA / "t10k-images-idx3-ubyte.gz").read_bytes())[:5000]
    )
    assert "t10k-images-idx3-ubyte is damaged" in jobrun(CONFIG, "data=data", status=1).err


def test_a_kernel_larger_than_the_image_is_named(jobrun):
    assert "kernel_size 40x40 is larger than the 28x28 input" in jobrun(CONFIG, "kernel_size=40", status=1).err


def test_the_experiments_follow_their_base(jobrun):
    wide = jobrun.show(ROOT / "configs/experiments/wide.yaml", "-n", 4)
    assert (wide["name"], wide["batch_size"], wide["lr"], wide["padding"]) == ("patch7x7-c64", 512, 4e-3, [3, 3])
    table = jobrun(ROOT / "configs/experiments/patch_sizes.lua", "max_steps=2", "base_lr=1e-3", "-q").err
    assert table.count("succeeded") == 3
    assert "accuracy" in table


def metric(folder, name):
    """As (step, value)."""
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [(row["step"], row[name]) for row in rows if name in row]


@needs_torch
def test_the_inpainting_example_trains_finetunes_and_resumes(torch):
    torch.env.update(PYTHONDONTWRITEBYTECODE="1", OMP_NUM_THREADS="1")
    small = ["launch.lua", "seed=1", "input_resolution=24x32", "kernel_size=5x7", "--stride_w", 4]
    torch.run(2, *small, "train.steps=40", cwd=INPAINTING)
    (_, untrained), (step, trained) = metric(torch.dir, "val_error")
    assert step == 40 and trained < 0.7 * untrained
    assert f"step 40: error in the holes {trained:.4f}" in torch.log(1), "the ranks' models differ"
    opt = torch.stored_config()
    assert (opt["flow_checkPoint"], opt["flow_config"]) == ("flow_checkpoint/flow.tar", {"channels": 8})
    assert (opt["kernel_size"], opt["stride"], opt["datasets"]["train"]["hole"]) == ([5, 7], [3, 4], 0.25)

    tuned, states = torch.folder / "tuned", torch.dir / "checkpoint.tar"
    finetune = ["--finetune", 1, "--gen_state", states, "--opt_state", states]
    torch("-n", 1, "--dir", tuned, *small, *finetune, "train.steps=3", cwd=INPAINTING)
    torch("resume", tuned, "train.steps=5", cwd=INPAINTING)
    first, saved, resumed, _ = metric(tuned, "val_error")
    assert first == (0, pytest.approx(trained))
    assert resumed == (3, pytest.approx(saved[1])) and saved[1] != first[1]
    assert [step for step, _ in metric(tuned, "loss")] == [1, 2, 3, 4, 5]


def test_the_inpainting_example_finetunes_only_from_given_weights(jobrun):
    assert "give --gen_state" in jobrun("launch.lua", "--finetune", 1, cwd=INPAINTING, status=2).err
    opt = jobrun.show("launch.lua", "--finetune", 1, "--gen_state", "g.tar", cwd=INPAINTING)
    assert (opt["finetune"], opt["path"]) == (True, {"gen_state": "g.tar"})


def test_the_inpainting_example_reads_the_original_config(jobrun):
    original = CORPUS / "fgt/FGT"
    if not original.is_dir():
        pytest.skip("the corpus of real configs is absent")
    shutil.copytree(original / "config", jobrun.folder / "config")
    jobrun.write("ckpt/lafc.pth.tar", "")
    jobrun.write("ckpt/lafc.yaml", "model: lafc\nlr: 1e-4")
    words = [INPAINTING / "launch.lua", "extends=config/train.yaml", "--flow_checkPoint", "ckpt", "--pad_w", 2]
    opt = jobrun.show(*words)
    expected = dict(
        input_resolution=[240, 432], kernel_size=[7, 7], stride=[3, 3], padding=[3, 2], finetune=False, path={}
    )
    expected.update(flow_checkPoint="ckpt/lafc.pth.tar", flow_config={"model": "lafc", "lr": 1e-4})
    assert opt.items() >= expected.items()
    assert opt["datasets"]["val"]["mask_root"] == "rectMask_96"
    jobrun.write("ckpt/second.tar", "")
    assert "ckpt/lafc.pth.tar and ckpt/second.tar" in jobrun(*words, status=2).err


@needs_torch
@pytest.mark.slow
def test_the_pytorch_example_trains_from_its_description(torch):
    torch.env["PATH"] = f"{PEERS}:{torch.env['PATH']}"
    torch("--dir", torch.dir, "config.lua", "seed=1", cwd=ROOT / "examples/pytorch")
    losses = [json.loads(line)["loss"] for line in (torch.dir / "metrics.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0] / 10


def test_hello_example_greets_from_every_rank(jobrun):
    lines = jobrun("-n", 3, ROOT / "examples/hello.lua").out.splitlines()
    assert sorted(lines) == [f"[rank {r}] hello from rank {r} of 3; the sum is 6" for r in range(3)]
