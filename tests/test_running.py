"""Hooks, ctx, seeds, the run directory, and commands."""

import json
import os
import re

import pytest
from harness import ROOT


def test_hello_example_greets_from_every_rank(jobrun):
    lines = jobrun("-n", 3, ROOT / "examples/hello.lua").out.splitlines()
    assert sorted(lines) == [f"[rank {r}] hello from rank {r} of 3; the sum is 6" for r in range(3)]


def test_help_and_version(jobrun):
    assert re.fullmatch(r"jobrun \d+\.\d+\.\d+\n", jobrun("--version").out)
    assert "--ranks-per-node" in jobrun("--help").out
    assert "usage:" in jobrun(status=2).err


@pytest.mark.parametrize("ranks", [1, 3])
def test_context_describes_the_rank(jobrun, ranks):
    job = jobrun.job("""
        local facts = {}
        for name, value in pairs(ctx) do facts[name] = name ~= "comm" and name ~= "opt" and value or nil end
        facts.is_main, facts.distributed, facts.resumed = ctx.is_main, ctx.distributed, ctx.resumed
        facts.RANK, facts.WORLD_SIZE = os.getenv "RANK", os.getenv "WORLD_SIZE"
        ctx:save_result({ facts }, ctx.dir, "facts")
    """)
    jobrun.run(ranks, job, "seed=4294967295", "--", "a b", "--help")
    everyone = json.loads((jobrun.dir / "facts.json").read_text())
    assert len({facts.pop("pid") for facts in everyone}) == ranks
    for rank, facts in enumerate(everyone):
        assert facts == dict(
            args=["a b", "--help"], dir=str(jobrun.dir), rank=rank, world_size=ranks, local_rank=rank,
            local_world_size=ranks, node_rank=0, nodes=1, is_main=rank == 0, distributed=ranks > 1, attempt=0,
            resumed=False, device="cpu", backend="builtin", launcher="jobrun", seed=2**32 - 1,
            rank_seed=(2**32 - 1 + rank) % 2**32, RANK=str(rank), WORLD_SIZE=str(ranks),
        )  # fmt: skip


def test_auto_is_one_cpu_rank_without_a_gpu(jobrun):
    assert jobrun(jobrun.job("print(ctx.world_size, ctx.device)")).out == "1\tcpu\n"


def test_hooks_run_in_order(jobrun):
    job = jobrun.job(
        'print("run", ctx.opt.added)',
        configure='print "configure"; opt.added = 7',
        setup='print "setup"',
        on_error='print "on_error"',
        teardown='print "teardown"',
        finish='print("finish", opt.added, status.state, status.exit_code)',
    )
    assert jobrun.run(2, job).out == "configure\nsetup\nrun\t7\nteardown\nfinish\t7\tsucceeded\t0\n"


def test_after_an_error_come_on_error_teardown_and_finish(jobrun):
    job = jobrun.job(
        "error({ code = 5 })",
        on_error='print("on_error", err.code)',
        teardown='print "teardown"',
        finish='print("finish", status.state, status.cause.rank)',
    )
    result = jobrun.run(1, job, status=1)
    assert result.out == "on_error\t5\nteardown\nfinish\tfailed\t0\n"
    assert '{"code": 5}' in result.err


@pytest.mark.parametrize("hook", ["setup", "teardown", "finish"])
def test_an_error_in_any_hook_fails_the_job(jobrun, hook):
    assert "broken hook" in jobrun.run(2, jobrun.job("", **{hook: 'error "broken hook"'}), status=1).err
    assert jobrun.status()["state"] == "failed"


def test_an_error_in_on_error_does_not_hide_the_first(jobrun):
    err = jobrun.run(1, jobrun.job('error "first"', on_error='error "second"', teardown='print "x"'), status=1).err
    assert err.index("first") < err.index("second")
    assert "x\n" in jobrun.log(0)


