"""Starting from what other trainers wrote."""

import json
import shutil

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
    "name, step",
    [
        ("lightning.ckpt", 9),
        ("attribute.ckpt", 9),
        ("timm.pth.tar", 7),
        ("fairseq.pt", 9),
        ("named.pt", 7),
        ("dit.pt", 7),
        ("listed.pt", 7),
        ("nested.pt", 7),
        ("tensor_betas.pt", 7),
        ("titan", 9),
        ("batches.pt", 7),
        ("negative.pt", 7),
        ("out", 7),
        ("wrapped.pt", 7),
        ("trainer", 10),
        ("trainer/checkpoint-10", 10),
        ("accelerate", 7),
        ("deepspeed", 9),
        ("distributed", 7),
        ("fsdp", 7),
        ("steps", 9),
    ],
)
def test_another_trainers_checkpoint_goes_on_as_it_would_in_pytorch(jobrun, written, expected, name, step):
    assert "this job's" not in start(jobrun, written / name).err
    assert result(jobrun) == (step, pytest.approx(expected["stepped"], abs=1e-6))


def test_moments_follow_the_jobs_groups_and_a_doubt_is_named(jobrun, written, expected):
    assert "the model's order would fit too" in start(jobrun, written / "head_first.pt", "grouped=true").err
    assert result(jobrun)[1] == pytest.approx(expected["stepped"], abs=1e-6)
    assert "warning" not in start(jobrun, written / "by_layer.pt", "grouped=true").err
    assert "other groups than this job's" in start(jobrun, written / "by_layer.pt").err


def test_moments_follow_the_models_order_where_only_that_fits(jobrun):
    body = """
        local a, b, state = { value = tensor.ones { 1 } }, { value = tensor.ones { 2 } }, {}
        for id, p in ipairs { a, b } do
          p.grad, state[id] = p.value:clone(), { step = id, exp_avg = p.value, exp_avg_sq = p.value }
        end
        local optimizer = require("jobrun.optim").adamw { { params = { b } }, { params = { a } } }
        optimizer:load_state_dict({ state = state, param_groups = { { params = { 1, 2 }, betas = { 0.9, 0.999 } } } }, { a, b })
        print(optimizer:state_dict().state["1"].step)
    """
    assert jobrun(jobrun.job(body)).out == "2\n"


@pytest.mark.parametrize(
    "name", ["trainer", "shards", "shards/model.safetensors.index.json", "bin_shards", "amsgrad.pt", "two.ckpt"]
)
def test_weights_alone_load_for_a_finetune(jobrun, written, expected, name):
    start(jobrun, written / name, "finetune=true")
    assert result(jobrun) == (0, expected["weights"])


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
        ("orphans.pt", "belong to none of its parameters"),
        ("two.ckpt", "several optimizers"),
        ("shards", "no optimizer's state"),
    ],
)
def test_an_optimizer_that_would_go_on_differently_is_refused(jobrun, written, name, cause):
    err = start(jobrun, written / name, status=1).err
    assert cause in err and "set finetune=true" in err


def test_settings_that_differ_from_the_files_are_named(jobrun, written):
    assert "this job's weight_decay (0 there, 0.01 here)" in start(jobrun, written / "adam.pt").err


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


@pytest.mark.parametrize(
    "name, cause",
    [
        ("scaled.safetensors", "0.weight (quantised, with 0.weight_scale)"),
        ("comfy.safetensors", "0.weight (quantised, with 0.scale)"),
        ("int8.safetensors", "unusable 0.weight (quantised, with 0.SCB)"),
        ("complex.pt", "0.weight (a tensor of torch.ComplexFloatStorage)"),
        ("uint16.safetensors", "0.weight (a tensor of U16)"),
        ("sparse.pt", "0.weight (torch._utils._rebuild_sparse_tensor)"),
    ],
)
def test_a_weight_that_cannot_be_used_is_named_for_what_it_is(jobrun, written, name, cause):
    err = start(jobrun, written / name, "finetune=true", status=1).err
    assert cause in err and "missing" not in err


def test_a_tied_weight_loads_from_one_name_and_with_a_warning_from_two_that_differ(jobrun, written, expected):
    assert "warning" not in start(jobrun, written / "tied.safetensors", "finetune=true", "tied=true").err
    assert "taking 0.weight" in start(jobrun, written / "shards", "finetune=true", "tied=true").err
    assert result(jobrun)[1][:9] == expected["weights"][:9]


@pytest.mark.parametrize(
    "file, cause",
    [
        ("../outside.safetensors", "no file inside its folder"),
        ("{folder}/outside.safetensors", "no file inside its folder"),
        ("absent.safetensors", "absent.safetensors: No such file"),
        ("model-2.safetensors", "model-2.safetensors lacks '0.weight'"),
    ],
)
def test_an_index_must_name_files_of_its_folder_that_have_the_weight(jobrun, written, file, cause):
    shutil.copytree(written / "shards", jobrun.folder / "shards")
    shutil.copy(written / "shards/model-0.safetensors", jobrun.folder / "outside.safetensors")
    index = {"weight_map": {"0.weight": file.format(folder=jobrun.folder)}}
    jobrun.write("shards/model.safetensors.index.json", json.dumps(index))
    assert cause in start(jobrun, "shards", "finetune=true", status=1).err


@pytest.mark.parametrize(
    "name, change, cause",
    [
        (".metadata", lambda content: content.replace(b"__1_0.distcp", b"../_0.distcp"), "no file inside its folder"),
        (".metadata", lambda content: content[:-9], "cut short"),
        ("__1_0.distcp", lambda content: content[:-9], "__1_0.distcp is cut short"),
    ],
)
def test_a_damaged_distributed_checkpoint_is_named(jobrun, written, name, change, cause):
    file = shutil.copytree(written / "distributed", jobrun.folder / "copy") / name
    file.write_bytes(change(file.read_bytes()))
    assert cause in start(jobrun, "copy", status=1).err


@pytest.mark.parametrize(
    "names, cause",
    [
        (["__0_0.distcp"], "without .metadata"),
        (["zero_pp_rank_0_mp_rank_00_model_states.pt"], "zero_to_fp32.py"),
        (["mp_rank_00_model_states.pt", "mp_rank_01_model_states.pt"], "split its model"),
        (["adapter_model.safetensors"], "PEFT adapter"),
        (["model.safetensors", "model_1.safetensors"], "name one model's file"),
        (["last.ckpt", "notes"], "it holds last.ckpt and notes"),
    ],
)
def test_a_folder_that_cannot_be_loaded_is_named_for_what_it_is(jobrun, names, cause):
    for name in names:
        jobrun.write(f"folder/{name}", "")
    assert cause in start(jobrun, "folder", status=1).err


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


def test_a_guessed_prefix_is_named_when_other_weights_are_skipped(jobrun):
    body = """
        local one, model = tensor.ones { 1, 1 }, require("jobrun.nn").linear(1, 1, { bias = false })
        model:load_state_dict({ ["gen.fc"] = one, ["disc.weight"] = one }, { strict = false })
    """
    assert "taking the weights under 'disc.'" in jobrun(jobrun.job(body)).err


def test_a_damaged_trainer_state_stops_only_a_resumption(jobrun, written):
    shutil.copytree(written / "trainer/checkpoint-10", jobrun.folder / "copy")
    jobrun.write("copy/trainer_state.json", '{"global_st')
    start(jobrun, "copy", "finetune=true")
    assert "trainer_state.json" in start(jobrun, "copy", status=1).err
