"""Which code ran."""

import json
import shutil
import subprocess
import sys
import time

import pytest
from harness import wait_until

JOB = "{command: ['true'], n: 0}"


def git(jobrun, *words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    options = {"cwd": jobrun.folder, "env": jobrun.env, "check": True, "capture_output": True, "text": True}
    return subprocess.run(["git", *identity, *words], **options).stdout.strip()


def commit(jobrun, *names):
    git(jobrun, "add", *names)
    git(jobrun, "commit", "-m", "change")
    return git(jobrun, "rev-parse", "HEAD")


def program(jobrun, name, script):
    path = jobrun.folder / jobrun.write(f"bin/{name}", f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    jobrun.env["PATH"] = f"{path.parent}:{jobrun.env['PATH']}"
    return path


@pytest.fixture
def project(jobrun):
    git(jobrun, "init")
    jobrun.first = commit(jobrun, jobrun.write("c.yaml", JOB), jobrun.write("code.txt", "one\n"))
    return jobrun


def test_a_run_has_its_commit_and_changes_and_a_resume_says_when_they_differ(project):
    project.run(1, "c.yaml")
    assert project.status()["source"] == {"commit": project.first, "dirty": False}
    assert (project.dir / "source.diff").read_text() == ""
    assert project("resume", project.dir).err == ""
    project.write("code.txt", "two\n")
    assert "since the run last started: the uncommitted changes" in project("resume", project.dir, umask=0o022).err
    assert (project.dir / "source.diff").stat().st_mode & 0o777 == 0o600
    git(project, "apply", "--reverse", "--check", project.dir / "source.diff")
    second = commit(project, "code.txt")
    assert f"the commit was {project.first[:12]}, and is {second[:12]}" in project("resume", project.dir).err
    assert "+two" in (project.dir / "source.3.diff").read_text()
    assert project.status()["earlier_sources"] == [
        {"attempts": 2, "commit": project.first, "dirty": False},
        {"attempts": 3, "commit": project.first, "dirty": True},
    ]
    assert f"commit {second}\n" in project("status", project.dir).out


def test_outside_a_checkout_or_without_git_there_is_no_record_and_no_word(jobrun):
    config = jobrun.write("c.yaml", f"command: [{shutil.which('true')}]")
    assert jobrun.run(1, config).err == ""
    git(jobrun, "init")
    assert jobrun("resume", jobrun.dir).err == ""
    commit(jobrun, config)
    assert jobrun("resume", jobrun.dir, env={"PATH": "/none"}).err == ""
    assert "source" not in jobrun.status() and not (jobrun.dir / "source.diff").exists()


def test_secrets_and_huge_changes_are_named_and_left_out(project):
    names = [".env", "deploy/server.key", "data.csv", "notes.txt"]
    commit(project, *(project.write(name, "old\n") for name in names))
    for name, content in zip(names, ["A=hush\n", "hush\n", "hush\n" * 100_000, "-----BEGIN PRIVATE KEY-----\nhush\n"]):
        project.write(name, content)
    project.write("untracked.txt", "hush")
    project.write("code.txt", "two\n")
    project.run(1, "c.yaml")
    diff = (project.dir / "source.diff").read_text()
    assert "hush" not in diff and "+two" in diff and diff.count("# left out") == 4
    git(project, "apply", "--reverse", "--check", project.dir / "source.diff")
    project.write("data.csv", "more\n" * 100_000)
    assert "the code has changed" in project("resume", project.dir).err


def test_the_diff_brings_the_code_back_beside_a_changed_binary_file(project):
    commit(project, project.write("weights.bin", b"\0one"))
    project.write("weights.bin", b"\0two")
    project.write("code.txt", "two\n")
    project.run(1, "c.yaml")
    assert "# left out, since it is binary or very large: a/weights.bin" in (project.dir / "source.diff").read_text()
    git(project, "checkout", ".")
    git(project, "apply", project.dir / "source.diff")
    assert (project.folder / "code.txt").read_text() == "two\n"


def test_no_program_of_the_repositorys_configuration_runs(project):
    witness = program(project, "witness", f"touch {project.folder}/ran; cat")
    commit(project, project.write(".gitattributes", "code.txt filter=a diff=a\nc.yaml filter=b"))
    for key in [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.a.textconv",
        "diff.a.command",
        "filter.a.clean",
        "filter.b.process",
    ]:
        git(project, "config", key, witness)
    git(project, "config", "filter.a.required", "true")
    (project.folder / ".git/hooks").mkdir(exist_ok=True)
    shutil.copy(witness, project.folder / ".git/hooks/post-index-change")
    project.write("code.txt", "two\n")
    project.write("c.yaml", JOB)
    index = (project.folder / ".git/index").read_bytes()
    project.run(1, "c.yaml")
    diff = (project.dir / "source.diff").read_text()
    assert "+two" in diff and "c.yaml" not in diff
    assert not (project.folder / "ran").exists() and (project.folder / ".git/index").read_bytes() == index


def test_a_git_that_hangs_holds_up_neither_the_ranks_nor_the_result(project):
    program(project, "git", "setsid sleep 1000 & sleep 1000")
    assert "git has not answered" in project.run(1, "c.yaml").err
    process = project.start("resume", project.dir)
    wait_until(lambda: (project.status()["attempts"], project.status()["state"]) == (2, "succeeded"))
    process.terminate()
    project.finish(process, None)
    assert project.status()["state"] == "succeeded"


def test_runs_that_start_together_ask_once_and_their_resume_warns_once(project):
    program(project, "git", f'echo "$*" >> asked; exec {shutil.which("git")} "$@"')
    words = ["--dir", project.dir, "--parallel", 2, "--sweep", "n=[1,2,3,4]", "c.yaml"]
    began = time.monotonic()
    project(*words)
    # An answer holds for 2 s at least.
    assert 1 <= (project.folder / "asked").read_text().count("diff-index") <= 1 + (time.monotonic() - began) // 2
    folders = sorted(path.parent for path in project.dir.glob("*/source.diff"))
    assert [project.status(folder)["source"]["commit"] for folder in folders] == [project.first] * 4
    for folder in folders[2:]:
        shutil.rmtree(folder)
    project.write("code.txt", "two\n")
    assert project("resume", project.dir).err.count("the code has changed since the sweep last ran") == 1


def test_an_edit_during_a_sweep_is_on_the_record_of_the_runs_after_it(project):
    waits = ["sh", "-c", "until [ -e go ]; do sleep 0.02; done", "${n}"]
    began = time.monotonic()
    process = project.start("exec", "--dir", project.dir, "--sweep", "n=[1,2,3]", *waits)
    wait_until((project.dir / "1-n=1/source.diff").exists)
    project.write("code.txt", "two\n")
    # Until the first answer has expired.
    time.sleep(max(2, 10 * (time.monotonic() - began)))
    project.write("go", "")
    err = project.finish(process).err
    assert err.count("the code has changed") == 1 and "during the sweep, before run 2 started" in err
    assert ["+two" in path.read_text() for path in sorted(project.dir.glob("*/source.diff"))] == [False, True, True]


def test_a_submitted_job_says_when_it_starts_with_other_code(project):
    program(project, "sbatch", "exit 127")
    project("submit", "--dir", project.dir, "c.yaml", status=2)
    assert not project.dir.exists()
    program(project, "sbatch", "echo 1")
    project("submit", "--dir", project.dir, "c.yaml")
    assert project.status()["source"] == {"commit": project.first, "dirty": False}
    project.write("code.txt", "two\n")
    assert "the code has changed since the job was submitted" in project("resume", project.dir).err


def test_a_python_job_has_its_interpreter_and_packages(jobrun):
    package = jobrun.folder / "site/My_Package-1.0.dist-info"
    package.mkdir(parents=True)
    jobrun.write("os.py", "raise SystemExit('the wrong module')")
    words = ["--python", sys.executable, "--env", "PYTHONPATH=site", jobrun.write("code/train.py", "")]
    jobrun("exec", "--dir", jobrun.dir, *words)
    facts = json.loads((jobrun.dir / "python.json").read_text())
    assert (facts["format"], facts["executable"], facts["version"]) == (1, sys.executable, sys.version.split()[0])
    assert (facts["packages"]["my-package"], facts["packages"]["pytest"]) == ("1.0", pytest.__version__)
    assert "warning" not in jobrun("resume", jobrun.dir).err
    package.rename(package.with_name("My_Package-2.0.dist-info"))
    assert "last started: my-package was 1.0, and is 2.0\n" in jobrun("resume", jobrun.dir).err
    assert json.loads((jobrun.dir / "python.2.json").read_text()) == facts


def test_the_record_is_made_while_the_logs_thread_starts(project):
    """Under the sanitizers, about one such fork in fifty came while that thread held the allocator's lock."""
    for turn in range(10):
        folders = [project.dir.with_name(f"run-{turn}-{index}") for index in range(4)]
        for process in [project.start("exec", "--dir", folder, "true") for folder in folders]:
            assert "has not answered" not in project.finish(process).err
        assert all((folder / "source.diff").exists() for folder in folders)
