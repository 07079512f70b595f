"""`jobrun.process`."""

import signal
from collections import Counter

import pytest
from harness import wait_until

RUN = 'local run = require("jobrun.process").run; '


def outcome(jobrun, command):
    return jobrun("-q", "-n", 1, jobrun.job(f"{RUN}print(run {command})"))


def test_words_reach_the_program_untouched_and_its_output_comes_back_whole(jobrun):
    result = outcome(jobrun, r'{ "printf", "%s|\\0\n", "a b", "$HOME; *", "", 3, 0.1 }')
    assert result.out == "a b|\0\n$HOME; *|\0\n|\0\n3|\0\n0.1|\0\n\n"


@pytest.mark.parametrize(
    "command, expected",
    [
        ('{ "false" }', "'false' exited with status 1\t1"),
        ('{ "sh", "-c", "echo out; echo why >&2; exit 3" }', "'sh' exited with status 3: why\t3"),
        ('{ "sh", "-c", "kill -9 $$" }', "'sh' was killed by SIGKILL\t137"),
        ('{ "no-such-tool" }', "cannot run 'no-such-tool': No such file or directory\t127"),
        ('{ "./job.lua" }', "cannot run './job.lua': Permission denied\t126"),
    ],
)
def test_a_failure_gives_nil_a_message_and_a_status(jobrun, command, expected):
    assert outcome(jobrun, command).out == f"nil\t{expected}\n"


def test_much_output_on_both_streams_blocks_nothing(jobrun):
    script = "yes err | head -c 300000 >&2; head -c 20000000 /dev/zero; echo last >&2"
    body = f'{RUN}print(#run {{ "sh", "-c", "{script}" }}, #select(2, run {{ "sh", "-c", "{script}; false" }}) < 1100)'
    result = jobrun.run(1, jobrun.job(body))
    assert result.out == "20000000\ttrue\n"
    assert Counter(result.err.splitlines()) == {"[rank 0] err": 150000, "[rank 0] last": 2}


def test_it_waits_for_the_exit_and_not_for_the_end_of_the_streams(jobrun):
    assert outcome(jobrun, '{ "sh", "-c", "sleep 1000 & echo started" }').out == "started\n\n"
    assert outcome(jobrun, '{ "sh", "-c", "exec >&- 2>&-; sleep 0.2; exit 4" }').out.endswith("\t4\n")


def test_every_hook_starts_it_with_default_signals_and_no_input(jobrun):
    check = RUN + 'io.write(assert(run { "grep", "-h", "^Sig[BI]", "/proc/self/status", "-" }))'
    job = jobrun.job(check, configure=check, setup=check, teardown=check, finish=check)
    jobrun.write("input", "SigInput\n")

    def disturb_signals():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        for number in signal.SIGHUP, signal.SIGCHLD, signal.SIGVTALRM:
            signal.signal(number, signal.SIG_IGN)

    clean = "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"
    with open(jobrun.folder / "input") as typed:
        assert jobrun.run(1, job, preexec_fn=disturb_signals, stdin=typed).out == clean * 5
    assert clean in jobrun("show", job, preexec_fn=disturb_signals).err


def test_no_descriptor_or_child_is_left(jobrun):
    body = """
        local function held() return #require("jobrun.files").glob "/proc/self/fd/*" end
        local before = held()
        collectgarbage "stop"
        for _ = 1, 20 do run { "true" }; run { "no-such-tool" } end
        print(held() - before, io.open("/proc/thread-self/children"):read "a")
    """
    assert jobrun.run(1, jobrun.job(RUN + body)).out == "0\t\n"


WAIT = """run { "sh", "-c", "trap '' TERM; echo $$ >pid.tmp; mv pid.tmp pid; exec sleep 1000" }"""
TEARDOWN = RUN + 'print(run { "echo", "alive:" }, io.open("/proc/" .. io.open("pid"):read "n") ~= nil)'


@pytest.mark.parametrize("wait", [WAIT, f"coroutine.wrap(function() {WAIT} end)()"], ids=["plain", "coroutine"])
def test_another_ranks_failure_ends_the_wait_and_the_program(jobrun, wait):
    body = f'{RUN}if ctx.rank == 0 then {wait} end\nwhile not io.open "pid" do ctx:sleep(0.01) end; error "root"'
    result = jobrun.run(2, jobrun.job(body, teardown=TEARDOWN), "--grace", 1000, status=1)
    assert "alive:\n\tfalse\n" in jobrun.log(0)
    assert "rank 1 on" in result.err


@pytest.mark.parametrize("hook", ["configure", "setup"])
def test_a_stop_ends_the_wait(jobrun, hook):
    process = jobrun.start(jobrun.job("", **{hook: RUN + WAIT}), "--grace", 1000)
    wait_until((jobrun.folder / "pid").exists)
    process.terminate()
    jobrun.finish(process, 143)


def test_wrong_arguments_are_errors_of_the_callers_line(jobrun):
    cases = {
        '"ls -l"': "found text; no shell splits it",
        "": "found nil",
        "{}": "the first word must name a program",
        '{ "" }': "the first word must name a program",
        '{ "ls", { "-l" } }': "word 2 must be text or a number, and is a table",
        '{ "ls", nil, "-l" }': "word 2 is nil",
        r'{ "ls", "a\0b" }': "word 2 has a zero byte",
        '{ "ls", cwd = "/" }': "the list takes only words, and has the key 'cwd'",
        '{ "ls" }, "-l"': "takes one list, with all the words, and no options",
    }
    body = RUN + "\n".join(f"print(pcall(function() run({arguments}) end))" for arguments in cases)
    lines = jobrun.run(1, jobrun.job(body)).out.splitlines()
    assert len(lines) == len(cases)
    for number, (line, expected) in enumerate(zip(lines, cases.values()), start=2):
        assert line.startswith(f"false\tjob.lua:{number}: ") and expected in line
