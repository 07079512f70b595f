"""The command line of `jobrun exec`, with torchrun's flags."""

import subprocess

import pytest
from cluster import free_port
from harness import PEERS, ROOT, needs_torch
from programs import DUMP, dumps


def test_everything_after_the_program_is_untouched(jobrun):
    words = ["--log", "x", "--r=16", "--help", "-n", "3", "--", "${a}", "$(touch x) *", "", b"\xff"]
    jobrun("exec", "--nproc", 2, jobrun.write("dump.py", DUMP), *words)
    assert [dump["argv"] for dump in dumps(jobrun, 2)] == [[*words[:-1], "\udcff"]] * 2


@pytest.mark.parametrize("spelling, flag", [("hyphen", "--local-rank"), ("underscore", "--local_rank")])
def test_the_local_rank_is_passed_on_request(jobrun, spelling, flag):
    jobrun("exec", "-n2", "--pass-local-rank", spelling, jobrun.write("dump.py", DUMP), "a")
    assert dumps(jobrun, 2)[1]["argv"] == [f"{flag}=1", "a"]


def test_modules_pet_variables_and_harmless_flags(jobrun):
    jobrun.write("dump.py", DUMP)
    env = {
        "PET_NPROC_PER_NODE": "3",
        "PET_ROLE": "a",
        "PET_MODULE": "1",
        "PET_NO_PYTHON": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
    }
    jobrun(
        "exec",
        "--standalone",
        "--role=b",
        "--monitor_interval",
        1,
        "--nnodes",
        "1:1",
        "--log-dir",
        "logs",
        "dump",
        env=env,
    )
    assert dumps(jobrun, 3)[2].items() >= {"WORLD_SIZE": "3", "ROLE_NAME": "b", "OMP_NUM_THREADS": "1"}.items()
    assert "TORCHELASTIC_USE_AGENT_STORE" not in dumps(jobrun, 1)[0]
    assert len(list(jobrun.folder.glob("logs/*/rank?.log"))) == 3


@pytest.mark.parametrize(
    "words, expected",
    [
        (["--nnodes", "4:1", "true"], "with the smaller first"),
        (["--rdzv-backend", "etcd", "true"], "not supported"),
        (["--virtual-local-rank", "true"], "CUDA_VISIBLE_DEVICES"),
        (["--nprocs-per-node", "2", "true"], "did you mean --nproc-per-node?"),
        (["--nproc-per-node", "xpu", "true"], "a number from 1 to 1024"),
        (["--tee", "4", "true"], "--tee takes 0 to 3"),
        (["absent.py"], "there is no 'absent.py'"),
        (["-n", "2"], "no program given"),
    ],
)
def test_what_is_not_supported_is_refused_with_the_reason(jobrun, words, expected):
    assert expected in jobrun("exec", *words, status=2).err


@needs_torch
def test_every_flag_of_torchrun_is_known_and_documented(jobrun):
    usage = subprocess.run([PEERS / "torchrun", "--help"], capture_output=True, text=True).stdout.split("\n\n")[0]
    flags = {word.strip("[]") for word in usage.split() if word.startswith("[--")}
    assert len(flags) > 20
    for flag in flags:
        assert "unknown flag" not in jobrun("exec", flag, status=2).err
        assert f"`{flag}`" in (ROOT / "docs/exec.md").read_text()


@pytest.mark.parametrize(
    "flags, out, err",
    [
        ([], ["[rank 0] o", "[rank 1] o"], ["[rank 0] e", "[rank 1] e"]),
        (["-r", "3"], [], []),
        (["--redirects", "0:1,1:2"], ["[rank 1] o"], ["[rank 0] e"]),
        (["-r3", "--tee", "1", "--local-ranks-filter", "1"], ["[rank 1] o"], []),
        (
            ["--log-line-prefix-template", "${role_name}${local_rank}:"],
            ["default0:o", "default1:o"],
            ["default0:e", "default1:e"],
        ),
    ],
)
def test_flags_choose_what_is_shown_and_the_logs_get_all(jobrun, flags, out, err):
    result = jobrun("exec", "-q", "-n", 2, "--dir", jobrun.dir, *flags, "sh", "-c", "echo o; echo e >&2")
    assert (sorted(result.out.splitlines()), sorted(result.err.splitlines())) == (out, err)
    assert sorted(jobrun.log(1).split()) == ["e", "o"]


