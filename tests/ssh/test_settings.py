"""Which hosts a job is for. `ssh` here only notes how it was called."""

import pytest

NOTE = 'for word; do [ "$word" = -T ] || printf "%s|" "$word"; done >> "calls.$$"; exit 255'


def calls(jobrun, *words, status=1, **options):
    jobrun.write("bin/ssh", f"#!/bin/sh\n{NOTE}\n")
    (jobrun.folder / "bin/ssh").chmod(0o755)
    jobrun.env["PATH"] = f"{jobrun.folder}/bin:{jobrun.env['PATH']}"
    jobrun(*words, status=status, **options)
    return sorted(path.read_text().split("|exec sh")[0] for path in jobrun.folder.glob("calls.*"))


def hosts_in(lines):
    return [line.split("|")[-1] for line in lines]


@pytest.mark.parametrize(
    "launch, words, expected",
    [
        ("{hosts: [a, 'me@b:2', '[fd00::1]:4']}", [], ["a", "fd00::1", "me@b"]),
        ("{hosts: 'a, b, a'}", [], ["a", "b"]),
        ("{hosts: '${env:NOWHERE,a}'}", [], ["a"]),
        ("{hostfile: machines}", ["--hosts", "a,b"], ["a", "b"]),
        ("{hosts: a}", ["--hostfile", "machines"], ["m1", "m2", "m3"]),
        ("{hostfile: machines}", ["--nodes", 2], ["m1", "m2"]),
        ("{dialect: hydra}", ["--hosts", "a,b:2"], ["a", "b"]),
    ],
)
def test_hosts_come_from_the_last_layer_that_names_them(jobrun, launch, words, expected):
    jobrun.write("machines", "m1\nm1\nm2 slots = 2 max-slots=4\nm3:8".encode("utf-16"))
    job = jobrun.write("job.yaml", f"command: ['true']\nlaunch: {launch}")
    assert hosts_in(calls(jobrun, job, *words)) == expected


def test_the_users_own_options_come_first(jobrun):
    (line,) = calls(jobrun, "--ssh", "ssh -o 'ProxyCommand=a b' -p \"22\"", "--hosts", "a", jobrun.job(""))
    assert line.startswith("-o|ProxyCommand=a b|-p|22|-o|BatchMode=yes|")


def test_a_jobs_own_key_of_that_name_keeps_its_flag(jobrun):
    assert jobrun("-q", jobrun.job("print(ctx.opt.hosts)", "hosts = 'a'"), "--hosts", "b").out == "b\n"


def test_a_launcher_beats_the_hosts_of_a_file_but_not_those_that_were_typed(jobrun):
    job, env = jobrun.job("print(ctx.launcher)", "launch = { hosts = 'a' }"), {"RANK": "0", "WORLD_SIZE": "1"}
    result = jobrun(job, env=env)
    assert result.out == "env\n" and "so these are not used" in result.err
    assert hosts_in(calls(jobrun, "--hosts", "b", job, env=env)) == ["b"]


@pytest.mark.parametrize(
    "words, expected",
    [
        (["--hosts=-oProxyCommand=x"], "is no host"),
        (["--hosts", "a;b"], "is no host"),
        (["--hosts", ","], "found none"),
        (["--hosts", "a:0"], "a: expected from 1 to"),
        (["--hosts", "a:22022"], "a port belongs in ssh's own config"),
        (["--hosts", ",".join(f"h{number}" for number in range(5000))], "more than 4096 hosts"),
        (["--hosts", "a", "--hostfile", "machines"], "launch.hosts is set too"),
        (["--hosts", "a", "--nodes", "2:4"], "needs 2 nodes, and has 1 host"),
        (["--hosts", "a,b", "--node-rank", 1], "the order of the hosts"),
        (["--hosts", "a", "--ssh", "ssh 'open"], "quotes closed"),
        (["--hostfile", "machine"], "did you mean 'machines'"),
        (["--hostfile", "machines"], "machines:2: unexpected 'gpus=4'"),
        (["--hostfile", "/dev/null"], "names no host"),
        (["--sweep", "+launch.hosts=[a,b]"], "hosts are reached before a sweep"),
    ],
)
def test_bad_hosts_are_refused(jobrun, words, expected):
    jobrun.write("machines", "a\nb gpus=4\n")
    assert expected in jobrun(*words, jobrun.job(""), status=2).err


def test_a_missing_ssh_is_named(jobrun):
    assert "cannot run 'no-ssh'" in jobrun("--ssh", "no-ssh", "--hosts", "a", jobrun.job(""), status=1).err
