"""Writes one training's state in the layouts of other trainers, with PyTorch and safetensors, in the working directory."""

import json
import multiprocessing
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file, save_model
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]


def network():
    """Its layers have one shape, so that only their values show a mix-up."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3))


def trained(make=torch.optim.AdamW, groups=lambda model: model.parameters(), **settings):
    model = network()
    optimizer = make(groups(model), **settings)
    for _ in range(7):
        for parameter in model.parameters():
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()
    return model, optimizer


def by_kind(*dims):
    return lambda model: [{"params": [p for p in model.parameters() if p.dim() == dim]} for dim in dims]


def state_of(**options):
    return trained(**options)[1].state_dict()


def prefixed(prefix, weights):
    return {prefix + name: value for name, value in weights.items()}


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps(content))
    elif path.suffix == ".safetensors":
        save_file(content, path)
    else:
        torch.save(content, path)


def write_files(weights, state):
    write("lightning.ckpt", {"global_step": 9, "state_dict": prefixed("model.", weights), "optimizer_states": [state]})
    write("attribute.ckpt", {"global_step": 9, "state_dict": prefixed("net.", weights), "optimizer_states": [state]})
    write("two.ckpt", {"state_dict": weights, "optimizer_states": [state, state]})
    write("timm.pth.tar", {"epoch": 1, "state_dict": weights, "optimizer": state_of(groups=by_kind(1, 2))})
    write("fairseq.pt", {"model": weights, "last_optimizer_state": state, "optimizer_history": [{"num_updates": 9}]})
    head_first = state_of(groups=lambda model: [*model[2].parameters(), *model[0].parameters()])
    write("head_first.pt", {"model": weights, "optimizer": head_first})
    by_layer = state_of(groups=lambda model: [{"params": model[index].parameters()} for index in (2, 0)])
    write("by_layer.pt", {"model": weights, "optimizer": by_layer})
    orphans = {**state, "state": {100 + key: value for key, value in state["state"].items()}}
    write("orphans.pt", {"model": weights, "optimizer": orphans})
    write("batches.pt", {"model": weights, "optimizer": state, "global_step": 28})
    write("negative.pt", {"model": weights, "optimizer": state, "step": -5})
    write("out/step-3/model.safetensors", weights)
    write("out/step-3/optimizer.pt", state)
    write("dit.pt", {"model": weights, "opt": state})
    write("listed.pt", {"model": weights, "optimizer": [state]})
    write("nested.pt", {"model": weights, "optimizer": {"optimizer": state, "loss_scaler": 1}})
    groups = [{**state["param_groups"][0], "betas": (torch.tensor(0.9), torch.tensor(0.999))}]
    write("tensor_betas.pt", {"model": weights, "optimizer": {**state, "param_groups": groups}})
    flattened = get_state_dict(*trained(), options=StateDictOptions(flatten_optimizer_state_dict=True))[1]
    dcp.save({**weights, "optimizer": flattened, "train_state": {"step": 9}}, checkpoint_id="titan/step-9")
    backwards = state_of(groups=lambda model: list(model.named_parameters())[::-1])
    write("named.pt", {"model": weights, "optimizer": backwards})
    model = network()
    model.load_state_dict(weights)
    model[0], model[2] = checkpoint_wrapper(model[0]), torch.compile(model[2], backend="eager")
    write("wrapped.pt", {"model": dict(nn.DataParallel(model).named_parameters()), "optimizer": state})
    others = {
        "amsgrad": state_of(amsgrad=True),
        "maximize": state_of(maximize=True),
        "adam_decay": state_of(make=torch.optim.Adam, weight_decay=0.01),
        "adam": state_of(make=torch.optim.Adam),
        **{name: state_of(make=getattr(torch.optim, name)) for name in ["SGD", "RAdam", "NAdam", "Adamax"]},
    }
    for name, other in others.items():
        write(f"{name}.pt", {"model": weights, "optimizer": other})


def write_folders(weights, state):
    write("trainer/model.safetensors", weights)
    write("trainer/checkpoint-8/model.safetensors", {})
    write("trainer/checkpoint-10/model.safetensors", weights)
    write("trainer/checkpoint-10/optimizer.pt", state_of(groups=by_kind(2, 1)))
    write("trainer/checkpoint-10/trainer_state.json", {"global_step": 10, "log_history": [{"loss": float("nan")}]})
    write("accelerate/checkpoints/checkpoint_0/pytorch_model.bin", weights)
    write("accelerate/checkpoints/checkpoint_0/optimizer.bin", state)
    write("deepspeed/tag/mp_rank_00_model_states.pt", {"module": weights, "optimizer": state, "global_steps": 9})
    Path("deepspeed/latest").write_text("tag")
    for folder, stem, ending in ("shards", "model", "safetensors"), ("bin_shards", "pytorch_model", "bin"):
        files = {name: f"{stem}-{name[0]}.{ending}" for name in weights}
        for file in set(files.values()):
            write(f"{folder}/{file}", {name: weights[name] for name in weights if files[name] == file})
        write(f"{folder}/{stem}.{ending}.index.json", {"metadata": {}, "weight_map": files})


def write_dtypes(weights):
    every = {name: torch.arange(256, dtype=torch.uint8).view(getattr(torch, name)).view(16, 16) for name in FLOAT8}
    write("float8.pt", {name: value.T for name, value in every.items()})
    write("float8.safetensors", {name: every[name].T.contiguous() for name in FLOAT8[:2]})
    narrow = {name: value.to(torch.float8_e4m3fn) for name, value in weights.items()}
    write("narrow.safetensors", narrow)
    write("scaled.safetensors", {**narrow, "0.weight_scale": torch.ones(1)})
    write("comfy.safetensors", {**narrow, "0.scale": torch.ones(1)})
    write("int8.safetensors", {**weights, "0.weight": torch.ones(3, 3, dtype=torch.int8), "0.SCB": torch.ones(3)})
    write("complex.pt", {name: value.to(torch.complex64) for name, value in weights.items()})
    write("uint16.safetensors", {**weights, "0.weight": torch.ones(3, 3, dtype=torch.uint16)})
    write("sparse.pt", {**weights, "0.weight": weights["0.weight"].to_sparse()})
    tied = network()
    tied[2].weight = tied[0].weight
    save_model(tied, "tied.safetensors")
    return {name: value.T.float().flatten().tolist() for name, value in every.items()}, flat(narrow.values())


def write_distributed(rank):
    torch.distributed.init_process_group("gloo", init_method=Path("store").resolve().as_uri(), rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    weights, state = get_state_dict(*trained())
    # Unevenly, and the matrices by columns.
    for holder in weights, *state["state"].values():
        for name, value in holder.items():
            holder[name] = distribute_tensor(value, mesh, [Shard(value.dim() - 1)]) if value.dim() else value
    dcp.save({"app": {"model": weights, "optim": state}}, checkpoint_id="distributed")
    dcp.save({"model": weights}, checkpoint_id="fsdp/pytorch_model_fsdp_0")
    dcp.save({"optimizer": state}, checkpoint_id="fsdp/optimizer_0")
    dcp.save({"model": weights, "optimizer": state_of(), "step": 9}, checkpoint_id="steps/step-9")
    torch.distributed.destroy_process_group()


def flat(tensors):
    return torch.cat([value.detach().float().flatten() for value in tensors]).tolist()


def main():
    torch.set_num_threads(1)
    model, optimizer = trained()
    ranks = [multiprocessing.get_context("fork").Process(target=write_distributed, args=(rank,)) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
        assert rank.exitcode == 0
    write_files(model.state_dict(), optimizer.state_dict())
    write_folders(model.state_dict(), optimizer.state_dict())
    float8, narrow = write_dtypes(model.state_dict())
    expected = {"float8": float8, "narrow": narrow, "weights": flat(model.parameters())}
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    optimizer.step()
    write("expected.json", {**expected, "stepped": flat(model.parameters())})


main()
