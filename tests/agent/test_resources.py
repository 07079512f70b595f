"""Jobs at the machine's limits."""

import pytest
from harness import IS_SANITIZED, needs_root


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers need these resources themselves")
@pytest.mark.parametrize(
    "limit, body, expected",
    [
        ("-n 24", "", "ulimit -n"),
        ("-v 200000", "tensor.ones { 1 << 27 }", "ulimit -v"),
        ("-v 200000", "local t = {}; for i = 1, 1e9 do t[i] = {} end", "not enough memory"),
        ("-f 100", "tensor.ones { 1 << 20 }", "ulimit -f"),
    ],
)
def test_a_limit_that_is_too_low_is_named(jobrun, limit, body, expected):
    wrapper = ["sh", "-c", f'ulimit {limit} && exec "$@"', "-"]
    assert expected in jobrun.run(12, jobrun.job(body), wrapper=wrapper, status=1).err


@needs_root
@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers need processes themselves")
def test_too_few_processes_are_named(jobrun, tmp_path):
    # The limit binds only an ordinary user, who here may still reach the test's files.
    user = ["setpriv", "--reuid=54321", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    assert "ulimit -u" in jobrun.run(12, jobrun.job(""), wrapper=[*user, "prlimit", "--nproc=6"], status=1).err


@needs_root
@pytest.mark.parametrize(
    "mount, body, status, expected",
    [
        ("-o size=4k none /dev/shm", "ctx.comm:allreduce(tensor.ones { 1 << 24 })", 0, ""),
        ("-o ro none run", "", 2, "Read-only file system; choose another with --dir"),
        ("-o size=64k none run", "print(('x'):rep(1 << 17))", 0, "is incomplete: No space left on device"),
    ],
)
def test_small_or_unwritable_disks(jobrun, mount, body, status, expected):
    jobrun.dir.mkdir()
    wrapper = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs {mount} && exec "$@"', "-"]
    assert expected in jobrun.run(2, jobrun.job(body), wrapper=wrapper, status=status).err


def test_256_ranks_on_one_node(jobrun):
    assert jobrun.run(256, jobrun.job("print(ctx.comm:allreduce(tensor.ones { 5000 }):min())")).out == "256.0\n"
