"""A job that is started once on each node."""

import contextlib
import os
import random
import signal
import socket
import struct
import subprocess
import time

import pytest
from cluster import FACTS, facts, free_port, run_nodes, start_nodes
from harness import BINARY, ROOT, needs_root, wait_until

SUITE = ROOT / "tests/lua/collectives.lua"
LOOP = 'print "ready"; while not ctx:should_stop() and not io.open "enough" do ctx:sleep(0.01) end'


@pytest.mark.parametrize("counts", [(1, 1), (2, 1, 2), (1, 1, 1, 1, 1)])
def test_the_collective_suite_passes_across_nodes(jobrun, counts):
    assert run_nodes(jobrun, counts, SUITE)[0].out == "8 passed\n"


def test_gpu_collectives_cross_nodes(gpu):
    assert (
        run_nodes(gpu, (1, 2), ROOT / "tests/lua/kernels.lua", "--env", "NCCL_HOSTID=${rank:global}")[0].out
        == "4 passed\n"
    )


def test_islands_that_made_different_gpu_calls_find_out(gpu):
    job = gpu.job("ctx.comm:allreduce(tensor.zeros({ 0 }, ctx.is_main and 'int8' or 'uint8', ctx.device))")
    err = run_nodes(gpu, (1, 1), job, "--env", "NCCL_HOSTID=${rank:global}", status=1)[0].err
    assert "disagree on their GPU collectives" in err
    assert "0 x int8 on the GPU" in err


@pytest.mark.parametrize("kind", ["tcp", "ipv6", "env", "file"])
def test_uneven_nodes_meet_and_share_node_0s_description(jobrun, kind):
    port = free_port()
    rendezvous = {"tcp": None, "ipv6": f"tcp://[::1]:{port}", "env": "env://", "file": f"file://{jobrun.folder}/sync"}[
        kind
    ]
    job = jobrun.job(FACTS, 'out = "${run:dir}"', configure="opt.drawn = math.random(1 << 40)")
    run_nodes(jobrun, (1, 2), job, rendezvous=rendezvous, env={"MASTER_ADDR": "localhost", "MASTER_PORT": str(port)})
    assert facts(jobrun, "rank", "local_rank", "local_world_size", "node_rank", "nodes", "sum") == [
        (0, 0, 1, 0, 2, 3),
        (1, 0, 2, 1, 2, 3),
        (2, 1, 2, 1, 2, 3),
    ]
    (jobrun.dir,) = jobrun.folder.glob("runs/job/*")
    assert facts(jobrun, "opt", "dir") == [(jobrun.stored_config(), str(jobrun.dir))] * 3
    assert jobrun.status().items() >= {"state": "succeeded", "world_size": 3}.items()
    assert not (jobrun.folder / "sync").exists()
    assert not any("hush-hush" in path.read_text() for path in jobrun.dir.iterdir())


def test_a_missing_node_is_named_and_then_given_up_on(jobrun):
    (leader,) = start_nodes(
        jobrun,
        (1, 1, 1),
        jobrun.job(""),
        "--join-timeout",
        2.2,
        rendezvous=f"tcp://127.0.0.1:{(port := free_port())}",
        only=[0],
    )
    (follower,) = start_nodes(jobrun, (1, 1, 1), "job.lua", rendezvous=f"tcp://127.0.0.1:{port}", only=[2])
    for node in leader, follower:
        err = jobrun.finish(node, 124).err
        assert f"jobrun: waiting for node 1 of 3 at tcp://127.0.0.1:{port}" in err
        assert "gave up waiting for node 1" in err


@pytest.mark.parametrize("index", [0, 1])
def test_ctrl_c_ends_the_wait(jobrun, index):
    (node,) = start_nodes(jobrun, (1, 1), jobrun.job(""), rendezvous=f"file://{jobrun.folder}/sync", only=[index])
    assert "waiting for node" in node.stderr.readline()
    node.send_signal(signal.SIGINT)
    assert "traceback" not in jobrun.finish(node, 130).err
    assert [path.name for path in jobrun.folder.iterdir()] == ["job.lua"]


@pytest.mark.parametrize(
    "index, arguments, env, expected",
    [
        (0, [], {}, "it has a node 0 already"),
        (1, [], {}, "it has a node 1 already"),
        (0, ["--id", "other"], {}, "its launch.id is 'job', and this job's is 'other'"),
        (1, ["--id", "other"], {}, "its launch.id is 'job', and this job's is 'other'"),
        (1, [], {"JOBRUN_TOKEN": "guess"}, "different tokens"),
        (1, [], {"JOBRUN_TOKEN": ""}, "only one of the two has a token"),
    ],
)
def test_a_second_job_is_refused_by_name_and_the_first_is_unharmed(jobrun, index, arguments, env, expected):
    job, rendezvous = (
        jobrun.job(LOOP.replace('not io.open "enough"', 'ctx.comm:allreduce(io.open "enough" and 1 or 0) == 0')),
        f"tcp://127.0.0.1:{free_port()}",
    )
    nodes = start_nodes(jobrun, (1, 1), job, "--dir", jobrun.dir, rendezvous=rendezvous)
    jobrun.wait_for_logs(2)
    assert (
        expected
        in run_nodes(jobrun, (1, 1), job, *arguments, rendezvous=rendezvous, only=[index], env=env, status=2)[0].err
    )
    jobrun.write("enough", "")
    for node in nodes:
        jobrun.finish(node)


