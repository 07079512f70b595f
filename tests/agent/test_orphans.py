"""What the end of an attempt does with the processes that its ranks leave."""

import sys
from pathlib import Path

import pytest
from harness import needs_torch
from hook_jobs import lua_job

# The forked child keeps the tracker's pipe open, as a DataLoader's worker does.
SEGMENT = """
    import os, signal, time
    from multiprocessing.shared_memory import SharedMemory
    segment = SharedMemory(create=True, size=4096)
    if os.fork() == 0: time.sleep(1000)
    print(segment.name, "ready", flush=True)
"""


def assert_removed(name):
    path = Path("/dev/shm", name.lstrip("/"))
    is_left = path.exists()
    path.unlink(missing_ok=True)
    assert not is_left


def test_an_attempt_leaves_the_processes_of_other_attempts_alone(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("orphans.lua"))


@pytest.mark.parametrize("end, status", [("", 0), ("os.kill(os.getpid(), signal.SIGKILL)", 137)])
def test_pythons_tracker_removes_what_a_program_leaves(jobrun, end, status):
    jobrun("exec", "--dir", jobrun.dir, jobrun.write("train.py", f"{SEGMENT}    {end}"), status=status)
    assert_removed(jobrun.log(0).split()[0])


def test_it_also_does_so_below_a_lua_rank(jobrun):
    jobrun.run(1, lua_job(jobrun, f'os.execute "{sys.executable} {jobrun.write("train.py", SEGMENT)}"'))
    assert_removed(jobrun.log(0).split()[0])


def test_a_helper_that_never_ends_is_killed(jobrun):
    script = """
        import os, time
        os.mkdir("started")
        time.sleep(1000)
    """
    jobrun.write("stuck/resource_tracker.py", script)
    helper = f"{sys.executable} -c 'from stuck.resource_tracker import main'"
    jobrun("exec", "sh", "-c", f"{helper} & until [ -e started ]; do sleep 0.05; done")
    assert not jobrun.processes()


@needs_torch
def test_pytorchs_manager_removes_what_a_killed_rank_leaves(torch):
    script = """
        import os, signal, torch
        torch.multiprocessing.set_sharing_strategy("file_system")
        storage = torch.ones(8).untyped_storage()
        print(storage._share_filename_cpu_()[1].decode(), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    torch("exec", "--dir", torch.dir, torch.write("train.py", script), status=137)
    assert_removed(torch.log(0).split()[0])
