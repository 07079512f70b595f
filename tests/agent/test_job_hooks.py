"""What each job hook gets, and what it can do."""

import json

import pytest
from cluster import run_nodes
from harness import needs_mpi, wait_until
from hook_jobs import lua_job, shell_job, table_of
from other_launchers import MPIRUN

FACTS = "print(job.attempt, job.resumed, job.node_rank, job.nodes, job.world_size, job.opt.a, job.dir)"


@pytest.mark.parametrize("make, body", [(shell_job, "exit 1"), (lua_job, "error 'x'")])
def test_prepare_runs_on_each_node_before_each_attempt_in_one_lua_state(jobrun, make, body):
    job = make(jobrun, body, "a = 5", prepare=f"count = (count or 0) + 1; io.write(count, ' '); {FACTS}")
    nodes = run_nodes(jobrun, (1, 2), "--dir", jobrun.dir, "--max-restarts", 1, job, status=1)
    for index, node in enumerate(nodes):
        assert node.out == "".join(
            f"{attempt + 1} {attempt}\t{resumed}\t{index}\t2\t3\t5\t{jobrun.dir}\n"
            for attempt, resumed in enumerate(["false", "true"])
        )


def test_no_rank_starts_before_every_node_has_prepared_and_that_time_counts_for_nothing(jobrun):
    prepare = 'if job.node_rank == 1 then os.execute "sleep 4"; io.open("staged", "w"):close() end'
    job = lua_job(jobrun, 'assert(io.open "staged")', prepare=prepare)
    run_nodes(jobrun, (1, 1), job, "--stall-timeout", 3, "--collective-timeout", 3)


@needs_mpi
def test_prepare_runs_once_on_a_node_whose_ranks_another_launcher_started(jobrun):
    job = lua_job(jobrun, 'assert(io.open "log")', prepare='io.open("log", "a"):write("x"):close()')
    jobrun(job, wrapper=[*MPIRUN["pmi"], "-n", "3"])
    assert (jobrun.folder / "log").read_text() == "x"


def test_job_hooks_run_neither_on_show_nor_at_submission(jobrun):
    job = shell_job(jobrun, "true", prepare='io.open("ran", "w")')
    assert "hooks" not in jobrun.show(job)
    jobrun("show", "--raw", job)
    jobrun("submit", "--dry-run", job)
    assert not (jobrun.folder / "ran").exists()


def test_an_error_in_prepare_fails_the_attempt_in_its_nodes_name(jobrun):
    job = shell_job(jobrun, "touch started", prepare='assert(job.node_rank == 0, "no room")')
    for node in run_nodes(jobrun, (1, 1), "--dir", jobrun.dir, job, status=1):
        assert f"node 1 ({jobrun.status()['host']}): the job hook prepare failed: job.lua:2: no room" in node.err
    assert jobrun.status()["cause"]["kind"] == "hook"
    assert not (jobrun.folder / "started").exists()


def test_before_command_changes_each_ranks_words_and_variables(jobrun):
    hook = """
        assert(process.env.RANK == tostring(process.rank) and process.env.GONE == "x" and process.command[4] == "given")
        table.insert(process.command, "$(a b) " .. process.local_rank); process.env.NEW, process.env.GONE = job.attempt, nil
    """
    job = shell_job(
        jobrun, 'echo "$1|$NEW|${GONE-unset}"'.replace("${", "\\${"), before_command=hook.replace("\n", " ")
    )
    run_nodes(jobrun, (1, 2), "--dir", jobrun.dir, job, "--", "given", env={"GONE": "x"})
    assert [jobrun.log(rank) for rank in range(3)] == [f"$(a b) {local}|0|unset\n" for local in (0, 0, 1)]


@pytest.mark.parametrize(
    "body, expected",
    [
        ("process.command = {}", "process.command must be a list that starts with a program"),
        ("process.command[9] = 'x'", "process.command[4] must be text or a number, and is a nil"),
        ("process.env.A = {}", "process.env.A must be text or a number"),
        ("process.env['A=B'] = 1", "'A=B' is no name of a variable"),
    ],
)
def test_a_command_that_cannot_be_is_named(jobrun, body, expected):
    err = jobrun.run(1, shell_job(jobrun, "true", before_command=body), status=1).err
    assert "the job hook before_command failed: job.lua:2: " in err and expected in err


