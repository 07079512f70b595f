"""What a write or a save removes, and what it must leave."""

import os
import shutil
from pathlib import Path

SAVE = """
    local series = require("jobrun.checkpoint").series(ctx, { keep = 2 })
    series:latest()
    for _, step in ipairs(ctx.opt.steps) do series:save(step, { step = step }) end
"""


def steps_in(jobrun):
    return sorted(path.name for path in (jobrun.dir / "checkpoints").iterdir())


def test_only_the_drafts_of_this_users_dead_processes_are_removed(jobrun):
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    machine = f"{boot}-{os.stat('/proc/self/ns/pid').st_ino}"
    user, no_process = os.geteuid(), 1 << 23
    writers = [(user, no_process), (user + 1, no_process), (user, os.getpid())]
    drafts = [jobrun.folder / f".a.{machine}-{owner}-{pid}.0badf00d.tmp" for owner, pid in writers]
    for draft in drafts:
        draft.touch()
    jobrun.run(1, jobrun.job('require("jobrun.checkpoint").write("a", {})'))
    assert [draft.exists() for draft in drafts] == [False, True, True]


def test_steps_are_pruned_though_the_run_cannot_be_marked_as_saved(jobrun):
    job = jobrun.job("""
        local series = require("jobrun.checkpoint").series(ctx, { keep = 1 })
        require("jobrun.internal.c.system").create_exclusively = function() return nil, "Disk quota exceeded" end
        for step = 1, 3 do print(series:save(step, {}):match("[^/]*$")) end
        series:save(3, {})
        print(series:save(3, {}):match("[^/]*$"))
    """)
    run = jobrun.run(1, job)
    assert run.err.count("checkpoints.saved: Disk quota exceeded") == 1
    assert run.out.split() == ["step-1", "step-2", "step-3", "step-3"]
    assert steps_in(jobrun) == ["step-3"]


def test_a_copy_under_another_number_does_not_cost_the_original(jobrun):
    jobrun.run(1, jobrun.job(SAVE, "steps = { 5 }"))
    root = jobrun.dir / "checkpoints"
    shutil.copytree(root / "step-5", root / "step-9")
    (root / "step-5").rename(root / "step-5.new-0badf00d")
    jobrun("resume", jobrun.dir, "steps=[6]")
    assert steps_in(jobrun) == ["step-5.new-0badf00d", "step-6", "step-9"]
