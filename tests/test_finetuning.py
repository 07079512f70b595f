"""Starting from what other trainers wrote."""

import json

import numpy as np
import pytest
from harness import needs_torch, peer_script

START = """
    local nn, optim = require "jobrun.nn", require "jobrun.optim"
    local model = nn.sequential { nn.linear(3, 3), nn.relu(), nn.linear(3, 3) }
    if ctx.opt.tied then model.layers[3].weight = model.layers[1].weight end
    local parameters = model:named_parameters()
    local groups = ctx.opt.grouped and { { params = { table.unpack(parameters, 3) } }, { params = { table.unpack(parameters, 1, 2) } } }
    local optimizer = optim.adamw(groups or parameters)
    local options = { model = model, optimizer = optimizer, checkpoint = ctx.args[1], finetune = ctx.opt.finetune }
    local saved = require("jobrun.checkpoint").start(ctx, options)
    for _, parameter in ipairs(saved and parameters or {}) do parameter.grad:fill(1) end
    if saved then optimizer:step() end
    local values = { saved and saved.step or 0 }
    for _, parameter in ipairs(parameters) do table.move(parameter.value:totable(), 1, parameter.value:numel(), #values + 1, values) end
    ctx:save_result(ctx.is_main and values or {}, ".")
"""

pytestmark = [needs_torch, pytest.mark.xdist_group("finetuning")]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    peer_script("write_trainers.py", cwd=folder)
    return folder


@pytest.fixture
def expected(written):
    return json.loads((written / "expected.json").read_text())


def start(jobrun, path, *overrides, status=0):
    job = jobrun.job(START, "finetune = false, grouped = false, tied = false")
    return jobrun("-n", 2, job, *overrides, "--", path, status=status)


def result(jobrun):
    step, *weights = json.loads((jobrun.folder / "result.json").read_text())
    return step, weights


@pytest.mark.parametrize(
    "name, cause",
    [
        ("amsgrad.pt", "no AdamW: it has amsgrad=true"),
        ("maximize.pt", "no AdamW: it has maximize=true"),
        ("adam_decay.pt", "adds its weight_decay to the gradient"),
        ("SGD.pt", "no AdamW: it has no betas"),
        ("RAdam.pt", "no AdamW"),
        ("NAdam.pt", "as NAdam does"),
        ("Adamax.pt", "no AdamW"),
    ],
)
def test_an_optimizer_that_would_go_on_differently_is_refused(jobrun, written, name, cause):
    err = start(jobrun, written / name, status=1).err
    assert cause in err and "set finetune=true" in err


@pytest.mark.parametrize("name, count", [("float8.pt", 5), ("float8.safetensors", 2)])
def test_every_float8_is_read_exactly(jobrun, written, expected, name, count):
    body = """
        for name, t in pairs(require("jobrun.checkpoint").read(ctx.args[1])) do
          io.open(name .. ".read", "w"):write(t:to("float32"):tobytes()):close()
        end
    """
    jobrun(jobrun.job(body), "--", written / name)
    files = list(jobrun.folder.glob("*.read"))
    assert len(files) == count
    for file in files:
        np.testing.assert_array_equal(np.fromfile(file, "float32"), expected["float8"][file.stem], err_msg=file.stem)


def test_float8_weights_load(jobrun, written, expected):
    start(jobrun, written / "narrow.safetensors", "finetune=true")
    assert result(jobrun)[1] == expected["narrow"]


def test_two_models_with_the_same_names_keep_their_own_moments(jobrun):
    body = """
        local nn, optim = require "jobrun.nn", require "jobrun.optim"
        local a, b = nn.linear(1, 1), nn.linear(1, 1)
        local before, after = optim.adamw { a.weight, b.weight }, optim.adamw { a.weight, b.weight }
        a.weight.grad:fill(10); b.weight.grad:fill(-10); before:step()
        after:load_state_dict(before:state_dict())
        for _, key in ipairs { "weight", "weight#2" } do print(after:state_dict().state[key].exp_avg:get(1)) end
    """
    assert jobrun(jobrun.job(body)).out.split() == ["1.0", "-1.0"]