def test_a_stop_ends_a_program_that_a_job_hook_runs(jobrun):
    hook = """require("jobrun.process").run { "sh", "-c", "touch started; sleep 1000" }"""
    process = jobrun.start("--grace", 1000, shell_job(jobrun, "touch ran", prepare=hook))
    wait_until((jobrun.folder / "started").exists, "the hook's program")
    process.terminate()
    jobrun.finish(process, 143)
    assert not (jobrun.folder / "ran").exists()


def test_on_output_gets_all_of_rank_0s_lines_in_order_and_none_of_an_earlier_start(jobrun):
    script = "seq 20000; sleep 0.1; echo; sleep 0.1; printf 'no newline' >&2"
    hook = 'seen = seen or io.open("seen", "w"); seen:write(line, "|")'
    jobrun.run(2, shell_job(jobrun, script, on_output=hook))
    expected = "|".join([*map(str, range(1, 20001)), "", "no newline", ""])
    assert (jobrun.folder / "seen").read_text() == expected
    jobrun("resume", jobrun.dir)
    assert (jobrun.folder / "seen").read_text() == expected


def test_on_metrics_gets_every_line_but_its_own_and_those_of_an_earlier_start(jobrun):
    script = """echo '{"step": 1, "loss": NaN}' >> $JOBRUN_DIR/metrics.jsonl; echo junk >> $JOBRUN_DIR/metrics.jsonl; echo 7 >&2"""
    hooks = dict(
        on_output="job:log_metrics(2, { loss = tonumber(line) })",
        on_metrics="print(metrics.step, metrics.loss ~= metrics.loss); job:log_metrics(9, { seen = 1 })",
    )
    for words in ["-n", 1, "--dir", jobrun.dir, shell_job(jobrun, script, **hooks)], ["resume", jobrun.dir]:
        assert jobrun(*words).out == "1\ttrue\n2\tfalse\n"
    assert (jobrun.dir / "metrics.jsonl").read_text().count('"seen"') == 4


def test_a_nan_in_the_last_line_counts_though_the_hook_is_slow(jobrun):
    hook = 'os.execute "sleep 0.2"; if metrics.loss ~= metrics.loss then job:fail "diverged" end'
    job = lua_job(jobrun, "ctx:log_metrics(1, { loss = 1 }); ctx:log_metrics(2, { loss = 0 / 0 })", on_metrics=hook)
    assert "diverged" in jobrun.run(2, job, status=1).err
    assert jobrun.status()["cause"]["kind"] == "hook"


@pytest.mark.parametrize(
    "make, body",
    [
        (shell_job, "echo 5; sleep 1000"),
        (lua_job, "print(5); ctx:sleep(1000)"),
        (lua_job, "ctx:should_stop(); print(5); repeat ctx:sleep(0.01) until ctx:should_stop()"),
    ],
)
def test_succeed_ends_the_run_well_and_a_sweep_goes_on(jobrun, make, body):
    job = make(jobrun, body, "n = 0", on_output='count = (count or 0) + 1; job:succeed(("reached %d"):format(count))')
    assert "ended early: reached 1" in run_nodes(jobrun, (1, 1), "--dir", "sweep", job, "--sweep", "n=[1,2]")[0].err
    statuses = [jobrun.status(folder) for folder in jobrun.folder.glob("sweep/*-n=*")]
    assert [(status["state"], status["reason"]) for status in statuses] == [("succeeded", "reached 1")] * 2


@pytest.mark.parametrize("action, status", [("succeed", 0), ("fail", 1)])
def test_prepare_can_decide_before_any_rank_starts(jobrun, action, status):
    job = shell_job(jobrun, "touch started", prepare=f'job:{action} "decided"')
    assert "decided" in jobrun.run(1, job, status=status).err
    assert not (jobrun.folder / "started").exists()


@pytest.mark.parametrize(
    "decision, restarts, attempts", [('job.attempt < 2 and "restart"', 0, 3), ('"fail"', 2, 1), ("nil", 1, 2)]
)
def test_on_failure_decides_whatever_max_restarts_says(jobrun, decision, restarts, attempts):
    hook = f"print(failure.kind, failure.rank, failure.code, failure.message:match 'words', #failure.host > 0); return {decision}"
    job = shell_job(jobrun, "[ $RANK = 0 ] || { echo words >&2; exit 3; }", on_failure=hook)
    nodes = run_nodes(jobrun, (1, 1), "--dir", jobrun.dir, "--max-restarts", restarts, job, status=3)
    assert [node.out for node in nodes] == ["exit\t1\t3\twords\ttrue\n" * attempts, ""]
    assert jobrun.status()["attempts"] == attempts


