"""How the nodes of a job that is started once on each find each other."""

import os
import signal

import pytest
from cluster import FACTS, facts, free_port, run_nodes, start_nodes
from harness import needs_root, wait_until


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
