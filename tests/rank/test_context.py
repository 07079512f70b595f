"""What `ctx` gives a rank."""

import json
import re

import pytest


@pytest.mark.parametrize("ranks", [1, 3])
def test_context_describes_the_rank(jobrun, ranks):
    job = jobrun.job("""
        local facts = {}
        for name, value in pairs(ctx) do facts[name] = name ~= "comm" and name ~= "opt" and value or nil end
        facts.is_main, facts.distributed, facts.resumed = ctx.is_main, ctx.distributed, ctx.resumed
        facts.RANK, facts.WORLD_SIZE = os.getenv "RANK", os.getenv "WORLD_SIZE"
        ctx:save_result({ facts }, ctx.dir, "facts")
    """)
    jobrun.run(ranks, job, "seed=4294967295", "--", "a b", "--help")
    everyone = json.loads((jobrun.dir / "facts.json").read_text())
    assert len({facts.pop("pid") for facts in everyone}) == ranks
    for rank, facts in enumerate(everyone):
        assert facts == dict(
            args=["a b", "--help"], dir=str(jobrun.dir), rank=rank, world_size=ranks, local_rank=rank,
            local_world_size=ranks, node_rank=0, nodes=1, is_main=rank == 0, distributed=ranks > 1, attempt=0,
            resumed=False, device="cpu", backend="builtin", launcher="jobrun", seed=2**32 - 1,
            rank_seed=(2**32 - 1 + rank) % 2**32, RANK=str(rank), WORLD_SIZE=str(ranks),
        )  # fmt: skip


def test_seeds_are_shared_distinct_repeatable_and_recorded(jobrun):
    job = jobrun.job('ctx:print(ctx.seed, ctx.rank_seed, math.random(1 << 40), os.getenv "JOBRUN_SEED")')

    def draws(*arguments):
        return [line.split()[2:] for line in sorted(jobrun("-n", 3, job, *arguments).out.splitlines())]

    fixed = draws("seed=0")
    assert fixed == draws("seed=0")
    assert [(row[0], row[1], row[3]) for row in fixed] == [("0", str(rank), "0") for rank in range(3)]
    assert len({row[2] for row in fixed}) == 3
    drawn = draws("--dir", jobrun.dir)
    assert drawn == draws(f"seed={jobrun.stored_config()['seed']}")
    assert drawn != draws("seed=null")


def test_save_result_joins_in_rank_order(jobrun):
    job = jobrun.job(r"""
        local part = ctx.rank == 1 and {} or { { rank = ctx.rank, text = "é\n\"\0\xff", by_class = { [0] = 0.5 } }, 1 << 62 }
        local path = ctx:save_result(part, "new/folder", "out")
        assert(io.open(path), "it exists on every rank once the call returns")
    """)
    jobrun.run(3, job)
    parts = [json.loads((jobrun.folder / f"new/folder/out_rank_{r}.json").read_text()) for r in range(3)]
    assert parts[0] == [{"rank": 0, "text": 'é\n"\0\\xFF', "by_class": {"0": 0.5}}, 2**62]
    assert parts[1] == []
    assert json.loads((jobrun.folder / "new/folder/out.json").read_text()) == parts[0] + parts[2]


def test_echo_names_its_caller(jobrun):
    assert re.fullmatch(
        r"\[\d\d-\d\d-\d\d:\d\d:\d\d\] \(job.lua, line2\)=> hi\n", jobrun(jobrun.job('ctx:echo "hi"')).out
    )


def test_a_result_cannot_take_the_place_of_the_status(jobrun):
    job = jobrun.job('ctx:save_result({ 1 }, "elsewhere", "status"); ctx:save_result({ 1 }, ctx.dir, "status")')
    assert "status.json is the run directory's own file" in jobrun.run(1, job, status=1).err
    assert json.loads((jobrun.folder / "elsewhere/status.json").read_text()) == [1]
