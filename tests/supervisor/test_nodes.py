"""The nodes of a job run, fail, stop and restart together."""

import time

import pytest
from cluster import FACTS, facts, free_port, run_nodes, start_nodes
from harness import needs_root, wait_until
from jobs import LOOP


def test_a_node_runs_its_own_command_with_node_0s_values(jobrun):
    rendezvous = f"tcp://127.0.0.1:{free_port()}"
    configs = [
        jobrun.write(f"{name}/c.yaml", f"lr: {lr}\ncommand: [echo, {name}, '${{lr}}', '${{rank:global}}']")
        for name, lr in [("a", 1), ("b", 2)]
    ]
    nodes = [
        start_nodes(jobrun, (1, 1), configs[index], "--print", "all", rendezvous=rendezvous, only=[index])[0]
        for index in (0, 1)
    ]
    assert [jobrun.finish(node).out for node in nodes] == ["[rank 0] a 1 0\n", "[rank 1] b 1 1\n"]


def test_a_sweep_runs_on_all_nodes(jobrun):
    nodes = run_nodes(
        jobrun,
        (1, 1),
        jobrun.job("ctx:print(ctx.comm:allreduce(ctx.opt.n))", "n = 0", finish='print "finish"'),
        "--sweep",
        "n=[1,2]",
    )
    assert [node.out for node in nodes] == ["[rank 0] 2\nfinish\n[rank 0] 4\nfinish\n", "[rank 1] 2\n[rank 1] 4\n"]


@pytest.mark.parametrize(
    "body, status, rank, expected",
    [
        ('if ctx.rank == 2 then error "root" end; ctx.comm:barrier()', 1, 2, "job.lua:2: root"),
        (
            'ctx.comm:barrier(); if ctx.rank == 2 then os.execute("kill -9 " .. ctx.pid) end; ctx.comm:barrier()',
            137,
            2,
            "killed by SIGKILL",
        ),
        (
            "if ctx.rank == 3 then ctx:sleep(1000) end\nctx.comm:barrier()",
            124,
            3,
            "never came, and is at:\n\t[C]: in sleep\n\tjob.lua:2",
        ),
        ("if ctx.rank < 2 then ctx.comm:barrier() end", 1, 2, "rank 2 has exited"),
        ("ctx.comm:allreduce(tensor.zeros { 4 + ctx.node_rank })", 1, None, "allreduce(5 x float32, sum)"),
    ],
)
def test_every_node_reports_the_first_failure(jobrun, body, status, rank, expected):
    for node in run_nodes(
        jobrun, (2, 2), jobrun.job(body), "--dir", jobrun.dir, "--collective-timeout", 2, status=status
    ):
        assert expected in node.err
    assert rank in (None, jobrun.status()["cause"]["rank"])


def test_a_stop_on_one_node_stops_all_at_one_step(jobrun):
    job = jobrun.job(
        'local n = 0; while not ctx:should_stop() do n = n + 1; if n == 1 then print "ready" end end; print(n)'
    )
    nodes = start_nodes(jobrun, (1, 2), job, "--dir", jobrun.dir)
    jobrun.wait_for_logs(3)
    nodes[1].terminate()
    for node in nodes:
        jobrun.finish(node, 143)
    assert jobrun.log(0) == jobrun.log(2) != "ready\n"


@pytest.mark.parametrize("asked", [0, 1])
def test_a_node_that_has_stopped_leaves_the_others_their_grace(jobrun, asked):
    job = jobrun.job("ctx:should_stop(); " + LOOP + '; if ctx.is_main then ctx:sleep(0.5); print "saved" end')
    nodes = start_nodes(jobrun, (1, 1), job, "--dir", jobrun.dir)
    jobrun.wait_for_logs(2)
    nodes[asked].terminate()
    for node in nodes:
        jobrun.finish(node, 143)
    assert jobrun.log(0) == "ready\nsaved\n"


def test_all_nodes_restart_with_one_attempt_number(jobrun):
    run_nodes(jobrun, (1, 2), jobrun.job("assert(ctx.rank < 2 or ctx.attempt == 2)\n" + FACTS), "--max-restarts", 3)
    assert facts(jobrun, "attempt", "sum") == [(2, 3)] * 3


@pytest.mark.parametrize("victim", [0, 1])
def test_when_a_node_vanishes_the_other_ends(jobrun, victim):
    nodes = start_nodes(jobrun, (1, 1), jobrun.job(LOOP), "--dir", jobrun.dir)
    jobrun.wait_for_logs(2)
    nodes[victim].kill()
    jobrun.finish(nodes[victim], -9)
    err = jobrun.finish(nodes[1 - victim], 1).err
    assert f"node {victim} " in err
    assert "lost" in err


def test_a_node_that_comes_back_rejoins(jobrun):
    arguments = [jobrun.job(f"if ctx.attempt == 0 then {LOOP} end\n{FACTS}"), "--dir", jobrun.dir, "--max-restarts", 1]
    rendezvous = f"tcp://127.0.0.1:{free_port()}"
    leader, follower = start_nodes(jobrun, (1, 1), *arguments, rendezvous=rendezvous)
    jobrun.wait_for_logs(2)
    follower.kill()
    jobrun.finish(follower, -9)
    run_nodes(jobrun, (1, 1), *arguments, rendezvous=rendezvous, only=[1])
    jobrun.finish(leader)
    assert facts(jobrun, "attempt") == [(1,), (1,)]


@needs_root
@pytest.mark.parametrize("restarts", [0, 1])
def test_a_partition_ends_both_sides_or_restarts_them_once_mended(jobrun, network, restarts):
    arguments = [
        jobrun.job(f"if ctx.attempt == 0 then {LOOP} end\n{FACTS}"),
        "--dir",
        jobrun.dir,
        "--max-restarts",
        restarts,
        "--heartbeat-timeout",
        1,
    ]
    nodes = start_nodes(jobrun, (1, 1), *arguments, rendezvous="tcp://192.0.2.1:29500", wrappers=network.wrappers)
    jobrun.wait_for_logs(2)
    network.cut()
    wait_until(lambda: not any("rank" in name for name in jobrun.processes().values()), "the ranks to end")
    time.sleep(0.2)
    network.mend()
    for node in nodes:
        assert "nothing was heard of it for 1 s" in jobrun.finish(node, 1 - restarts).err
