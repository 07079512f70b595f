"""How many ranks a node gets, and on which cores."""

import os

import pytest


def test_auto_is_one_cpu_rank_without_a_gpu(jobrun):
    assert jobrun(jobrun.job("print(ctx.world_size, ctx.device)")).out == "1\tcpu\n"


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_bound_ranks_share_out_the_cpus_that_the_job_was_given(jobrun, ranks):
    given, script = sorted(os.sched_getaffinity(0))[-2:], "import os; print(*os.sched_getaffinity(0))"
    wrapper = ["taskset", "-c", ",".join(map(str, given))]
    jobrun("exec", "-n", ranks, "--bind", "cores", "--dir", jobrun.dir, "python3", "-c", script, wrapper=wrapper)
    shares = [[int(cpu) for cpu in jobrun.log(rank).split()] for rank in range(ranks)]
    assert set(sum(shares, [])) == set(given)
    assert ranks == 1 or all(len(share) == 1 for share in shares)
