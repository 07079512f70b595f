"""--hosts, through a real sshd on each host."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from cluster import FACTS, facts
from harness import BINARY, needs_ssh, wait_until

pytestmark = needs_ssh

WAIT = """
    if ctx.local_rank == 0 then os.execute "setsid sleep 1000 &" end
    ctx:should_stop()
    print(("ready %d: %s"):format(ctx.attempt, table.concat(ctx.comm:allgather_value(io.popen("hostname"):read "l"))))
    repeat ctx:sleep(0.01) until ctx:should_stop() or ctx.comm:allreduce(io.open "enough" and 1 or 0) > 0
    print "done"
"""


def flags(jobrun, hosts, names="h0,h1"):
    return ["--dir", jobrun.dir, "--ssh", hosts.ssh, "--hosts", names]


def hide_jobrun(hosts, name):
    hosts.run_on(name, "mount", "--bind", "/dev/null", BINARY)


def cut(hosts, name, match="iifname wire"):
    rules = f"table inet cut {{\nchain input {{ type filter hook input priority 0; {match} drop; }}\n}}\n"
    hosts.run_on(name, "nft", "-f", "-", input=rules.encode())


def test_one_command_runs_a_job_on_every_host_and_shows_all_output_once(jobrun, hosts):
    job = jobrun.job(
        FACTS + 'print(io.popen("hostname"):read "l"); io.stderr:write "note\\n"',
        'size = "${run:world_size}"',
        configure='print "configured"',
    )
    result = jobrun(*flags(jobrun, hosts, "h0,root@h1:3,h2"), "-n", 1, "--print", "all", job)
    assert facts(jobrun, "rank", "node_rank", "sum") == [(0, 0, 5), (1, 1, 5), (2, 1, 5), (3, 1, 5), (4, 2, 5)]
    assert jobrun.stored_config()["size"] == 5
    lines = [f"[rank {rank}] {host}" for rank, host in enumerate(["h0", "h1", "h1", "h1", "h2"])]
    assert sorted(result.out.splitlines()) == [*lines, "configured"]
    assert [result.err.count(part) for part in ("] note\n", "jobrun: ", "5 ranks on 3 nodes")] == [5, 2, 1]


def test_a_failure_is_reported_once_with_its_host_and_status(jobrun, hosts):
    script = jobrun.write("a.sh", '[ "$RANK" = 1 ] && exit 7; exec sleep 1000')
    result = jobrun("exec", *flags(jobrun, hosts), "--nnodes", 2, "sh", script, status=7)
    assert result.err.count("rank 1") == 1 and "h1" in result.err
    assert jobrun.status()["cause"]["host"] == "h1"


def test_words_and_variables_arrive_as_they_are_and_on_no_command_line(jobrun, hosts):
    words = ["$(touch hacked)", "a'b\"c\\", "", "two\nlines", "*;`touch hacked`"]
    jobrun.env.update(NCCL_DEBUG="it's $HOME", MY_DATA="read", UNRELATED="x", JOBRUN_TOKEN="hush-hush")
    folder = jobrun.folder / "it's a $(folder)"
    script = """
        import json, os, sys, time
        names = "NCCL_DEBUG", "DATA", "UNRELATED", "JOBRUN_TOKEN"
        print(json.dumps([os.getcwd(), sys.argv[1:], *map(os.environ.get, names)]))
        while not os.path.exists("enough"):
            time.sleep(0.01)
    """
    jobrun.write(f"{folder.name}/show.py", script)
    jobrun.write(
        f"{folder.name}/job.yaml",
        "command: [python3, -u, show.py]\nlaunch: {print: all, env: {DATA: '${env:MY_DATA}'}}",
    )
    jobrun.wrapper = hosts.login(folder)
    front = jobrun.start(*flags(jobrun, hosts), "job.yaml", "--", *words)
    jobrun.wait_for_logs(2, "]\n")
    for pid in [*jobrun.processes(), *hosts.processes("h0"), *hosts.processes("h1")]:
        line = Path(f"/proc/{pid}/cmdline").read_bytes()
        assert b"hush" not in line and b"it's $HOME" not in line
        assert b"hacked" not in line or not line.startswith((b"ssh", b"sh", b"bash"))
    (folder / "enough").touch()
    jobrun.finish(front)
    assert json.loads(jobrun.log(1)) == [str(folder), words, "it's $HOME", "read", None, None]
    assert not list(jobrun.folder.rglob("hacked")) and not list(hosts.folder.rglob("hacked"))


def test_a_sweep_and_its_resume_use_the_hosts_of_the_description(jobrun, hosts):
    jobrun.write("machines", "\ufeff# two\r\nh1 slots=2\r\n\r\nh2:1 # small\r\n".encode())
    keys = f'sweep = {{ x = {{ 1, 2 }} }}, x = 0, launch = {{ hostfile = "machines", ssh = "{hosts.ssh}" }}'
    job = jobrun.job("assert(ctx.opt.x == 1 or ctx.resumed); print(ctx.opt.x, ctx.world_size)", keys)
    assert jobrun("--dir", jobrun.dir, job, status=1).out == "1\t3\n"
    assert jobrun("resume", jobrun.dir).out == "2\t3\n"
    (first,) = jobrun.dir.glob("*x=1")
    assert jobrun("resume", first, "--hosts", "h0").out == "1\t1\n"
    assert jobrun.status(first)["host"] == "h0"


def test_a_fault_in_the_job_is_told_once_and_one_hosts_with_its_name(jobrun, hosts):
    result = jobrun(*flags(jobrun, hosts, "h0,h1,h2"), jobrun.job("", "a = '${b}'"), status=2)
    assert result.err.startswith("jobrun: h0: job.lua") and result.err.count("\n") == 1
    job = jobrun.job("", configure='assert(io.popen("hostname"):read "l" ~= "h2", "no data")')
    result = jobrun(*flags(jobrun, hosts, "h0,h1,h2"), job, status=2)
    assert result.err.startswith("jobrun: h2: ") and "no data" in result.err
    assert not jobrun.dir.exists()


def test_each_host_that_is_out_of_reach_is_one_line(jobrun, hosts):
    hosts.run_on("h1", "mount", "--bind", "/dev/null", hosts.folder / "key.pub")
    result = jobrun(*flags(jobrun, hosts, "h0,h1,nobody,unknown"), jobrun.job(""), status=1)
    password, silent, unknown = sorted(result.err.splitlines())
    assert password.startswith("jobrun: h1: ") and "Permission denied" in password and "set up a key" in password
    assert silent.startswith("jobrun: nobody: connect to host nobody port 22")
    assert unknown.startswith("jobrun: unknown: Could not resolve")
    assert not jobrun.dir.exists()


@pytest.mark.parametrize("lacking", ["h0", "h1"])
def test_a_missing_directory_is_one_line(jobrun, hosts, lacking):
    jobrun.write("project/job.yaml", "command: ['true']")
    hosts.run_on(lacking, "mount", "-t", "tmpfs", "none", jobrun.folder)
    jobrun.wrapper = hosts.login(jobrun.folder / "project")
    (line,) = jobrun(*flags(jobrun, hosts), "job.yaml", status=2).err.splitlines()
    assert line.startswith(f"jobrun: {lacking}: cannot enter the working directory {jobrun.folder}/project")


def test_a_host_without_this_jobrun_gets_a_copy_that_leaves_no_file(jobrun, hosts):
    hide_jobrun(hosts, "h1")
    (hosts.folder / "home/.bashrc").write_text(f"printf 'Welcome!'; export XDG_RUNTIME_DIR={jobrun.folder}/noexec\n")
    (jobrun.folder / "noexec").mkdir()
    hosts.run_on("h1", "mount", "-t", "tmpfs", "-o", "noexec", "none", jobrun.folder / "noexec")
    job = jobrun.job('print(io.popen("readlink /proc/$PPID/exe"):read "l")')
    result = jobrun(*flags(jobrun, hosts), job)
    assert result.out == f"{BINARY}\n"
    assert jobrun.log(1).startswith("/tmp/jobrun.") and jobrun.log(1).endswith(" (deleted)\n")


def test_a_copy_that_cannot_run_is_one_line(jobrun, hosts):
    hide_jobrun(hosts, "h1")
    libraries = subprocess.run(["ldd", BINARY], capture_output=True, text=True, check=True).stdout
    (library,) = (word for word in libraries.split() if "/libjansson" in word)
    hosts.run_on("h1", "mount", "--bind", "/dev/null", library)
    (line,) = jobrun(*flags(jobrun, hosts), jobrun.job(""), status=1).err.splitlines()
    assert line.startswith("jobrun: h1: a copy of this jobrun can't run there") and "libjansson" in line


def test_ctrl_c_stops_all_ranks_at_an_agreed_step(jobrun, hosts):
    front = jobrun.start(*flags(jobrun, hosts), "--nodes", "1:2", jobrun.job(WAIT))
    jobrun.wait_for_logs(2)
    front.send_signal(signal.SIGINT)
    assert "to go on: jobrun resume" in jobrun.finish(front, 130).err
    assert "done" in jobrun.log(1) and (jobrun.status()["state"], jobrun.status()["attempts"]) == ("stopped", 1)


@pytest.mark.parametrize("victims", [["jobrun"], ["jobrun:node"], ["jobrun", "jobrun:node"], ["ssh"]])
def test_nothing_stays_when_the_command_is_killed(jobrun, hosts, victims):
    front = jobrun.start(*flags(jobrun, hosts), jobrun.job(WAIT))
    jobrun.wait_for_logs(2)
    assert "sleep" in hosts.processes("h1").values()
    for pid, name in jobrun.processes().items():
        if name in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert jobrun.finish(front, None).returncode != 0
    wait_until(lambda: not jobrun.processes() and jobrun.status()["state"] != "running")


def test_nothing_stays_when_the_command_is_cut_off(jobrun, hosts):
    front = jobrun.start(*flags(jobrun, hosts), "--heartbeat-timeout", 2, jobrun.job(WAIT))
    jobrun.wait_for_logs(2)
    for name in "h0", "h1":
        cut(hosts, name, "ip saddr 192.0.2.254")
    assert "h0: the ssh connection was lost: nothing was heard" in jobrun.finish(front, 1).err
    for name in "h0", "h1":
        wait_until(lambda name=name: set(hosts.processes(name).values()) <= {"sshd", "sshd-session"})
        hosts.kill_processes(name)


def test_a_spare_replaces_a_lost_host_which_comes_back_as_a_spare(jobrun, hosts):
    front = jobrun.start(
        *flags(jobrun, hosts, "h0,h1,unknown,h2"), "--nodes", "2:2", "--last-call", 1, jobrun.job(WAIT)
    )
    jobrun.wait_for_logs(1, "ready 0: h0h")
    lost = jobrun.log(0).split()[-1][2:]
    (spare,) = {"h1", "h2"} - {lost}
    hosts.kill_processes(lost)
    jobrun.wait_for_logs(1, f"ready 1: h0{spare}")
    wait_until(lambda: "jobrun:node" in hosts.processes(lost).values(), "its return")
    jobrun.write("enough", "")
    said = jobrun.finish(front).err
    assert said.count("warning: unknown: ") == 1 and f"on {lost} was lost" in said


def test_a_job_of_fixed_size_restarts_with_the_host_that_it_lost(jobrun, hosts):
    front = jobrun.start(*flags(jobrun, hosts), "--max-restarts", 1, jobrun.job(WAIT))
    jobrun.wait_for_logs(2)
    hosts.kill_processes("h1")
    jobrun.wait_for_logs(2, "ready 1: h0h1")
    jobrun.write("enough", "")
    jobrun.finish(front)


def test_much_input_and_output_pass_whole_through_a_slow_reader(jobrun, hosts):
    content = "".join(f"line {number} {'x' * (number % 200)}\n" for number in range(60000))
    jobrun.write("input", content)
    job = jobrun.job('io.write(ctx.rank == 1 and io.read "a" or io.open("input"):read "a")')
    with open(jobrun.folder / "input") as stdin:
        front = jobrun.start(*flags(jobrun, hosts), "--stdin", 1, "--print", "all", job, stdin=stdin)
    jobrun.wait_for_logs(2, "line 1000 ")
    lines = jobrun.finish(front).out.splitlines(keepends=True)
    for rank in range(2):
        assert "".join(line[9:] for line in lines if line.startswith(f"[rank {rank}] ")) == content


def test_the_doctor_checks_each_host_and_the_links_between_them(jobrun, hosts):
    hide_jobrun(hosts, "h1")
    cut(hosts, "h2", "ip saddr 192.0.2.1")
    result = jobrun("doctor", "--ssh", hosts.ssh, "--hosts", "h0,h1,h2,unknown", status=1)
    first, second, third, unknown, verdict = result.out.split("\n\n")
    assert "it reaches h1 at 192.0.2.2" in first and "PROBLEM: it can't reach h2" in first
    assert "is right" in second and "h0 at 192.0.2.1 and h2 at 192.0.2.3" in second and "PROBLEM" not in second
    assert "it can't reach h0" in third and "Could not resolve" in unknown
    assert verdict == "3 problems on 4 hosts\n"


@pytest.mark.parametrize(
    "words, size",
    [
        (["--nnodes=2", "--master-addr=h1"], "2"),
        (["--nnodes=1:2", "--rdzv-backend=c10d", "--rdzv-endpoint=h1:29400"], "2"),
        (["--master-addr=localhost"], "2"),
        (["--standalone"], "1"),
    ],
)
def test_torchruns_address_flags_give_way_to_the_first_host(jobrun, hosts, words, size):
    jobrun("exec", *flags(jobrun, hosts), *words, "sh", "-c", "echo $WORLD_SIZE $MASTER_ADDR")
    assert jobrun.log(int(size) - 1).split() == [size, "192.0.2.1" if size == "2" else "127.0.0.1"]


def test_the_advice_after_a_stop_works_without_a_shared_disk_and_without_the_spare(jobrun, hosts):
    (jobrun.folder / "runs").mkdir()
    for name in hosts.names:
        hosts.run_on(name, "mount", "-t", "tmpfs", "none", jobrun.folder / "runs")
    jobrun.dir = jobrun.folder / "runs/a"
    job = jobrun.job("print(ctx.resumed); ctx:sleep(ctx.resumed and 0 or 1000)")
    front = jobrun.start(*flags(jobrun, hosts, "h0,h1,h2"), "--nodes", "2:2", job)
    assert front.stdout.readline() == "false\n"
    front.terminate()
    advice = shlex.split(jobrun.finish(front, 143).err.split("to go on: jobrun")[1])
    result = jobrun(*advice, "--last-call", 0)
    assert result.out == "true\n"


def test_a_resume_has_the_variables_of_its_hooks_the_umask_and_the_last_list_of_hosts(jobrun, hosts):
    jobrun.env["MY_DATA"] = "here"
    job = jobrun.job('print(os.getenv "MY_DATA", io.popen("hostname; umask"):read "a")')
    jobrun("--dir", jobrun.dir, "--ssh", hosts.ssh, "--hostfile", jobrun.write("machines", "h0"), job)
    for words in ["--hosts", "h2"], []:
        assert jobrun("resume", jobrun.dir, *words, umask=0o077).out.split() == ["here", "h2", "0077"]
