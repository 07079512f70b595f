"""Every test drives the real binary, in a folder of its own, and fails if a process outlives it."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from cluster import Network, Slurm
from gpu_double import GpuDouble
from harness import BINARY, PEERS, ROOT, Jobrun, wait_until
from ssh_hosts import SshHosts

pytest.register_assert_rewrite("run_records")

# Parts of the ids of the tests that take longest.
LONG = (
    "checkpoint/test_fault_injection.py",
    "comm/test_shm_protocol.py",
    "project/test_examples.py",
    "rendezvous/test_pytorch.py",
    "supervisor/test_chaos.py",
)


def pytest_addoption(parser):
    parser.addoption("--chaos", type=int, default=24, help="how many runs the chaos test makes")
    parser.addoption("--all-faults", action="store_true", help="inject every kind of fault, in every layout")


def pytest_sessionstart(session):
    if not BINARY.is_file():
        raise pytest.UsageError(f"{BINARY} is missing; run scripts/build")
    # `nohup` and `&` leave these ignored, which jobrun would inherit. It can't inherit a handler.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """Starts long work first, so that the workers end together. A group is long, since one worker runs all of it."""

    def is_long(item):
        is_marked = item.get_closest_marker("xdist_group") or item.get_closest_marker("slow")
        return is_marked or any(part in item.nodeid for part in LONG)

    items.sort(key=lambda item: not is_long(item))


@pytest.fixture
def jobrun(tmp_path):
    harness = Jobrun(tmp_path)
    yield harness
    left = harness.processes()
    for pid in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for process in harness.started:
        process.wait()
    assert not left, f"processes were left behind: {left}"


@pytest.fixture(scope="session")
def double(tmp_path_factory):
    return GpuDouble(tmp_path_factory.mktemp("double"))


def build_fault(tmp_path_factory, name, *flags):
    output = tmp_path_factory.mktemp("faults") / name
    source = ROOT / f"tests/faults/{name}.c"
    subprocess.run(["cc", "-O1", "-Wall", "-Werror", "-D_GNU_SOURCE", *flags, source, "-o", output], check=True)
    return output


@pytest.fixture(scope="session")
def injector(tmp_path_factory):
    return build_fault(tmp_path_factory, "inject")


@pytest.fixture(scope="session")
def network_disk(tmp_path_factory):
    """A wrapper that shows a folder as a host sees a network disk."""
    library = build_fault(tmp_path_factory, "network_disk", "-shared", "-fPIC")
    # ASan wants to be the first library, and need not be.
    options = "ASAN_OPTIONS=verify_asan_link_order=0:exitcode=97"
    return lambda folder: ["env", f"LD_PRELOAD={library}", f"NETWORK_DISK={folder}", options]


@pytest.fixture(scope="session")
def late_exit(tmp_path_factory):
    return build_fault(tmp_path_factory, "late_exit", "-shared", "-fPIC")


@pytest.fixture
def gpu(jobrun, double):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as messages:
        jobrun.env.update(LD_LIBRARY_PATH=str(double.driver), VIRTUAL_ENV=str(double.venv), DOUBLE_DIR=messages)
        del jobrun.env["CUDA_VISIBLE_DEVICES"]
        yield jobrun


@pytest.fixture
def torch(jobrun):
    jobrun.env["PYTHON_EXEC"] = str(PEERS / "python")
    return jobrun


@pytest.fixture
def network():
    made = Network()
    yield made
    made.close()


@pytest.fixture(scope="session")
def slurm():
    # A short path, since it holds sockets.
    with tempfile.TemporaryDirectory() as folder:
        started = Slurm(Path(folder))
        yield started
        started.close()


@pytest.fixture
def hosts(jobrun):
    """Three hosts. From here on, `jobrun` runs on their login machine, and reaches them with --hosts."""
    with tempfile.TemporaryDirectory() as folder:
        made = SshHosts(folder, 3, " ".join(f"{name}={jobrun.env[name]}" for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")))
        jobrun.wrapper = made.login(jobrun.folder)
        try:
            yield made
            wait_until(lambda: not any(map(made.processes, made.names)), "the hosts' processes to end")
        finally:
            made.close()
