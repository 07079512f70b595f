"""`jobrun init`."""


def test_a_new_project_runs_learns_and_resumes(jobrun):
    jobrun("init", "my project")
    options = {"cwd": jobrun.folder / "my project"}
    assert float(jobrun("--dir", "run", "config.lua", **options).out.split()[-1]) < 0.2
    assert "resuming at step 500" in jobrun("resume", "run", "steps=600", **options).out
    assert (options["cwd"] / ".luarc.json").exists()


def test_init_overwrites_nothing(jobrun):
    jobrun.write("config.lua", "mine")
    assert "config.lua is there already" in jobrun("init", ".", status=2).err
    assert [path.name for path in jobrun.folder.iterdir()] == ["config.lua"]