def test_another_version_is_refused(jobrun):
    version = jobrun("--version").out.split()[1].encode()
    other = jobrun.folder / jobrun.write(
        "other", BINARY.read_bytes().replace(version + b"\0", b"9" + version[1:] + b"\0")
    )
    other.chmod(0o755)
    wrappers = [[], ["sh", "-c", f'shift; exec {other} "$@"', "sh"]]
    leader, follower = start_nodes(jobrun, (1, 1), jobrun.job(""), wrappers=wrappers)
    assert f"it runs jobrun {version.decode()}, and this is 9" in jobrun.finish(follower, 2).err
    leader.terminate()
    jobrun.finish(leader, 143)


def test_a_sync_file_is_private_and_a_stale_one_misleads_nobody(jobrun):
    sync, job = jobrun.folder / "sync", jobrun.job(FACTS)
    options = dict(rendezvous=f"file://{sync}", env={"JOBRUN_TOKEN": ""})
    (first,) = start_nodes(jobrun, (1, 1), job, only=[0], **options)
    wait_until(sync.exists)
    stale = sync.read_text()
    assert sync.stat().st_mode & 0o777 == 0o600
    os.kill(jobrun.pid_of("jobrun:node"), signal.SIGKILL)
    jobrun.finish(first, 137)
    assert not sync.exists()
    sync.write_text(stale)
    assert "warning" not in run_nodes(jobrun, (1, 1), job, **options)[0].err
    sync.write_text("precious")
    assert "no sync file of jobrun's" in run_nodes(jobrun, (1, 1), job, only=[0], status=2, **options)[0].err


def test_without_a_token_the_job_starts_with_one_warning(jobrun):
    assert (
        sum(
            node.err.count("JOBRUN_TOKEN")
            for node in run_nodes(jobrun, (1, 1), jobrun.job(FACTS), env={"JOBRUN_TOKEN": ""})
        )
        == 1
    )


def listening_ports(jobrun):
    lines = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True).stdout.splitlines()
    return {
        int(line.split()[3].rsplit(":")[-1])
        for line in lines
        if any(f"pid={pid}," in line for pid in jobrun.processes())
    }


@needs_root
def test_one_node_listens_on_no_port(jobrun):
    process = jobrun.start("-n", 2, "--dir", jobrun.dir, jobrun.job(LOOP))
    jobrun.wait_for_logs(2)
    assert listening_ports(jobrun) == set()
    process.terminate()
    jobrun.finish(process, 143)


@needs_root
def test_garbage_silent_and_slow_connections_neither_stop_nor_stall_the_job(jobrun):
    rendezvous, job, draw = f"tcp://127.0.0.1:{free_port()}", jobrun.job(FACTS), random.Random(1)
    (leader,) = start_nodes(jobrun, (2, 1), job, rendezvous=rendezvous, only=[0])
    wait_until(lambda: len(listening_ports(jobrun)) == 3)
    frames = [
        struct.pack(">I", len(body)) + body
        for body in (b"", b"{" * 16000, b"s" + b"\xff" * 8, b"{s\4\0\0\0\0\0\0\0kinds\5\0\0\0\0\0\0\0hellon")
    ]
    with contextlib.ExitStack() as stack:
        for port in listening_ports(jobrun):
            for payload in [b""] * 280 + [b"\0", b"\xff" * 4, b"GET / HTTP/1.1\r\n\r\n", draw.randbytes(5000), *frames]:
                stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(payload)
        run_nodes(jobrun, (2, 1), job, rendezvous=rendezvous, only=[1])
        jobrun.finish(leader)
    assert facts(jobrun, "sum") == [(3,)] * 3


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


def test_a_missing_interface_fails_at_once(jobrun):
    assert (
        "no interface 'nope0'"
        in run_nodes(jobrun, (1, 1), jobrun.job(""), "--interface", "nope0", only=[0], status=2)[0].err
    )


@needs_root
@pytest.mark.parametrize("kind", ["tcp", "file"])
def test_nodes_in_namespaces_need_no_shared_run_directory(jobrun, network, kind):
    jobrun.dir.mkdir()
    hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs none {jobrun.dir} && "$@" && cat {jobrun.dir}/status.json {jobrun.dir}/rank2.log',
        "sh",
    ]
    job = jobrun.job(
        'print "logged"; ctx:save_result({ ctx.comm:allreduce(tensor.ones { 1 << 20 }):get(1) + ctx.rank })'
    )
    rendezvous = "tcp://192.0.2.1:29500" if kind == "tcp" else f"file://{jobrun.folder}/sync"
    nodes = run_nodes(
        jobrun,
        (2, 1),
        job,
        "--dir",
        jobrun.dir,
        rendezvous=rendezvous,
        wrappers=[network.wrappers[0], network.wrappers[1] + hide],
    )
    assert (jobrun.dir / "result.json").read_text().split() == ["[", "3.0,", "4.0,", "5.0", "]"]
    assert '"succeeded"' in nodes[1].out
    assert nodes[1].out.endswith("logged\n")
    assert jobrun.log(2) == ""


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
