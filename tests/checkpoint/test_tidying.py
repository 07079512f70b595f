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