def test_sparks_flags_alone_start_main_py(jobrun):
    jobrun.write("main.py", DUMP)
    jobrun("exec", "--ngpu_per_node=2", "--exp_name", "x", "--bs = 4")
    assert dumps(jobrun, 2)[1]["argv"] == ["--local_rank=1", "--exp_name", "x", "--bs=4"]
    assert jobrun("exec", "--ngpu_per_node=1", "--no-python", "echo", "own").out == "own\n"


def test_a_newer_flag_takes_no_beginning_from_a_released_one(jobrun):
    assert jobrun("exec", "--in", "lo", "--no-python", "printenv", "GLOO_SOCKET_IFNAME").out == "lo\n"


def test_sparks_launch_script(jobrun):
    words = [
        "--main_py_relpath",
        jobrun.write("main.py", DUMP),
        "--device",
        "x",
        "--num_nodes=1",
        "--ngpu_per_node",
        2,
        "--bs = 4  --sbn --tag= a",
    ]
    err = jobrun("exec", *words).err
    assert dumps(jobrun, 2)[1]["argv"] == ["--local_rank=1", "--device", "x", "--bs=4", "--sbn=1", "--tag=a"]
    assert "initial arguments: --device x '--bs = 4" in err
    assert "final arguments: --device x --bs=4 --sbn=1" in err
    waiting = jobrun.start("exec", *words[:2], "--num_nodes=2", "--node_rank=1", "--master_address=127.0.0.1")
    assert "tcp://127.0.0.1:30001" in next(line for line in waiting.stderr if "waiting" in line)
    waiting.terminate()
    jobrun.finish(waiting, 143)


def test_with_a_sweep_the_words_are_templates(jobrun):
    axes = ["--sweep", "lr=[1e-3,0.5]", "--sweep=model.name=[a b]"]
    words = ["printf", "%s|", "--lr", "${lr}", "name=${model.name}", "\\${lr}", "$(touch x)", "1.10", "", "null"]
    result = jobrun("exec", "--dir", jobrun.dir, *axes, *words)
    assert result.out == "".join(f"--lr|{lr}|name=a b|${{lr}}|$(touch x)|1.10||null|\n" for lr in (0.001, 0.5))
    assert "warning" not in result.err
    assert "no such key" in jobrun("exec", *axes, "echo", "${rl}", status=2).err
    assert "not UTF-8" in jobrun("exec", *axes, "echo", b"\xff", status=2).err
    assert "no word has '${lr}'" in jobrun("exec", *axes, "echo", "--lr", "").err
    assert "--master-port" in jobrun("exec", *axes, "--parallel=2", "--master-port", free_port(), "true", status=2).err


def test_swept_words_reach_the_program_as_typed_or_with_a_warning(jobrun):
    result = jobrun("exec", "--sweep", "v=[no,True,true,null,007,'3.10',3.10,1.0]", "echo", "${v}")
    assert result.out.split() == ["no", "True", "true", "null", "007", "3.10", "3.1", "1.0"]
    assert result.err.count("warning") == 1 and "3.10 is a number, and reaches the program as 3.1" in result.err


@pytest.mark.parametrize("sweep", [[], ["--sweep", "n=[1]"]])
def test_a_resume_can_change_the_interpreter(jobrun, sweep):
    for name, status in ("old", 1), ("new", 0):
        jobrun.write(name, f'#!/bin/sh\necho {name} "$@"; exit {status}')
        (jobrun.folder / name).chmod(0o755)
    words = ["--dir", jobrun.dir, "--python", "./old", *sweep, jobrun.write("t.py", ""), "${n}" if sweep else 1]
    assert jobrun("exec", *words, status=1).out == "old -u t.py 1\n"
    assert jobrun("resume", jobrun.dir, "--python", "./new").out.endswith("new -u t.py 1\n")


def test_a_sweep_of_programs_goes_side_by_side_and_is_resumed(jobrun):
    jobrun.write("a.py", "import sys; print(*sys.argv)")
    jobrun.write("b.py", "import os, sys; print(*sys.argv); sys.exit(os.environ['JOBRUN_RESUMED'] == '0')")
    words = ["--dir", jobrun.dir, "--parallel", 2, "--sweep", "s=[a,b]", "--pass-local-rank=hyphen", "${s}.py", "-${s}"]
    lines = ["[run 1] a.py --local-rank=0 -a", "[run 2] b.py --local-rank=0 -b"]
    assert sorted(jobrun("exec", *words, status=1).out.splitlines()) == lines
    assert jobrun("resume", jobrun.dir).out.splitlines() == lines[1:]
