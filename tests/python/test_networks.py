"""`network = "x"` runs networks/x.py."""

import json
import sys

import pytest
from cluster import free_port
from harness import ROOT, needs_torch
from pythons import ANY

TRAINER = """
    import random, numpy, torch, jobrun
    from torch.utils.data import DataLoader

    class Network:
        def __init__(self, opt, rank):
            self.facts = [rank, *(opt[key] for key in ("world_size", "global_rank", "local_rank", "distributed", "device"))]
            self.drawn = [random.random(), numpy.random.rand(), torch.rand(1)[0]]
            self.model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
            self.method = opt["methods"][rank]

        def train(self):
            loader = DataLoader(torch.ones(4, 1) * jobrun.rank, 2, num_workers=1, multiprocessing_context=self.method)
            for step, batch in enumerate(loader):
                self.model(batch).mean().backward()
                jobrun.log_metrics(step, {"gradient": self.model.module.weight.grad[0, 0], "n": numpy.float32(2)})
            seed = jobrun.rank_seed
            generator = torch.Generator().manual_seed(seed)
            expected = [random.Random(seed).random(), numpy.random.RandomState(seed).rand(), torch.rand(1, generator=generator)[0]]
            jobrun.save_result([[*self.facts, torch.distributed.get_backend(), self.drawn == expected]])
"""
EMPTY = "class Network: pass"


@needs_torch
def test_a_network_trains_with_ddp_and_data_loaders(torch):
    torch.write("networks/x.py", TRAINER)
    job = torch.write(
        "job.lua",
        """return { network = "x", methods = { "fork", "spawn" }, hooks = {
          setup = function() print "setup" end, teardown = function(ctx) print(ctx.comm:allreduce(1)) end } }""",
    )
    lines = torch.run(2, job).out.splitlines()
    assert (lines[0], lines[-1]) == ("setup", "2")
    results = json.loads((torch.dir / "result.json").read_text())
    assert results == [[rank, 2, rank, rank, True, "cpu", "gloo", True] for rank in (0, 1)]
    assert (torch.dir / "metrics.jsonl").read_text().splitlines()[-1] == '{"step": 1, "gradient": 1.0, "n": 2.0}'


def test_a_package_is_found_beside_the_config_and_lua_comes_first(jobrun):
    jobrun.write("project/networks/x/__init__.py", "from .inner import NAME")
    jobrun.write("project/networks/x/inner.py", "NAME = 'package'")
    run = 'function(ctx) print(ctx:python().import("networks.x").NAME) end'
    job = jobrun.write("project/job.lua", f'return {{ network = "x", hooks = {{ run = {run} }} }}')
    assert jobrun.run(1, "--python", ANY, job).out == "package\n"
    jobrun.write("networks/x.lua", "return { new = function() return { train = function() print 'lua' end } end }")
    assert jobrun("-q", jobrun.write("project/plain.yaml", "network: x")).out == "lua\n"


@pytest.mark.parametrize(
    "source, words, message",
    [
        (EMPTY, ["--python", "python0"], "cannot run 'python0': it is not on the PATH; set launch.python"),
        (EMPTY, ["--python", "./nothing"], "cannot run './nothing': there is no such file"),
        (EMPTY, ["network=fgtt"], "did you mean 'fgt'?"),
        ("class Net: pass", [], "networks/fgt.py has no `Network`; define a class Network(opt, rank)"),
    ],
)
def test_what_is_missing_is_named_before_any_rank_starts(jobrun, source, words, message):
    jobrun.write("networks/fgt.py", source)
    result = jobrun.run(2, jobrun.write("job.yaml", "network: fgt"), *words, status=2)
    assert message in result.err and len(result.err.splitlines()) == 1
    assert not jobrun.dir.exists()


@pytest.mark.parametrize(
    "script, message",
    [
        (f'exec {sys.executable} -S "$@"', "has no PyTorch; install it, or set launch.python"),
        ("exit 3", "ended with status 3 before it was ready; set launch.python"),
    ],
    ids=["torch", "python"],
)
def test_an_unfit_interpreter_gets_one_message(jobrun, script, message):
    jobrun.write("networks/x.py", EMPTY)
    (jobrun.folder / jobrun.write("wrapper", f"#!/bin/sh\n{script}\n")).chmod(0o755)
    result = jobrun.run(2, "--python", "./wrapper", jobrun.write("job.yaml", "network: x"), status=1)
    assert result.err.count(message) == 1 and "raceback" not in result.err


def test_the_setting_comes_before_the_variable_also_for_exec(jobrun):
    jobrun.env["PYTHON_EXEC"] = "python0"
    script = jobrun.write("show.py", "import sys; print(sys.executable)")
    assert jobrun("exec", "-q", "--python", ANY, script).out == f"{ANY}\n"
    job = jobrun.job('print(ctx:python().import("sys").executable)')
    assert jobrun("-q", job, "--python", ANY).out == f"{ANY}\n"
    assert "job.lua:2: cannot run 'python0': No such file" in jobrun(job, status=1).err


def test_after_the_config_the_flag_still_sets_a_key_of_the_job(jobrun):
    shown = jobrun.show(jobrun.write("c.yaml", "python: false"), "--python")
    assert shown["python"] is True and "python" not in shown["launch"]
    shown = jobrun.show("--python", "a", jobrun.write("c.yaml", "python: b"), "--python", "c")
    assert (shown["launch"]["python"], shown["python"]) == ("a", "c")


def test_the_gpu_is_left_to_python(gpu):
    gpu.write(
        "torch.py",
        """
        import types
        def record(*words, **_): print(*words)
        manual_seed = lambda seed: None
        cuda = types.SimpleNamespace(is_available=lambda: True, set_device=record)
        distributed = types.SimpleNamespace(is_initialized=lambda: False, init_process_group=record)
        """,
    )
    run = """
        ctx:python().init_torch()
        print(ctx.device, ctx.backend, ctx.comm:allreduce(1), io.open("/proc/self/maps"):read("a"):find("libcuda"))
    """
    gpu.run(2, "--python", ANY, gpu.job(run))
    for rank in 0, 1:
        assert gpu.log(rank) == f"cuda:{rank}\nnccl\ncuda:{rank}\tbuiltin\t2\tnil\n"


def test_the_manual_shows_the_default_run():
    source = (ROOT / "lua/jobrun/internal/rank/python/default_run.lua").read_text()
    function = source[source.index("local function run") : source.index("\nreturn run")]
    assert f"```lua\n{function}```" in (ROOT / "docs/python.md").read_text()


@needs_torch
def test_attached_ranks_join_torchs_group(torch):
    torch.write(
        "networks/x.py",
        """
        import jobrun, torch
        class Network:
            def __init__(self, opt, rank): self.total = torch.tensor(rank + 1)
            def train(self):
                torch.distributed.all_reduce(self.total)
                jobrun.save_result([self.total], ".")
        """,
    )
    job, port = torch.write("job.yaml", "network: x"), str(free_port())
    common = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "JOBRUN_TOKEN": "hush-hush"}
    for process in [torch.start(job, env={**common, "RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]:
        torch.finish(process)
    assert json.loads((torch.folder / "result.json").read_text()) == [3, 3]
