"""`import jobrun`."""

import json
import subprocess

import pytest
from cluster import run_nodes
from harness import PATIENCE, PEERS, ROOT, needs_torch
from pythons import ANY, each_python, python_job

FACTS = "[getattr(jobrun, name) for name in 'rank world_size local_rank dir attempt resumed seed rank_seed'.split()]"


@each_python
def test_a_program_has_the_package_with_nothing_installed(jobrun, interpreter):
    jobrun.write("elsewhere/other.py", "")
    script = f"""
        import jobrun, other, os, zipfile
        assert zipfile.ZipFile(os.path.dirname(jobrun.__path__[0])).testzip() is None
        jobrun.log_metrics(1, {{"loss": 0.5}})
        print({FACTS}, jobrun.config()["launch"]["ranks_per_node"])
    """
    flags = ["--python", interpreter, "--dir", jobrun.dir, "--env", "PYTHONPATH=elsewhere"]
    jobrun("exec", "-n", 2, *flags, jobrun.write("train.py", script))
    seed = jobrun.stored_config()["seed"]
    assert jobrun.log(1) == f"{[1, 2, 1, str(jobrun.dir), 0, False, seed, (seed + 1) % 2**32]} 2\n"
    assert (jobrun.dir / "metrics.jsonl").read_text() == '{"step": 1, "loss": 0.5}\n'


def test_the_facts_are_those_of_ctx_also_after_a_restart(jobrun):
    run = """
        local ours = { ctx.rank, ctx.world_size, ctx.local_rank, ctx.dir, ctx.attempt, ctx.resumed, ctx.seed, ctx.rank_seed }
        print(ctx.attempt, m.are(ours))
        ctx.comm:barrier()
        if ctx.attempt == 0 then python.import("sys").exit(3) end
    """
    job = python_job(jobrun, f"def are(facts): return facts == {FACTS}", run)
    jobrun.run(2, "--max-restarts", 1, job, "seed=4294967295")
    assert "0\ttrue\n" in jobrun.log(0) + jobrun.log(1)
    assert jobrun.log(1).endswith("1\ttrue\n")


def test_a_description_with_very_many_texts_that_look_like_numbers_still_starts(jobrun):
    command = [str(ANY), "-c", "import jobrun; print(set(jobrun.config()['words']))"]
    assert (
        jobrun("-q", jobrun.write("c.json", json.dumps({"command": command, "words": ["nan"] * 20000}))).out
        == "{'nan'}\n"
    )


@each_python
def test_metrics_and_results_are_written_as_ctx_writes_them(jobrun, interpreter):
    module = """
        def main(values):
            jobrun.log_metrics(7, values)
            print(open(jobrun.save_result([values] * jobrun.rank, name="python")).read().count("\\n"))
    """
    run = r"""
        local values = { z = 1, loss = 0.1 + 0.2, big = 1e15, small = 1e-7, whole = 2.0, nan = 0 / 0, low = -math.huge,
          text = 'é"\\\n\1\127', list = { true, require("jobrun").null }, map = { b = 1, a = {} }, step = 7, huge = 1e300 }
        ctx:log_metrics(7, values)
        ctx:save_result(({ {}, { values }, { values, values } })[ctx.rank + 1], nil, "lua")
        m.main(values)
    """
    jobrun.run(3, "--python", interpreter, python_job(jobrun, module, run))
    first, second = (jobrun.dir / "metrics.jsonl").read_text().splitlines()
    assert first == second
    for ending in ".json", "_rank_0.json", "_rank_2.json":
        assert (jobrun.dir / f"python{ending}").read_text() == (jobrun.dir / f"lua{ending}").read_text()
    assert jobrun.log(2) == "5\n"


@needs_torch
def test_tensorboard_reads_the_events(jobrun):
    module = "def main():\n for step in 1, 300: jobrun.log_metrics(step, {'loss': 1 / 4, 'big': 1e300, 'word': 'x'})"
    jobrun.run(1, python_job(jobrun, module))
    reader = """if True:
        import sys
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
        events = EventAccumulator(sys.argv[1]).Reload()
        print({tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]})
    """
    found = subprocess.check_output([PEERS / "python", "-c", reader, jobrun.dir], text=True, timeout=PATIENCE)
    assert found == "{'big': [(1, inf), (300, inf)], 'loss': [(1, 0.25), (300, 0.25)]}\n"


