"""How a job gets its run directory, and what it puts there."""

from cluster import run_nodes


def test_every_node_hears_that_the_run_directory_is_taken(jobrun):
    jobrun.run(1, jobrun.job(""))
    for node in run_nodes(jobrun, [1, 1], "--dir", jobrun.dir, "job.lua", status=2):
        assert "already holds a run" in node.err


def test_the_run_directory_holds_config_logs_and_status(jobrun):
    jobrun("-n", 2, jobrun.job("print(ctx.rank)", keys='name = "../a/b", lr = 1e-5'))
    (jobrun.dir,) = jobrun.folder.glob("runs/.._a_b/*")
    assert sorted(path.name for path in jobrun.dir.iterdir()) == [
        "config.yaml",
        "rank0.log",
        "rank1.log",
        "status.json",
    ]
    assert jobrun.stored_config()["lr"] == 1e-5
    assert jobrun.status().items() >= {"format": 1, "state": "succeeded", "exit_code": 0, "attempts": 1}.items()


def test_jobs_started_together_get_their_own_directories(jobrun):
    job = jobrun.job("")
    for process in [jobrun.start(job) for _ in range(12)]:
        jobrun.finish(process)
    assert len(list(jobrun.folder.glob("runs/job/*"))) == 12


def test_only_one_job_gets_a_given_directory(jobrun):
    job = jobrun.job('print "ran"')
    results = [jobrun.finish(each, None) for each in [jobrun.start("--dir", jobrun.dir, job) for _ in range(8)]]
    assert sorted(result.returncode for result in results) == [0] + [2] * 7
    assert jobrun.log(0) == "ran\n"


def test_a_directory_that_cannot_be_made_is_named(jobrun):
    jobrun.write("file", "")
    assert "file is not a folder" in jobrun("--dir", "file/run", jobrun.job(""), status=2).err


def test_a_users_config_json_is_not_replaced(jobrun):
    jobrun.write("run/config.json", "mine")
    assert "already holds a config.json" in jobrun.run(1, jobrun.write("c.yaml", "command: [ls]"), status=2).err
