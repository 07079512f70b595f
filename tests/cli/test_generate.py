"""`jobrun generate`: the annotations, the schema and the manual page."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml
from harness import ROOT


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


def test_the_manual_page_renders_with_every_flag(jobrun):
    page = jobrun("generate", "man").out
    shown = subprocess.run(["man", "--warnings", "-l", "-"], input=page, capture_output=True, text=True, check=True)
    assert "troff" not in shown.stderr
    assert all(flag in shown.stdout for flag in re.findall(r"--[a-z-]+", jobrun("--help").out))
