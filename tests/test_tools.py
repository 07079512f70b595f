"""init, doctor, bench, the editors' files, Lua's ecosystem, and manners on a terminal."""

import json
import os
import pty
import re
import subprocess

import jsonschema
import pytest
import yaml
from cluster import run_nodes
from harness import ROOT

COMMANDS = ["show", "exec", "submit", "resume", "status", "bench", "doctor", "init", "generate"]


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


def test_doctor_finds_no_problem_without_a_gpu_and_names_one_when_there_is(jobrun):
    out = jobrun("doctor").out
    assert "on 2 ranks is right" in out
    assert out.endswith("no problems\n")
    assert "PROBLEM: " in jobrun("doctor", env={"RANK": "1"}, status=1).out


def test_doctor_reports_the_gpus(gpu):
    assert re.search(r"^GPUs +\d x .*\nNCCL +.*version", gpu("doctor").out, re.MULTILINE)


@pytest.mark.parametrize("counts, dtype", [([1], "float32"), ([3], "bfloat16"), ([2, 1], "int8")])
def test_bench_verifies_every_collective(jobrun, counts, dtype):
    words = ["--json", "seconds=0", "max_bytes=100000", "factor=32", f"dtype={dtype}"]
    rows = json.loads(run_nodes(jobrun, counts, *words, command=["bench"])[0].out)["results"]
    assert len({row["collective"] for row in rows}) == 10
    assert all(row["wrong"] == 0 and row["time_us"] > 0 for row in rows)
    assert not list(jobrun.folder.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(jobrun, command):
    assert f"\n  {command} " in jobrun("--help").out
    assert re.search(
        rf"^usage: jobrun {command}.*Example:\n  .*jobrun {command}", jobrun(command, "--help").out, re.DOTALL
    )


def test_the_annotations_follow_the_declarations(jobrun):
    assert jobrun("generate", "annotations").out == (ROOT / "lua/meta/job.lua").read_text()


@pytest.mark.parametrize(
    "path", sorted(set((ROOT / "lua/meta").glob("*.lua")) - {ROOT / "lua/meta/job.lua"}), ids=lambda path: path.stem
)
def test_the_annotations_name_every_function_written_in_c(jobrun, path):
    text = path.read_text()
    body = f"""
        local module = require "{text.split()[1]}"
        for _, names in ipairs {{ module, module.methods or module.zeros and getmetatable(module.zeros {{ 1 }}).__index }} do
          for name, value in pairs(names) do
            if type(value) == "function" and debug.getinfo(value).what == "C" then print(name) end
          end
        end
    """
    annotated = set(
        re.findall(r"^function \w+[.:](\w+)\(", text, re.MULTILINE)
        + re.findall(r"@field (\w+) (?:fun\(|jobrun\.(?:Unary|Binary|Reduction))", text)
    )
    assert set(jobrun.run(1, jobrun.job(body)).out.split()) == annotated


@pytest.mark.parametrize(
    "launch, is_valid",
    [
        ({"ranks_per_node": 2, "grace": 1.5, "stall_timeout": "off", "env": {"A": 1}, "dir": None}, True),
        ({"ranks_per_node": "gpu", "max_restarts": "${eval:1}", "quiet": True}, True),
        ({"ranks_per_node": "many"}, False),
        ({"ranks_per_node": 0}, False),
        ({"device": "tpu"}, False),
        ({"grace": -1}, False),
        ({"max_restart": 1}, False),
    ],
)
def test_the_schema_agrees_with_jobrun(jobrun, launch, is_valid):
    schema, job = json.loads(jobrun("generate", "schema").out), {"own": [1], "launch": launch}
    jsonschema.Draft7Validator.check_schema(schema)
    assert jsonschema.Draft7Validator(schema).is_valid(job) == is_valid
    jobrun("show", jobrun.write("job.json", json.dumps(job)), status=0 if is_valid else 2)


def test_a_jobs_schema_has_its_options(jobrun):
    base = ROOT / "examples/pytorch/base.yaml"
    validator = jsonschema.Draft7Validator(json.loads(jobrun("generate", "schema", base).out))
    assert validator.is_valid(yaml.safe_load(base.read_text()))
    assert not validator.is_valid({"train": {"steps": 0}})


def test_lua_path_and_c_rocks_are_honoured(jobrun):
    jobrun.write("elsewhere/mine.lua", "return 42")
    job = jobrun.job('print(require "mine", require("lpeg").R("09"):match "7")')
    assert jobrun.run(2, job, env={"LUA_PATH": "elsewhere/?.lua;;"}).out == "42\t2\n"
    assert "lpeg" in jobrun(job, env={"LUA_PATH": "elsewhere/?.lua", "LUA_CPATH": "none/?.so"}, status=1).err


@pytest.mark.parametrize("env, is_coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals(jobrun, env, is_coloured):
    master, slave = pty.openpty()
    jobrun(jobrun.job(""), stderr=slave, env=env)
    assert (b"\x1b[" in os.read(master, 4096)) == is_coloured
    assert re.fullmatch(
        r"jobrun: starting job: 1 rank, device cpu, back end builtin, in .*\njobrun: succeeded after .*\n",
        jobrun("job.lua").err,
    )
    assert jobrun("--quiet", "job.lua").err == ""
    for end in master, slave:
        os.close(end)


@pytest.mark.parametrize(
    "line, expected",
    [
        ("jobrun sh", "show"),
        ("jobrun --dev", "--device"),
        ("jobrun --device c", "cpu cuda"),
        ("jobrun -n 2 my\\ job.yaml tr", "train.lr="),
    ],
)
def test_bash_completes_commands_flags_and_the_configs_keys(jobrun, line, expected):
    jobrun.write("my job.yaml", "train: {lr: 1, '$(touch x)': 2}")
    script = 'source "$1"; COMP_LINE=$2; COMP_POINT=${#2}; _jobrun "$3"; echo "${COMPREPLY[*]}"'
    assert jobrun(wrapper=["bash", "-c", script, "-", ROOT / "packaging/jobrun.bash", line]).out == expected + "\n"


def test_zsh_completes_the_configs_keys(jobrun):
    jobrun.write("job.yaml", "learning_rate: 1")
    script = """
        zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath=(${(q)1} \\$fpath); path=(${(q)2:h} \\$path); autoload compinit; compinit -u -D"
        zpty -w shell $'jobrun show job.yaml lea\\t77'
        zpty -w shell exit
        zpty -r shell
    """
    assert "learning_rate: 77" in jobrun(wrapper=["zsh", "-fc", script, "-", ROOT / "packaging"]).out


def test_the_manual_page_renders_with_every_flag(jobrun):
    page = jobrun("generate", "man").out
    shown = subprocess.run(["man", "--warnings", "-l", "-"], input=page, capture_output=True, text=True, check=True)
    assert "troff" not in shown.stderr
    assert all(flag in shown.stdout for flag in re.findall(r"--[a-z-]+", jobrun("--help").out))


def test_slips_on_the_command_line_are_answered(jobrun):
    assert "did you mean `jobrun status`?" in jobrun("stauts", status=2).err
    assert jobrun("help", "exec").out == jobrun("exec", "--help").out
    assert "'foo' is no collective" in jobrun("bench", "collectives=[foo]", status=2).err
