"""`jobrun init`."""

import json

from harness import needs_torch


def test_a_new_project_runs_learns_and_resumes(jobrun):
    assert "to run it: cd 'my project' && jobrun config.lua" in jobrun("init", "my project").out
    options = {"cwd": jobrun.folder / "my project"}
    assert float(jobrun("--dir", "run", "config.lua", "seed=1", **options).out.split()[-1]) < 0.2
    assert "resuming at step 500" in jobrun("resume", "run", "steps=600", **options).out
    assert (options["cwd"] / ".luarc.json").exists()


@needs_torch
def test_a_new_python_project_learns_and_resumes(torch):
    assert "to run it: jobrun config.lua" in torch("init", "--python", ".").out
    torch("--dir", torch.dir, "config.lua", "seed=1")
    assert "resuming at step 200" in torch("resume", torch.dir, "-n", 1, "train.steps=250").out
    rows = [json.loads(line) for line in (torch.dir / "metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows] == [1, 50, 100, 150, 200, 250]
    assert rows[-1]["loss"] < rows[0]["loss"] / 10


def test_init_overwrites_nothing(jobrun):
    jobrun.write("config.lua", "mine")
    assert "config.lua is there already" in jobrun("init", ".", status=2).err
    assert [path.name for path in jobrun.folder.iterdir()] == ["config.lua"]