def test_its_changes_hold_on_every_node_and_on_a_resume(jobrun):
    hook = 'job.opt.train.batch = job.opt.train.batch // 2; job.opt.note = "$" .. "{env:HOME}"; return "restart"'
    keys = 'train = { batch = 8 }, double = "${eval:${train.batch} * 2}"'
    job = shell_job(
        jobrun, "echo ${train.batch} ${double} ${rank:global}; [ ${train.batch} = 2 ]", keys, on_failure=hook
    )
    run_nodes(jobrun, (1, 1), "--dir", jobrun.dir, job)
    assert jobrun.log(1).endswith("2 4 1\n") and jobrun.log(0).endswith("2 4 0\n")
    assert jobrun.status()["attempts"] == 3
    stored = json.loads((jobrun.dir / "config.json").read_text())
    assert (stored["train"], stored["double"], stored["note"]) == ({"batch": 2}, 4, "${env:HOME}")
    assert sorted(path.name for path in jobrun.dir.glob("config.?.yaml")) == ["config.1.yaml", "config.2.yaml"]
    assert run_nodes(jobrun, (1, 1), jobrun.dir, command=["resume"])[0].out == "2 4 0\n"


def test_a_lua_rank_sees_them_too(jobrun):
    job = lua_job(
        jobrun, "assert(ctx.opt.sizes[2] == 3)", "sizes = { 1, 2 }", on_failure='job.opt.sizes[2] = 3; return "restart"'
    )
    run_nodes(jobrun, (1, 1), job)


@pytest.mark.parametrize(
    "body, expected",
    [
        ("job.opt.launch.nodes = 2; return 'restart'", "launch.nodes can't change while the job runs"),
        ("job.opt.launch.grace = 'long'; return 'restart'", "launch.grace"),
        ("job.opt.a = print; return 'restart'", "job.lua:2: job.opt.a: "),
        ("return 'retry'", "job.lua:2: it returned 'retry'"),
        ("error 'oops'", "the job hook on_failure failed: job.lua:2: oops"),
    ],
)
def test_a_mistake_in_on_failure_is_reported_beside_the_failure(jobrun, body, expected):
    assert expected in jobrun.run(1, shell_job(jobrun, "exit 3", on_failure=body), status=3).err
    assert (jobrun.status()["attempts"], jobrun.status()["cause"]["kind"]) == (1, "exit")


def test_exec_takes_a_file_of_them_which_a_resume_reads_again(jobrun):
    hooks = jobrun.write(
        "my/hooks.lua", "return " + table_of(before_command="table.insert(process.command, job.attempt)")
    )
    assert jobrun("exec", "--dir", jobrun.dir, "--hooks", hooks, "echo", "a").out == "a 0\n"
    assert jobrun("resume", jobrun.dir).out.endswith("a 0\n")
    (jobrun.folder / hooks).unlink()
    assert "my/hooks.lua, which is gone" in jobrun("resume", jobrun.dir, status=2).err
    assert "my/hooks.lua" in jobrun("exec", "--hooks", hooks, "true", status=2).err


def test_a_module_may_have_them_beside_its_helpers(jobrun):
    jobrun.write("mine.lua", "return { prepare = error, job = { name = 'x', prepare = function() print 'ok' end } }")
    assert jobrun.run(1, jobrun.write("c.yaml", "hooks: mine\ncommand: ['true']")).out == "ok\n"


@pytest.mark.parametrize(
    "hooks, expected",
    [
        ("job = { on_faliure = print }", "did you mean 'on_failure'"),
        ("on_failure = print", "it belongs in hooks.job"),
        ("job = print", "hooks.job: expected a table of functions"),
        ("job = { prepare = 1 }", "hooks.job.prepare: expected a function"),
    ],
)
def test_a_hook_in_the_wrong_place_is_refused(jobrun, hooks, expected):
    assert expected in jobrun.refusal(f"return {{ hooks = {{ {hooks} }} }}", name="c.lua")