def test_network_and_hooks_are_found_beside_the_config_before_the_working_directory(jobrun):
    network = 'return {{ new = function(opt) return {{ train = function() print("{}", opt.size) end }} end, options = {{ size = {{ type = "integer", default = 3 }} }} }}'
    jobrun.write("exp/networks/net.lua", network.format("beside"))
    jobrun.write("networks/net.lua", network.format("cwd"))
    jobrun.write("networks/patchnet.lua", network.format("mine"))
    jobrun.write("my_hooks.lua", 'return { setup = function() print "hooked" end }')
    config = jobrun.write("exp/c.yaml", "network: net\nhooks: my_hooks")
    assert jobrun(config).out == "hooked\nbeside\t3\n"
    assert jobrun(config, "network=patchnet", "size=4").out == "hooked\nmine\t4\n"


@pytest.mark.parametrize(
    "name, content, expected",
    [
        ("c.lua", "return {\n  lr = = 1 }", "c.lua:2: unexpected symbol"),
        ("c.lua", "local x\nreturn x.y", "c.lua:2: attempt to index"),
        ("c.lua", "lr = 1", "returns nothing, and must return a table"),
        ("c.lua", "return { lr = 1 }", "nothing to run; give it a `network`, `hooks` or a `command`"),
        ("c.lua", "return { hooks = {\n stup = print } }", "c.lua:2: hooks.stup: no such hook"),
        ("c.lua", "return { hooks = { run = 3 } }", "expected a function"),
        ("c.lua", "return {\n\n f = print }", "c.lua:3: f: expected plain data, found a function"),
        ("c.lua", "local t = {}; t.t = t; return t", "contains itself"),
        ("c.lua", "return { a = { 1, nil, 3 } }", "item 2 is missing"),
        ("c.lua", b"\x1bLua", "binary chunk"),
        ("c.yaml", "network: patchnt", "did you mean 'patchnet'?"),
        ("c.yaml", "network: bad", "bad.lua:1: "),
        ("c.yaml", "network: empty", "must return a table with a function `new(opt, ctx)`"),
        ("c.yaml", "hooks: absent", "no module 'absent'"),
        ("c.yaml", "command: ls -l", "expected a list of words"),
        ("c.yaml", "command: [ls]\nlaunch: {stdin: 2}", "no rank 2"),
        ("c.yaml", "command: [ls]\nlaunch: {nodes: 2}", "no place where they meet"),
        ("c.py", "print(1)", "expected a .lua, .yaml, .yml or .json file"),
    ],
)
def test_a_bad_job_is_refused_before_anything_is_made(jobrun, name, content, expected):
    jobrun.write("networks/bad.lua", "return {{{")
    jobrun.write("networks/empty.lua", "return {}")
    assert expected in jobrun(jobrun.write(name, content), status=2).err
    assert not (jobrun.folder / "runs").exists()


def test_a_missing_config_suggests_the_nearest(jobrun):
    jobrun.write("train.yaml", "a: 1")
    assert "did you mean 'train.yaml'?" in jobrun("trian.yaml", status=2).err


def test_seeds_are_shared_distinct_repeatable_and_recorded(jobrun):
    job = jobrun.job('ctx:print(ctx.seed, ctx.rank_seed, math.random(1 << 40), os.getenv "JOBRUN_SEED")')

    def draws(*arguments):
        return [line.split()[2:] for line in sorted(jobrun("-n", 3, job, *arguments).out.splitlines())]

    fixed = draws("seed=0")
    assert fixed == draws("seed=0")
    assert [(row[0], row[1], row[3]) for row in fixed] == [("0", str(rank), "0") for rank in range(3)]
    assert len({row[2] for row in fixed}) == 3
    drawn = draws("--dir", jobrun.dir)
    assert drawn == draws(f"seed={jobrun.stored_config()['seed']}")
    assert drawn != draws("seed=null")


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


