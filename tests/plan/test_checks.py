"""A bad job is refused while it is planned."""

import pytest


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
        ("c.yaml", "network: gpt", "nor networks/gpt.py, networks/gpt/__init__.py or networks/gpt.so"),
        ("c.yaml", "network: bad", "bad.lua:1: "),
        ("c.yaml", "network: empty", "must return a table with a function `new(opt, ctx)`"),
        ("c.yaml", "hooks: absent", "no module 'absent'"),
        ("c.yaml", "command: ls -l", "expected a list of words"),
        ("c.yaml", "command: [ls]\nlaunch: {stdin: 2}", "no rank 2"),
        ("c.yaml", "command: [ls]\nlaunch: {nodes: 2}", "no place where they meet"),
        ("c.py", "print(1)", "expected a .lua, .yaml, .yml or .json file; run a script with `jobrun exec`"),
    ],
)
def test_a_bad_job_is_refused_before_anything_is_made(jobrun, name, content, expected):
    jobrun.write("networks/bad.lua", "return {{{")
    jobrun.write("networks/empty.lua", "return {}")
    assert expected in jobrun(jobrun.write(name, content), status=2).err
    assert not (jobrun.folder / "runs").exists()
