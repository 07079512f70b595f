"""Checkpoint files: jobrun's own, and those of the real PyTorch and safetensors."""

import json
import random
import struct
import subprocess

import pytest
from harness import IS_SANITIZED, ROOT, needs_root, needs_torch, peer_script

CONFIG = ROOT / "configs/fashion_mnist.lua"
USES = 'local checkpoint = require "jobrun.checkpoint"; '
DESCRIBE = """
    local state = require("jobrun.checkpoint").read(ctx.args[1])
    local tensors = {}
    for name, t in pairs(state.tensors or state) do
      tensors[name] = { shape = table.concat(t:shape(), " "), dtype = t:dtype(), values = t:numel() > 0 and t:totable() or false }
    end
    ctx:save_result({ tensors, state.tensors and { state.args.lr, state.args.name, state.best, state.list, state.trap.__class__, state.complex.__class__ } }, ".", "read")
"""

pytestmark = pytest.mark.xdist_group("checkpoints")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    peer_script("write_checkpoints.py", cwd=folder)
    return folder, json.loads((folder / "expected.json").read_text())


def predictions(folder):
    return [row["predicted"] for row in json.loads((folder / "predictions.json").read_text())]


def losses(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [(row["step"], row["loss"]) for row in rows if "loss" in row]


def test_the_kit_in_lua(jobrun):
    assert "6 passed" in jobrun.suite("kit.lua", 2).out


def test_a_checkpoint_holds_tensors_of_the_gpu(gpu):
    assert "6 passed" in gpu.suite("kit.lua", 2, "--device", "cuda").out


@needs_torch
@pytest.mark.parametrize("name", ["zip.pt", "zip64.pt", "protocol5.pt", "legacy.pt", "flat.safetensors"])
def test_tensors_of_every_layout_are_read_and_nothing_runs(jobrun, written, name):
    jobrun.run(1, jobrun.job(DESCRIBE), "--", written[0] / name)
    tensors, *extras = json.loads((jobrun.folder / "read.json").read_text())
    for key, expected in written[1]["tensors"].items():
        shape = " ".join(map(str, expected["shape"]))
        assert tensors[key] == {"shape": shape, "dtype": expected["dtype"], "values": expected["values"] or False}
    inert = [0.1, "é", 0.75, [1, "two", 3.0, True, 1 << 40], "posix.system", "a tensor of torch.ComplexFloatStorage"]
    assert extras == ([] if name.startswith("flat") else [inert])
    assert not (jobrun.folder / "ran").exists()


@needs_torch
@pytest.mark.parametrize("name", ["zip.pt", "legacy.pt", "flat.safetensors"])
def test_a_file_cut_anywhere_gets_a_clear_error(jobrun, written, name):
    content = (written[0] / name).read_bytes()
    for number, length in enumerate(random.Random(1).sample(range(16, len(content)), 200)):
        jobrun.write(f"cut/{number}", content[:length])
    job = jobrun.job(USES + 'for n = 0, 199 do print(select(2, pcall(checkpoint.read, "cut/" .. n))) end')
    assert jobrun.run(1, job).out.count(": it is cut short") == 200


@pytest.mark.parametrize(
    "content, expected",
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<html>", "a web page"),
        (b"\x80\x02}q\x00.", "a pickle, but not one of torch.save"),
        (b"weights", "neither safetensors nor"),
        (struct.pack("<Q", 38) + b'{"__metadata__":{"jobrun.format":"9"}}', "a later jobrun wrote"),
    ],
)
def test_a_foreign_file_is_named(jobrun, content, expected):
    err = jobrun.run(1, CONFIG, f"checkpoint={jobrun.write('a.pt', content)}", status=1).err
    assert "cannot read a.pt: " in err
    assert expected in err


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers' own memory would be measured")
def test_a_large_file_is_held_once(jobrun):
    jobrun(jobrun.job(USES + 'checkpoint.write("big", { a = tensor.ones { 64 << 20 } })'))
    body = 'assert(checkpoint.read("big").a:sum() == 64 << 20); print(io.open("/proc/self/status"):read("a"):match "VmHWM:%s*(%d+)")'
    assert int(jobrun.run(1, jobrun.job(USES + body)).out) < 270 << 10


@needs_root
def test_a_full_disk_leaves_the_last_checkpoint(jobrun):
    body = """
        local series = checkpoint.series(ctx, { keep = 1 })
        series:save(1, { a = tensor.ones { 1000 } })
        print(pcall(series.save, series, 2, { a = tensor.ones { 1 << 20 } }))
        print(series:latest().state.a:sum(), io.popen("ls -A run/checkpoints/step-2"):read "a")
    """
    jobrun.dir.mkdir()
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none run && exec "$@"', "-"]
    failure, left = jobrun.run(1, jobrun.job(USES + body), wrapper=wrapper).out.splitlines()
    assert "step-2/state.safetensors: No space left on device" in failure
    assert left == "1000.0\t"


