"""Ranks that are forks of one Python behave as ranks that start cold."""

import gzip
import json
import os
import signal

import pytest
from cluster import run_nodes
from harness import PEERS, needs_torch, wait_until
from pythons import ANY, each_python, python_job

COUNTED = "import os\nwith open('imports', 'a') as file:\n  file.write('x')\nPID = os.getpid()\n"
WAITS = "import heavy, time\nprint('ready')\ntime.sleep(1000)"


def imports(jobrun):
    return len((jobrun.folder / "imports").read_text())


def words_for(jobrun, script, *flags, module=COUNTED, python=ANY, ranks=2):
    jobrun.write("heavy.py", module)
    own = ["-q", "--python", python, "--nproc-per-node", ranks, "--dir", jobrun.dir, "--preload", "heavy"]
    return ["exec", *own, *flags, jobrun.write("train.py", script)]


SHOWS_ITSELF = """
    import atexit, multiprocessing, os, signal, sys
    def child():
        print("child", __name__, flush=True)
    if __name__ == "__main__":
        print(sorted(globals()), globals().get("__file__"), type(__loader__), __spec__ and __spec__.name)
        print(sys.argv, [name for name in sys.path if "/proc/" not in name], os.getcwd(), repr(sys.stdin.read()))
        print(sorted((name, value) for name, value in os.environ.items() if "RANK" in name or "NVML" in name))
        print(sorted(os.environ), sys.stdin, sys.stdout, sys.stdout.line_buffering, os.getpgrp() == os.getpid())
        print(signal.pthread_sigmask(0, []), [signal.getsignal(number) for number in (1, 2, 10, 13, 15, 17)])
        print(len(os.listdir("/proc/self/task")), flush=True)
        if sys.argv[0] != "-c":
            worker = multiprocessing.get_context("spawn").Process(target=child)
            worker.start(), worker.join()
        atexit.register(print, "at exit")
"""


@each_python
@pytest.mark.parametrize("form", ["[-u, code/train.py]", "[-m, code.train]", "[-c, '${text}']"])
def test_a_fork_is_what_a_cold_start_is(jobrun, interpreter, form):
    jobrun.write("code/__init__.py", "")
    text = (jobrun.folder / jobrun.write("code/train.py", SHOWS_ITSELF)).read_text()
    job = jobrun.write("job.yaml", f"command: [{interpreter}, {form[1:]}\ntext: {json.dumps(text)}")
    results = []
    for flags in [], ["--preload", "json,decimal"]:
        process = jobrun.start("-q", *flags, job, "--", "a b", b"\xff", stdin=-1)
        jobrun.finish(process, input="typed\r\n")
        results.append((process.out, process.err))
    assert results[0] == results[1] and results[0][0].endswith("at exit\n")


@each_python
@pytest.mark.parametrize(
    "ending",
    [
        "1 / 0",
        "raise SystemExit(7)",
        "raise SystemExit('words')",
        "raise KeyboardInterrupt",
        "import os; os.abort()",
        "a b",
    ],
)
def test_a_fork_ends_as_a_cold_start_does(jobrun, interpreter, ending):
    script, results = jobrun.write("train.py", ending), []
    for name, flags in ("cold", []), ("warm", ["--preload", "json"]):
        jobrun.dir = jobrun.folder / name
        code = jobrun("exec", "--python", interpreter, "--dir", name, *flags, script, status=None).returncode
        results.append((code, jobrun.log(0), jobrun.status()["cause"]["message"]))
    assert results[0] == results[1] and results[0][0] != 0


def test_a_fork_that_fails_completes_its_files(jobrun):
    script = """
        import atexit, ctypes, gzip
        plain, packed = open("plain", "w"), gzip.open("packed", "wt")
        plain.write("kept"), packed.write("kept"), ctypes.CDLL(None).printf(b"from C")
        atexit.register(plain.write, " at exit")
        raise ValueError
    """
    jobrun(*words_for(jobrun, script, ranks=1), status=1)
    assert (jobrun.folder / "plain").read_text() == "kept at exit" and "from C" in jobrun.log(0)
    assert gzip.decompress((jobrun.folder / "packed").read_bytes()) == b"kept"


