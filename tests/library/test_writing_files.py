"""`files.write`."""

import json
import os

import yaml
from harness import same

FILES = 'local files, jobrun = require "jobrun.files", require "jobrun"; '


def test_text_is_written_as_it_is_and_a_table_by_the_extension(jobrun):
    body = r"""
        assert(files.write("~/text.json", "\0\xff no newline"))
        local value = { b = { 1, 2.0, 1e-5 }, a = { none = jobrun.null, list = jobrun.list {}, map = {} }, c = { "no", "${a}", "é\n" } }
        for _, name in ipairs { "v.json", "v.yaml", "v.YML" } do
          assert(files.write(name, value))
          assert(files.write(name .. ".json", files.load(name)))
        end
    """
    jobrun.run(1, jobrun.job(FILES + body))
    assert (jobrun.folder / "text.json").read_bytes() == b"\0\xff no newline"
    expected = {"a": {"list": [], "map": {}, "none": None}, "b": [1, 2.0, 1e-5], "c": ["no", "${a}", "é\n"]}
    for name in "v.json", "v.json.json", "v.yaml.json", "v.YML.json":
        assert same(json.loads((jobrun.folder / name).read_text()), expected)
    assert (jobrun.folder / "v.yaml").read_text().startswith("a:\n")
    assert same(yaml.safe_load((jobrun.folder / "v.yaml").read_text()), expected)


def test_a_file_is_replaced_whole_through_its_link_and_stays_private(jobrun):
    target = jobrun.folder / jobrun.write("out/target", "old")
    target.chmod(0o600)
    (jobrun.folder / "link").symlink_to("out/target")
    with open(target) as reader:
        jobrun.run(1, jobrun.job(FILES + 'assert(files.write("link", "new"))'))
        assert reader.read() == "old"
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)
    assert (jobrun.folder / "link").is_symlink()


def test_a_failure_is_returned_and_changes_nothing(jobrun):
    jobrun.write("out/big", "old")
    os.mkfifo(jobrun.folder / "out/pipe")
    body = 'for _, path in ipairs { "out/big", "out/pipe", "out", "nowhere/a" } do print(files.write(path, ("x"):rep(3e7))) end'
    result = jobrun.run(1, jobrun.job(FILES + body), wrapper=["prlimit", "--fsize=20000000"])
    assert result.out.splitlines() == [
        "nil\tcannot write out/big: File too large",
        "nil\tcannot write out/pipe: it is not a regular file",
        "nil\tcannot write out: it is not a regular file",
        "nil\tcannot write nowhere/a: No such file or directory",
    ]
    assert sorted(os.listdir(jobrun.folder / "out")) == ["big", "pipe"]
    assert (jobrun.folder / "out/big").read_text() == "old"


def test_wrong_arguments_are_errors_of_the_callers_line(jobrun):
    cases = {
        '{}, "a.txt"': "expected a path or a pattern, found table",
        '"a.txt"': "expected text or a table to write, found nil",
        '"a.txt", {}': "a.txt must end in .json, .yaml or .yml",
        '"a", {}': "a must end in .json, .yaml or .yml",
        '"a.json", { x = { print } }': "x.1 cannot be written as JSON",
        '"a.yaml", { x = { print } }': "x.1 cannot be written as YAML",
        '"a.txt", "more", "a"': "always replaces the whole file",
    }
    body = FILES + "\n".join(f"print(pcall(function() files.write({arguments}) end))" for arguments in cases)
    lines = jobrun.run(1, jobrun.job(body)).out.splitlines()
    assert len(lines) == len(cases)
    for number, (line, expected) in enumerate(zip(lines, cases.values()), start=2):
        assert line.startswith(f"false\tjob.lua:{number}: ") and expected in line
    assert not list(jobrun.folder.glob("a*"))
