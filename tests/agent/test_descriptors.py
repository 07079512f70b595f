"""A limit on open files that is too low is named before anything starts."""

import re

import pytest
from cluster import free_port, run_nodes, start_nodes


def limited(files):
    return ["prlimit", f"--nofile={files}"]


def test_the_number_that_is_named_is_enough(jobrun):
    job = jobrun.job('print "logged"; ctx.comm:barrier()')
    err = jobrun.run(40, job, wrapper=limited(100), status=1).err
    assert "for 40 ranks" in err and "the hard limit is 100; raise `ulimit -n`" in err
    assert not jobrun.dir.exists()
    jobrun.run(40, job, wrapper=limited(re.search(r"needs (\d+) open files", err)[1]))
    assert [jobrun.log(rank) for rank in range(40)] == ["logged\n"] * 40


@pytest.mark.parametrize("is_raised", [False, True])
def test_a_leader_names_its_limit_and_blames_no_node(jobrun, is_raised):
    job, counts = jobrun.job("ctx.comm:barrier()"), [1] * 24
    alone = start_nodes(jobrun, counts, job, only=[0], wrappers=[limited(30)])[0]
    needed = re.search(r"needs (\d+) open files", jobrun.finish(alone, 1).err)[1]
    wrappers, rendezvous = [limited(needed if is_raised else 30), *[[]] * 23], f"tcp://127.0.0.1:{free_port()}"
    followers = start_nodes(jobrun, counts, job, only=range(1, 24), wrappers=wrappers, rendezvous=rendezvous)
    for follower in followers:
        assert "waiting for node 0" in follower.stderr.readline()
    leader = start_nodes(jobrun, counts, job, only=[0], wrappers=wrappers, rendezvous=rendezvous)
    for node in *leader, *followers:
        assert ("raise `ulimit -n`" in jobrun.finish(node, 0 if is_raised else 1).err) != is_raised


def test_a_followers_limit_is_named_on_every_node(jobrun):
    for node in run_nodes(jobrun, (1, 20), "--dir", jobrun.dir, jobrun.job(""), wrappers=[[], limited(50)], status=1):
        assert "for 20 ranks and 21 connections" in node.err
    assert not jobrun.dir.exists()