def test_save_result_joins_in_rank_order(jobrun):
    job = jobrun.job(r"""
        local part = ctx.rank == 1 and {} or { { rank = ctx.rank, text = "é\n\"\0\xff", by_class = { [0] = 0.5 } }, 1 << 62 }
        local path = ctx:save_result(part, "new/folder", "out")
        assert(io.open(path), "it exists on every rank once the call returns")
    """)
    jobrun.run(3, job)
    parts = [json.loads((jobrun.folder / f"new/folder/out_rank_{r}.json").read_text()) for r in range(3)]
    assert parts[0] == [{"rank": 0, "text": 'é\n"\0\\xFF', "by_class": {"0": 0.5}}, 2**62]
    assert parts[1] == []
    assert json.loads((jobrun.folder / "new/folder/out.json").read_text()) == parts[0] + parts[2]


def test_echo_names_its_caller(jobrun):
    assert re.fullmatch(
        r"\[\d\d-\d\d-\d\d:\d\d:\d\d\] \(job.lua, line2\)=> hi\n", jobrun(jobrun.job('ctx:echo "hi"')).out
    )


def test_a_command_gets_its_words_variables_and_config(jobrun):
    script = 'printf "%s|" "$RANK" "$WORLD_SIZE" "$SHARD" "$@"; test -n "$MASTER_PORT" && grep -c ^...lr.:.0.25 "$JOBRUN_CONFIG"'
    config = {
        "lr": 0.25,
        "sizes": [1, 2],
        "command": ["sh", "-c", script, "sh", "--lr=${lr}", "${sizes}", "r${rank:global}", "${env:ODD}"],
        "launch": {"env": {"SHARD": "${eval:${rank:local} * 10}"}},
    }
    odd = "$(touch x); ${rank:global}"
    jobrun.run(2, jobrun.write("c.json", json.dumps(config)), "--", "*", env={"ODD": odd})
    for rank in range(2):
        assert jobrun.log(rank) == f"{rank}|2|{rank * 10}|--lr=0.25|1|2|r{rank}|{odd}|*|1\n"


def test_a_command_is_expanded_after_configure(jobrun):
    job = 'return { lr = 1, command = { "echo", "${lr}" }, hooks = { configure = function(opt) opt.lr = 2; table.insert(opt.command, "r${rank:global}") end } }'
    assert jobrun(jobrun.write("c.lua", job)).out == "2 r0\n"


def test_a_missing_program_is_named(jobrun):
    assert (
        "cannot run 'no-such-program'" in jobrun(jobrun.write("c.yaml", "command: [no-such-program]"), status=127).err
    )


def test_a_failed_job_restarts_without_configure(jobrun):
    job = jobrun.job("print(ctx.attempt, ctx.resumed); assert(ctx.attempt == 2)", configure='print "configure"')
    assert jobrun.run(1, job, "--max-restarts", 5).out == "configure\n0\tfalse\n1\ttrue\n2\ttrue\n"
    assert jobrun.status()["attempts"] == 3


def test_a_users_config_json_is_not_replaced(jobrun):
    jobrun.write("run/config.json", "mine")
    assert "already holds a config.json" in jobrun.run(1, jobrun.write("c.yaml", "command: [ls]"), status=2).err


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_bound_ranks_share_out_the_cpus_that_the_job_was_given(jobrun, ranks):
    given, script = sorted(os.sched_getaffinity(0))[-2:], "import os; print(*os.sched_getaffinity(0))"
    wrapper = ["taskset", "-c", ",".join(map(str, given))]
    jobrun("exec", "-n", ranks, "--bind", "cores", "--dir", jobrun.dir, "python3", "-c", script, wrapper=wrapper)
    shares = [[int(cpu) for cpu in jobrun.log(rank).split()] for rank in range(ranks)]
    assert set(sum(shares, [])) == set(given)
    assert ranks == 1 or all(len(share) == 1 for share in shares)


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


def test_a_result_cannot_take_the_place_of_the_status(jobrun):
    job = jobrun.job('ctx:save_result({ 1 }, "elsewhere", "status"); ctx:save_result({ 1 }, ctx.dir, "status")')
    assert "status.json is the run directory's own file" in jobrun.run(1, job, status=1).err
    assert json.loads((jobrun.folder / "elsewhere/status.json").read_text()) == [1]
