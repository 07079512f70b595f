"""Calls from Lua into Python."""

import os
import pty
from pathlib import Path

from harness import wait_until
from pythons import each_python, python_job


@each_python
def test_values(jobrun, interpreter):
    jobrun.env["PYTHON_EXEC"] = str(interpreter)
    jobrun.unit_tests(Path(__file__).with_name("values.lua"))


def test_the_description_keeps_its_types(jobrun):
    keys = """
        own = { none = require("jobrun").null, empty = require("jobrun").list(), big = math.huge, word = "inf",
                size = "3x4", sizes = { 1, "2x3" }, two = { 1, 2 } },
        options = { ["own.size"] = { type = "pair" }, ["own.sizes"] = { type = "list", of = "pair" } }
    """
    module = "def main(opt, args): print(sorted(opt['own'].items()), args, opt == jobrun.config())"
    expected = (
        "[('big', inf), ('empty', []), ('none', None), ('size', (3, 4)), ('sizes', [(1, 1), (2, 3)]),"
        " ('two', [1, 2]), ('word', 'inf')]"
    )
    assert jobrun("-q", python_job(jobrun, module, "m.main(ctx.opt, ctx.args)", keys)).out == f"{expected} [] True\n"
    program = "import jobrun; print(sorted(jobrun.config()['own'].items()))"
    job = jobrun.write("c.lua", f'return {{ {keys}, command = {{ os.getenv "PYTHON_EXEC", "-c", "{program}" }} }}')
    assert jobrun("-q", job).out == f"{expected}\n"


def test_dropped_handles_are_freed(jobrun):
    module = """
        class Batch:
            alive = 0
            def __init__(self): Batch.alive += 1
            def __del__(self): Batch.alive -= 1
    """
    run = """
        local Batch = m.Batch
        local function round()
          for _ = 1, 5000 do Batch() end
          collectgarbage()
          local alive, blocks = Batch.alive, python.import("sys").getallocatedblocks()
          -- Lua frees what has a finalizer one collection later.
          collectgarbage()
          return alive, blocks, collectgarbage "count"
        end
        local kept <const> = Batch()
        local _, blocks, kib = round()
        -- As on a busy machine, where one slow collection puts the next off for a whole round.
        collectgarbage "stop"
        local alive, more_blocks, more_kib = round()
        print(alive, more_blocks - blocks < 500, more_kib - kib < 100)
        do local _ <close> = Batch() end
        print(Batch.alive, kept.alive)
    """
    assert jobrun.run(1, python_job(jobrun, module, run)).out == "1\ttrue\ttrue\n1\t1\n"


def test_a_slow_loop_frees_each_batch_without_waiting_for_luas_collector(jobrun):
    module = """
        import weakref
        alive = weakref.WeakSet()
        class Batch:
            def __init__(self): alive.add(self)
        def wait(): time.sleep(0.05); return len(alive)
    """
    # With this much to spare, Lua's own pace would take thousands of calls.
    run = """
        local ballast, Batch, wait = ("x"):rep(1 << 26), m.Batch, m.wait
        collectgarbage()
        for step = 1, 400 do
          Batch()
          if wait() < step then return print("freed", #ballast) end
        end
    """
    assert jobrun.run(1, python_job(jobrun, module, run)).out.startswith("freed")


def test_output_stays_in_order_and_follows_the_rules(jobrun):
    module = "def main(): print('python', jobrun.rank); print('warning', file=sys.stderr)"
    result = jobrun.run(2, python_job(jobrun, module, "io.write 'lua '; m.main(); print 'end'"))
    assert result.out == "lua python 0\nend\n"
    assert sorted(result.err.splitlines()) == ["[rank 0] warning", "[rank 1] warning"]
    assert "lua python 1\n" in jobrun.log(1)


def test_python_gets_torchruns_defaults_and_the_jobs_own_path(jobrun):
    jobrun.write("elsewhere/other.py", "")
    jobrun.write("socket.py", "raise SystemExit('a file of the job hid a standard module')")
    module = "import other\ndef main(): print(os.environ.get('OMP_NUM_THREADS'), sys.argv[1:])"
    run = "m.main(); print(os.getenv 'OMP_NUM_THREADS')"
    job = python_job(jobrun, module, run)
    words = ["-q", "-n", 2, "--env", "PYTHONPATH=elsewhere", job]
    assert jobrun(*words, "--", "-v").out == "1 ['-v']\nnil\n"
    python_job(jobrun, module, run, 'launch = { env = { OMP_NUM_THREADS = require("jobrun").null } }')
    assert jobrun(*words).out == "None []\nnil\n"


@each_python
def test_children_by_fork_and_by_spawn_work_and_can_be_ended(jobrun, interpreter):
    module = """
        import multiprocessing
        def work(_):
            try: jobrun.should_stop()
            except jobrun.Error as error: return jobrun.rank, jobrun.config()["name"], str(error)[:19]
        def idle(running): running.set(); time.sleep(1000)
        def main():
            for method in "fork", "spawn":
                context = multiprocessing.get_context(method)
                with context.Pool(1) as pool:
                    print(pool.map(work, [0]))
                running = context.Event()
                child = context.Process(target=idle, args=(running,))
                child.start()
                # Python 3.9 loses a signal that has a handler and comes between a spawn's fork and its exec.
                if method == "spawn": running.wait()
                child.terminate(); child.join()
                print(child.exitcode, jobrun.should_stop())
    """
    result = jobrun.run(1, "--python", interpreter, python_job(jobrun, module))
    assert result.out == "[(0, 'job', \"only the rank's own\")]\n-15 False\n" * 2


def test_pdb_works_on_the_chosen_rank(jobrun):
    module = """
        def main():
            answer = 6 * 7
            if jobrun.rank == 1: breakpoint()
            return answer
    """
    master, slave = pty.openpty()
    process = jobrun.start(
        "-n",
        2,
        "--stdin",
        1,
        python_job(jobrun, module, keys='launch = { python = os.getenv "PYTHON_EXEC" }'),
        stdin=slave,
        stdout=slave,
        stderr=slave,
    )
    os.set_blocking(master, False)
    shown = bytearray()

    def has_shown(text):
        try:
            shown.extend(os.read(master, 65536))
        except BlockingIOError:
            return text in shown

    wait_until(lambda: has_shown(b"(Pdb) "), "the prompt")
    os.write(master, b"p -answer\n")
    wait_until(lambda: has_shown(b"-42\r"), "the answer")
    os.write(master, b"c\n")
    jobrun.finish(process)
    os.close(master)
    os.close(slave)