def test_ranks_restarts_and_a_sweeps_runs_share_one_import(jobrun):
    script = "import heavy, jobrun, os\nassert heavy.PID != os.getpid()\nassert jobrun.attempt == 1"
    jobrun(*words_for(jobrun, script, "--max-restarts", 1, "--sweep", "n=[1,2,3]", "--parallel", 2))
    assert imports(jobrun) == 1
    assert [run["attempts"] for run in json.loads(jobrun("status", "--json", jobrun.dir).out)] == [2, 2, 2]


def test_each_node_imports_once(jobrun):
    jobrun.write("heavy.py", COUNTED)
    run_nodes(jobrun, (2, 2), jobrun.write("job.yaml", f"command: [{ANY}, -c, import heavy]"), "--preload", "heavy")
    assert imports(jobrun) == 2


def test_edited_code_is_read_anew_even_if_it_was_preloaded(jobrun):
    jobrun.write("own.py", "WORD = 'old'")
    script = """
        import heavy, jobrun, own
        print(heavy.WORD, own.WORD)
        if jobrun.attempt < 2:
            open(("own.py", "heavy.py")[jobrun.attempt], "w").write("WORD = 'newer'")
            raise SystemExit(1)
    """
    result = jobrun(*words_for(jobrun, script, "--max-restarts", 2, module="WORD = 'old'", ranks=1))
    assert result.out.replace("[rank 0] ", "") == "old old\nold newer\nnewer newer\n"


def test_an_edit_during_the_imports_counts(jobrun):
    module = """WORD = 'old'\nopen(__file__, 'w').write("WORD = 'newer'")"""
    assert jobrun(*words_for(jobrun, "import heavy; print(heavy.WORD)", module=module, ranks=1)).out == "newer\n"


@needs_torch
@pytest.mark.parametrize("module", ["import numpy; numpy.random.seed(0)", "import torch; torch.manual_seed(0)"])
def test_imports_that_seed_a_library_make_the_ranks_start_cold(jobrun, module):
    assert "the imports have seeded" in jobrun(*words_for(jobrun, "", module=module, python=PEERS / "python")).err


@needs_torch
def test_openmp_leaves_no_file_behind(jobrun):
    module = """
        import os, torch
        def note():
            print(os.getpid(), file=open("pids", "a"))
        os.register_at_fork(after_in_child=note), note()
    """
    jobrun(*words_for(jobrun, "raise ValueError", module=module, python=PEERS / "python", ranks=1), status=1)
    pids = (jobrun.folder / "pids").read_text().split()
    assert len(pids) > 2 and not [
        pid for pid in pids if os.path.exists(f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}")
    ]


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("import threading, time\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()", "1 thread(s)"),
        ("import os\nRANK = os.environ.get('RANK')", "heavy read RANK as it was imported"),
        ("import sys, types\nsys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)", "CUDA"),
        ("import os\nRANK = dict(os.environ)['RANK']", "heavy read "),
        ("import argparse\nargparse.ArgumentParser().parse_known_args()", "heavy read sys.argv"),
        ("import random\nrandom.seed(0)", "seeded random"),
        ("import jobrun", "cannot import heavy: ImportError"),
    ],
)
def test_an_unsafe_fork_is_explained_once_and_the_ranks_start_cold(jobrun, module, reason):
    script = "import heavy, jobrun\nassert getattr(heavy, 'RANK', jobrun.rank) in (jobrun.rank, str(jobrun.rank))"
    err = jobrun(*words_for(jobrun, script, module=module, ranks=3)).err
    assert err.count("start cold") == 1 and reason in err, err


def test_a_command_that_is_no_python_starts_cold_with_a_warning(jobrun):
    result = jobrun("exec", "--preload", "json", "--no-python", "echo", "ran")
    assert "ran" in result.out and "launch.preload has no effect" in result.err


@pytest.mark.parametrize("victims", ["front", "both"])
def test_nothing_is_left_when_jobrun_is_killed(jobrun, victims):
    process = jobrun.start(*words_for(jobrun, WAITS))
    jobrun.wait_for_logs(2)
    if victims == "both":
        os.kill(process.pid, signal.SIGSTOP)
        os.kill(jobrun.status()["pid"], signal.SIGKILL)
    process.kill()
    wait_until(lambda: not jobrun.processes(), "all processes to end")