@needs_torch
def test_pytorchs_patchnet_predicts_the_same_and_finetunes(jobrun, written):
    start = [CONFIG, f"checkpoint={written[0]}/*.tar", "--finetune", 1]
    jobrun("--dir", "same", *start, "epochs=0")
    pairs = list(zip(predictions(jobrun.folder / "same"), written[1]["predictions"]))
    assert sum(ours == theirs for ours, theirs in pairs) == sum(theirs is not None for _, theirs in pairs) > 9990
    jobrun.run(2, *start, "max_steps=3")
    step, loss = losses(jobrun.dir)[0]
    assert step == 1 and loss < 1


@needs_torch
def test_pytorchs_optimizer_state_resumes(jobrun, written):
    jobrun.run(2, CONFIG, f"checkpoint={written[0]}/patchnet.tar", "max_steps=32")
    assert [step for step, _ in losses(jobrun.dir)] == [31, 32]


@needs_torch
def test_weights_that_do_not_fit_are_listed_and_skipped_on_request(jobrun, written):
    words = [CONFIG, f"checkpoint={written[0]}/patchnet.tar", "finetune=true", "stride=4", "epochs=0"]
    listed = "misshapen 3.weight ([10, 3200] there, [10, 1568] here)"
    assert listed in jobrun(*words, status=1).err
    assert f"skipped: {listed}" in jobrun(*words, "skip_mismatched=true").out


@needs_torch
def test_ten_adamw_steps_match_pytorchs(jobrun, written):
    body = """
        local optim, state = require "jobrun.optim", checkpoint.read(ctx.args[1])
        local weight, bias = { name = "weight", value = state.weight, grad = state.weight:clone() }, { name = "bias", value = state.bias, grad = state.bias:clone() }
        local optimizer = optim.adamw(optim.weight_decay_groups({ weight, bias }, 0.3), { lr = 0.05 })
        local set_rate = optim.step_lr(optimizer, { step_size = 4, gamma = 0.5 })
        for step, grads in ipairs(state.grads) do
          weight.grad:copy_(grads[1]); bias.grad:copy_(grads[2]); set_rate(step - 1); optimizer:step()
        end
        print(table.unpack(weight.value:totable())); print(table.unpack(bias.value:totable()))
    """
    out = jobrun.run(1, jobrun.job(USES + body), "--", written[0] / "adamw.pt").out
    assert list(map(float, out.split())) == pytest.approx(written[1]["adamw"], abs=1e-5)


@needs_torch
def test_pytorch_and_tensorboard_read_a_run(jobrun):
    jobrun.run(2, CONFIG, "max_steps=30", "seed=1")
    found = json.loads(peer_script("read_run.py", jobrun.dir, stdout=subprocess.PIPE).stdout)
    assert sum(ours != theirs for ours, theirs in zip(predictions(jobrun.dir), found["predictions"])) <= 2
    assert found["curves"]["loss"] == [[step, pytest.approx(loss)] for step, loss in losses(jobrun.dir)]
    assert found["curves"]["accuracy"][0][0] == 30
    assert {"model.0.weight", "optimizer.state.3.bias.exp_avg"} < set(found["names"])


def test_a_file_that_cannot_be_looked_at_is_not_taken_for_absent(jobrun):
    body = """
        local model = require("jobrun.nn").linear(1, 1)
        checkpoint.write("state.safetensors", { model = model:state_dict() })
        checkpoint.start(ctx, { model = model, checkpoint = "./state.safetensors" })
    """
    for name in "rank0.safetensors", "t10k-images-idx3-ubyte.gz":
        (jobrun.folder / name).symlink_to(name)
    assert "rank0.safetensors: Too many levels" in jobrun(jobrun.job(USES + body), status=1).err
    assert "ubyte.gz: Too many levels" in jobrun(CONFIG, "data=.", status=1).err


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers need more address space")
def test_a_lack_of_memory_is_not_called_damage(jobrun):
    # The odd length of the header leaves the tensor unaligned, so it must be copied.
    size = 1 << 30
    header = json.dumps({"a": {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}}).ljust(101).encode()
    with open(jobrun.folder / "big", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + size)
    job = jobrun.job(USES + 'print(pcall(checkpoint.read, "big"))')
    out = jobrun(job, wrapper=["prlimit", f"--as={size * 3 // 2}"]).out
    assert "out of memory" in out and "damaged" not in out
