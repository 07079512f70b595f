"""Kills, stops, cuts off or adds a random process at a random moment. `--chaos N` makes N runs of each test."""

import contextlib
import os
import random
import time
from pathlib import Path
from signal import SIGKILL, SIGSTOP, SIGTERM

import pytest
from cluster import start_nodes
from harness import HAS_NAMESPACES, IS_SANITIZED, wait_until

WRONG_RESULT = 99
JOB = f"""
    os.execute "setsid sleep 1000 &"
    local comm, small, large = ctx.comm, tensor.zeros {{ 3 }}, tensor.zeros {{ 30000 }}
    local total = ctx.world_size * (ctx.world_size - 1) // 2
    for step = 1, math.maxinteger do
      local t, root = step % 2 == 0 and small or large, step % ctx.world_size
      comm:allreduce(t:fill(ctx.rank + step % 5))
      local is_right = t:min() == t:max() and t:min() == total + step % 5 * ctx.world_size
      if not is_right or comm:broadcast(t:fill(ctx.rank), root):sum() ~= root * t:numel() then os.exit({WRONG_RESULT}) end
      if ctx:should_stop() then return end
    end
"""
ELASTIC_END = 'ctx:should_stop() or ctx:sleep(0.002) or comm:allreduce(io.open "enough" and 1 or 0) > 0'
# A busy machine must not look like the fault.
SECONDS = 4 if IS_SANITIZED else 2
TIME_OUTS = ["--heartbeat-timeout", SECONDS / 2, "--join-timeout", SECONDS]
FAULTS = [
    ("rank", SIGKILL),
    ("rank", SIGKILL),
    ("rank", SIGSTOP),
    ("rank", SIGTERM),
    ("front", SIGKILL),
    ("supervisor", SIGKILL),
    ("supervisor", SIGSTOP),
    ("wire", None),
]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("chaos")))


def child(parent, name):
    """Without a pause, so that start-up is hit too."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n":
                    return int(pid)
    raise AssertionError(f"{name} never started")


def is_stopped(pid):
    time.sleep(0.05)
    with contextlib.suppress(OSError):
        return ") T " in Path(f"/proc/{pid}/stat").read_text()


def sizes_seen(jobrun):
    return [int(line.split()[1]) for line in jobrun.log(0).split("\n")[:-1] if line.startswith("size")]


def test_an_elastic_job_outlasts_random_arrivals_and_losses(jobrun, seed):
    chance = random.Random(seed)
    least = chance.randint(1, 2)
    most, ranks = least + chance.randint(0, 2) + (least == 1), chance.randint(1, 2)
    job = jobrun.job('print("size " .. ctx.nodes)' + JOB.replace("ctx:should_stop()", ELASTIC_END))
    words = ["-q", "--dir", jobrun.dir, "-n", ranks, "--nodes", f"{least}:{most}", "--last-call", 0.01]
    words += ["--rendezvous", f"file://{jobrun.folder}/sync", job]

    def await_size():
        wanted = min(len(followers) + 1, most)
        wait_until(lambda: leader.poll() is not None or sizes_seen(jobrun)[-1:] == [wanted], f"{wanted} nodes")
        assert leader.poll() is None, jobrun.finish(leader, None).err

    def has_joined(front):
        """It runs ranks, or says that it is a spare."""
        supervisor = child(front.pid, "jobrun:node")
        has_ranks = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text()
        return has_ranks or "spare" in (jobrun.folder / f"{front.name}.err").read_text()

    def arrive():
        name = len(jobrun.started)
        with open(jobrun.folder / f"{name}.err", "w") as err:
            followers.append(jobrun.start(*words, "--node-rank", name, stderr=err))
        followers[-1].name = name

    leader, followers = jobrun.start(*words, "--node-rank", 0), []
    for _ in range(least - 1 + chance.randint(0, 2)):
        arrive()
    await_size()
    for _ in range(3):
        time.sleep(chance.choice([0, 0.002, 0.02, 0.1]) * chance.random())
        if len(followers) < least or chance.random() < 0.4:
            arrive()
            continue
        front = followers.pop(chance.randrange(len(followers)))
        # Below MIN the job would rightly end.
        for other in followers[: least - 1]:
            wait_until(lambda other=other: has_joined(other), "a node to join")
        name, number = chance.choice([(None, SIGKILL), (None, SIGTERM), ("jobrun:node", SIGKILL)])
        os.kill(child(front.pid, name) if name else front.pid, number)
        assert jobrun.finish(front, None).returncode not in (0, WRONG_RESULT)
    for front in followers:
        wait_until(lambda front=front: has_joined(front), "a node to join")
    await_size()
    jobrun.write("enough", "")
    for front in leader, *followers:
        jobrun.finish(front)
    assert jobrun.status()["state"] == "succeeded"
    assert all(least <= size <= most for size in sizes_seen(jobrun))
    wait_until(lambda: not jobrun.processes(), "the processes to end")


def test_a_random_fault_ends_the_job_and_names_its_culprit(jobrun, request, seed):
    chance = random.Random(seed)
    kind, number = chance.choice(FAULTS)
    counts = (
        [chance.randint(1, 3) for _ in range(2)] if kind == "wire" or chance.random() < 0.5 else [chance.randint(2, 4)]
    )
    node = chance.randrange(len(counts))
    rank = sum(counts[:node]) + chance.randrange(counts[node])
    words = ["-q", "--dir", jobrun.dir, *TIME_OUTS, jobrun.job(JOB)]
    words += ["--collective-timeout", SECONDS] if (kind, number) == ("rank", SIGSTOP) else []
    if kind == "wire":
        if not HAS_NAMESPACES:
            pytest.skip("a partition needs root, iproute2 and nftables")
        network = request.getfixturevalue("network")
        fronts = start_nodes(jobrun, counts, *words, rendezvous="tcp://192.0.2.1:29400", wrappers=network.wrappers)
    elif len(counts) == 2:
        fronts = start_nodes(jobrun, counts, *words, rendezvous=f"file://{jobrun.folder}/sync")
    else:
        fronts = [jobrun.start("-n", counts[0], *words)]

    victim = fronts[node].pid
    for name in ["jobrun:node", f"jobrun:rank{rank}"][: {"supervisor": 1, "rank": 2}.get(kind, 0)]:
        victim = child(victim, name)
    time.sleep(chance.choice([0, 0.002, 0.02, 0.2]) * chance.random())
    network.cut() if kind == "wire" else os.kill(victim, number)

    other = fronts[1 - node] if len(fronts) == 2 else None
    if (kind, number) == ("supervisor", SIGSTOP):
        # Its front process wakes it. If no node missed it meanwhile, the job goes on.
        wait_until(lambda: not is_stopped(victim), "the supervisor to be woken")
        fronts[node].terminate()
    codes = [jobrun.finish(front, None).returncode for front in fronts]
    said = "".join(front.err for front in fronts)
    wait_until(lambda: not jobrun.processes(), "the processes to end")
    assert not list(jobrun.folder.glob("*sync*")), said
    assert 0 not in codes and WRONG_RESULT not in codes, said
    if kind == "rank":
        assert set(codes) == {124 if number == SIGSTOP else 128 + number}, said
        assert jobrun.status()["cause"].get("rank") == (None if number == SIGTERM else rank), said
    elif kind == "wire":
        assert "node 1" in fronts[0].err and "node 0" in fronts[1].err, said
    elif other and codes != [128 + SIGTERM] * 2:
        assert f"node {node}" in other.err, said
    else:
        assert abs(codes[0]) % 128 == (SIGTERM if number == SIGSTOP else SIGKILL), said
