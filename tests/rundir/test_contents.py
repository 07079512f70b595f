"""The files of a run directory: who can read them, and what is left of them after a crash."""

import json

import pytest
from cluster import own_disk, run_nodes
from harness import AS_A_USER, needs_root
from run_records import state

ODD = '{"format": 1, "attempts": 1, "state": "failed", %s}'


def readable_by_others(folder, word):
    holders = [path for path in folder.rglob("*") if path.is_file() and word in path.read_text()]
    assert holders
    return [path.name for path in holders if path.stat().st_mode & 0o077]


@pytest.mark.parametrize(
    "name, content, flags",
    [
        ("c.yaml", "{command: ['true'], key: 'a ${env:KEY}'}", []),
        ("c.yaml", "{command: ['true']}", ["--env", "HF_TOKEN=hunter2-secret"]),
        ("c.lua", "return { command = { 'true' }, key = os.getenv 'KEY' }", []),
        ("c.lua", "return { command = { 'true' }, key = 'Bearer ' .. (os.getenv 'LONG' or '') }", []),
        ("c.yaml", "{command: ['true']}", ["--slurm", "export=ALL,HF_TOKEN=hunter2"]),
        ("c.yaml", "{command: ['true'], user: '${eval:${load:private.json}.user}'}", []),
    ],
)
def test_files_with_values_of_the_environment_are_their_owners_alone(jobrun, name, content, flags):
    (jobrun.folder / jobrun.write("private.json", '{"user": "me", "password": "hunter2"}')).chmod(0o600)
    jobrun.run(
        1, *flags, jobrun.write(name, content), env={"KEY": "hunter2-secret", "LONG": "hunter2" * 3}, umask=0o022
    )
    assert readable_by_others(jobrun.dir, "hunter2") == []
    jobrun("resume", jobrun.dir, "+key=none", "launch.env=null", umask=0o022)
    assert readable_by_others(jobrun.dir, "hunter2") == []


def test_other_descriptions_stay_readable(jobrun):
    jobrun.run(1, jobrun.write("c.yaml", "{command: ['true'], key: '${env:UNSET,default}'}"), umask=0o022)
    assert {path.stat().st_mode & 0o777 for path in jobrun.dir.iterdir()} == {0o644}


@needs_root
def test_a_nodes_copy_is_as_private(jobrun):
    for name in "disk", "mount":
        (jobrun.folder / name).mkdir()
    wrappers = [["env", "KEY=hunter2"], own_disk(jobrun.folder / "disk", jobrun.folder / "mount")]
    config = jobrun.write("c.yaml", "{command: ['true'], key: '${env:KEY,none}'}")
    run_nodes(jobrun, (1, 1), "--dir", "mount/run", config, wrappers=wrappers)
    assert readable_by_others(jobrun.folder / "disk", "hunter2") == []


def test_paths_and_arguments_come_back_byte_for_byte(jobrun):
    folder = jobrun.folder / "caf\udce9"
    jobrun.write(f"{folder.name}/j\udce8.lua", "return { hooks = { run = function(ctx) print(ctx.args[1]) end } }")
    jobrun.run(1, "j\udce8.lua", "--", "é\udce9\\xE9", cwd=folder)
    for status in (jobrun.dir / "status.json").read_text(), "":
        (jobrun.dir / "status.json").write_text(status)
        assert (result := jobrun("resume", jobrun.dir, cwd=folder)).out == "é\udce9\\xE9\n"
        assert "the run began in" not in result.err


@pytest.mark.parametrize(
    "content", ["", '{"format": 1, "sta', "\0" * 100, ODD % '"args": [1, {}]', ODD % '"config": 5', None]
)
def test_a_run_goes_on_without_its_status(jobrun, content):
    jobrun.run(1, jobrun.job("print(ctx.resumed, ctx.seed, ctx.args[1])"), "--", "a\u2028${b}")
    expected = f"true\t{jobrun.status()['seed']}\ta\u2028${{b}}\n"
    (jobrun.dir / "status.json").unlink()
    if content is not None:
        jobrun.write("run/status.json", content.encode())
        assert "`jobrun resume` goes on" in jobrun("status", jobrun.dir, status=2).err
    assert jobrun("resume", jobrun.dir).out == expected
    assert state(jobrun) == "succeeded"


def test_the_first_command_goes_on_with_a_run_whose_status_is_damaged(jobrun):
    job = jobrun.job("print(ctx.resumed, ctx.seed)")
    seed = jobrun.run(1, job).out.split()[1]
    jobrun.write("run/status.json", "")
    assert (result := jobrun.run(1, job)).out == f"true\t{seed}\n"
    assert "status.json is damaged; it goes on" in result.err


def test_a_status_that_cannot_be_read_is_not_damaged(jobrun):
    jobrun.run(1, jobrun.job(""))
    (jobrun.dir / "status.json").chmod(0)
    for command in "resume", "status":
        assert "status.json: Permission denied" in jobrun(command, jobrun.dir, wrapper=AS_A_USER, status=2).err


def test_a_requeue_does_not_start_anew_beside_a_run_that_it_cannot_read(jobrun):
    job, env = jobrun.job(""), {"SLURM_JOB_ID": "7"}
    jobrun(job, env=env)
    (status,) = jobrun.folder.glob("runs/job/*/status.json")
    status.chmod(0)
    assert "Permission denied" in jobrun(job, env={**env, "SLURM_RESTART_COUNT": "1"}, wrapper=AS_A_USER, status=2).err
    assert len(list(jobrun.folder.glob("runs/job/*"))) == 1


def test_stray_bytes_in_metrics_logs_and_a_report_fail_nothing(jobrun):
    body = r"""
        ctx:log_metrics(1, { ["caf\xe9"] = 1, ["caf\xe8"] = "é\xed\xa0\x80" })
        require("jobrun.mllog").open(ctx, "bench"):event("note", "caf\xe9")
        error("caf\xe9", 0)
    """
    assert r"failed: caf\xE9" in jobrun.run(1, jobrun.job(body), status=1).err
    shown = json.loads(jobrun("status", "--json", jobrun.dir).out)
    assert shown["metrics"] == {"step": 1, r"caf\xE9": 1, r"caf\xE8": r"é\xED\xA0\x80"}
    assert shown["cause"]["message"].startswith(r"caf\xE9")
    assert r'"caf\\xE9"' in (jobrun.dir / "bench.log").read_text()