def test_a_killed_preloader_harms_no_rank_and_is_replaced(jobrun):
    script = """
        import heavy, jobrun, os, time
        if jobrun.attempt == 0:
            os.kill(heavy.PID, 9)
            while os.path.exists(f"/proc/{heavy.PID}"):
                time.sleep(0.01)
            raise SystemExit(3)
    """
    err = jobrun(*words_for(jobrun, script, "--max-restarts", 1, ranks=1)).err
    assert "launch.preload was killed" in err and "exited with status 3" in err and imports(jobrun) == 2


@pytest.mark.parametrize("kind", ["program", "hook"])
def test_a_stop_does_not_wait_for_the_imports(jobrun, kind):
    words = words_for(jobrun, "", "--grace", 1000, module=COUNTED + "import time; time.sleep(1000)")
    if kind == "hook":
        words = ["--preload", "heavy", "--grace", 1000, python_job(jobrun, "")]
    process = jobrun.start(*words)
    wait_until((jobrun.folder / "imports").exists, "the import to begin")
    process.terminate()
    jobrun.finish(process, 143)


def test_a_fork_gets_signals_and_is_the_process_in_the_report(jobrun):
    script = """
        import os, signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved")))
        print("ready", os.getpid())
        time.sleep(1000)
    """
    process = jobrun.start(*words_for(jobrun, script))
    jobrun.wait_for_logs(2, "\n")
    pid = int(jobrun.log(1).split()[1])
    os.kill(pid, signal.SIGKILL)
    jobrun.finish(process, 137)
    assert (jobrun.status()["cause"]["pid"], jobrun.log(0).split()[-1]) == (pid, "saved")


def test_a_fork_gets_a_signal_that_comes_as_it_takes_over(jobrun, late_exit):
    script = """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.2), sys.exit(print("saved"))))
        print("ready")
        time.sleep(1000)
    """
    process = jobrun.start(*words_for(jobrun, script, ranks=1), wrapper=jobrun.preloading(late_exit))
    jobrun.wait_for_logs(1)
    wait_until((jobrun.folder / "held").exists)
    process.terminate()
    jobrun.finish(process, 143)
    assert jobrun.log(0) == "ready\nsaved\n"


@pytest.mark.parametrize(
    ("ending", "status", "sign"),
    [("print('done')", 0, ""), ("os._exit(5)", 5, "exited with status 5"), ("os.abort()", 134, "m.py:5: in main")],
)
def test_a_lua_ranks_python_is_a_fork_too(jobrun, ending, status, sign):
    jobrun.write("heavy.py", COUNTED)
    job = python_job(jobrun, f"import heavy\ndef main():\n assert heavy.PID != os.getpid()\n {ending}")
    result = jobrun.run(2, "--preload", "heavy", "--max-restarts", 1, job, status=status)
    assert sign in result.err and "jobrun_fork" not in result.err and imports(jobrun) == 1


@needs_torch
def test_seeded_ranks_give_a_cold_runs_losses_and_unseeded_ones_differ(torch):
    script = """
        import random, numpy.random, torch, torch.distributed as dist
        print(random.random(), numpy.random.rand(), torch.rand(1, dtype=torch.float64).item())
        dist.init_process_group("gloo")
        torch.manual_seed(dist.get_rank())
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            loss = model(torch.randn(4, 8)).square().mean()
            optimizer.zero_grad(), loss.backward(), optimizer.step()
            print("loss", loss.item())
        dist.barrier(), dist.destroy_process_group()
    """
    losses = []
    for name, flags in ("cold", []), ("warm", ["--preload", "torch,numpy.random"]):
        torch.dir = torch.folder / name
        words = ["--python", PEERS / "python", "--nproc-per-node", 2, "--dir", name, *flags]
        assert "start cold" not in torch("exec", *words, torch.write("train.py", script)).err
        logs = [torch.log(rank).splitlines() for rank in range(2)]
        losses.append([line for log in logs for line in log if line.startswith("loss")])
        assert len({*logs[0][0].split(), *logs[1][0].split()}) == 6
    assert losses[0] == losses[1] and len(losses[0]) == 6