def test_a_thread_logs_while_lua_is_not_listening(jobrun):
    module = """
        import threading
        def work():
            for step in range(3000): jobrun.log_metrics(step, {"loss": 1})
            open("logged", "w").close()
            print(jobrun.should_stop())
        thread = threading.Thread(target=work)
    """
    run = "m.thread.start(); while not io.open 'logged' do ctx:sleep(0.01) end; m.thread.join()"
    assert jobrun.run(1, python_job(jobrun, module, run)).out == "False\n"
    assert len((jobrun.dir / "metrics.jsonl").read_text().splitlines()) == 3000


def test_long_results_are_joined_across_nodes(jobrun):
    module = "def main(): jobrun.save_result(['é' * (2500000 * jobrun.rank), jobrun.should_stop()], 'out')"
    run_nodes(jobrun, [1, 1], python_job(jobrun, module))
    assert json.loads((jobrun.folder / "out/result.json").read_text()) == ["", False, "é" * 2500000, False]


@pytest.mark.parametrize(
    "call, message",
    [
        ("log_metrics('1', {})", "expected the step's number, found '1'"),
        ("log_metrics(1, 0.5)", "expected values by name"),
        ("log_metrics(1, {'step': 2})", "`step` is the first argument"),
        ("log_metrics(1, {'loss': {1}})", "loss: a value of the type set cannot be written as JSON"),
        ("log_metrics(1, {'loss': OnGpu()})", "loss: reading a tensor on cuda:0 would wait for that device"),
        ("save_result({})", "expected a list of results, found dict"),
        ("save_result([], name='a/b')", "expected a name without a slash"),
        ("save_result([], name='status')", "the run directory's own file"),
        ("save_result([], 'm.py')", "cannot write m.py/result_rank_0.json"),
    ],
)
def test_mistakes_are_named(jobrun, call, message):
    module = f"""
        class OnGpu: is_cpu, device, tolist = False, "cuda:0", None
        def main(): jobrun.{call}
    """
    assert message in jobrun.run(1, python_job(jobrun, module), status=1).err.splitlines()[0]
    assert not (jobrun.dir / "metrics.jsonl").exists()


def run_alone(jobrun, interpreter, script, **variables):
    env = {**jobrun.env, "PYTHONPATH": str(ROOT / "python"), "PYTHONDONTWRITEBYTECODE": "1", **variables}
    words = [interpreter, jobrun.write("train.py", script)]
    return subprocess.run(words, cwd=jobrun.folder, env=env, capture_output=True, text=True, timeout=PATIENCE)


@each_python
def test_a_script_that_runs_alone_is_a_single_rank(jobrun, interpreter):
    script = """
        import jobrun, os
        assert (jobrun.config(), jobrun.should_stop(), jobrun.rank_seed) == ({}, False, jobrun.seed)
        assert not os.path.exists("runs")
        jobrun.log_metrics(1, {"loss": 0.5})
        assert jobrun.save_result([1]) == jobrun.dir + "/result.json"
        print(jobrun.rank, jobrun.world_size, jobrun.local_rank, jobrun.attempt, jobrun.resumed)
    """
    result = run_alone(jobrun, interpreter, script)
    assert (result.stdout, result.stderr) == ("0 1 0 0 False\n", "")
    (folder,) = jobrun.folder.glob("runs/train/*")
    assert (folder / "metrics.jsonl").read_text() == '{"step": 1, "loss": 0.5}\n'
    assert json.loads((folder / "result.json").read_text()) == [1]
    jobrun("status")


def test_ranks_of_another_launcher_do_not_each_act_alone(jobrun):
    assert "start it with `jobrun exec`" in run_alone(jobrun, ANY, "import jobrun", WORLD_SIZE="2").stderr
