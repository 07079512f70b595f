"""A program that can't be started is told why."""

import shutil
from pathlib import Path

import pytest
from harness import needs_root

TRUE = Path(shutil.which("true")).read_bytes()


def program(jobrun, content, name="program", mode=0o755):
    (jobrun.folder / jobrun.write(name, content)).chmod(mode)
    return f"./{name}"


CASES = {
    "interpreter": (b"#!/moved/python\n", 127, "its #! line names '/moved/python', and there is no such file"),
    "folder as interpreter": (b"#! /tmp -u\n", 126, "its #! line names '/tmp', and it is a folder"),
    "loop": (b"#!./program\n", 126, "too many in a chain of #! lines"),
    "crlf": (b"#!/bin/sh\r\ntrue\r\n", 127, "from CRLF to LF"),
    "crlf for env": (b"#!/usr/bin/env sh\r\ntrue\r\n", 127, "from CRLF to LF"),
    "byte order mark": (b"\xef\xbb\xbf#!/bin/sh\n", 126, "a byte order mark"),
    "python": (b"import os\n", 126, "it has no #! line"),
    "loader": (TRUE.replace(b"/ld-", b"/no-", 1), 127, "it needs the loader '/lib"),
    "machine": (TRUE[:18] + b"\x99\x09" + TRUE[20:], 126, "it was built for machine type 2457, and this machine is"),
    "cut short": (TRUE[:40], 126, "it is damaged"),
    "foreign": (b"MZ\x90\0", 126, "neither a Linux program nor a script"),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_wrong_inside_the_file(jobrun, case):
    content, status, expected = CASES[case]
    assert expected in jobrun("exec", program(jobrun, content), status=status).err


def test_what_is_wrong_with_the_file(jobrun):
    (jobrun.folder / "link").symlink_to("gone")
    program(jobrun, b"#!/bin/sh\n", mode=0o644)
    for word, status, expected in [
        ("./program", 126, "it is not executable; run chmod +x"),
        ("/tmp", 126, "it is a folder"),
        ("./link", 127, "it is a link to 'gone', which doesn't exist"),
        ("./absent", 127, "there is no such file"),
        ("program", 127, "it is not on the PATH; for the file in this folder, write ./program"),
    ]:
        assert f"cannot run '{word}': {expected}" in jobrun("exec", word, status=status).err


def test_the_search_names_a_broken_file_unless_a_sound_one_follows(jobrun):
    program(jobrun, b"#!/moved/python\n", "first/tool")
    env = {"PATH": f"first:second:{jobrun.env['PATH']}"}
    assert "cannot run 'tool': first/tool: its #! line" in jobrun("exec", "tool", env=env, status=127).err
    program(jobrun, b"#!/bin/sh\necho ran\n", "second/tool")
    assert jobrun("exec", "tool", env=env).out == "ran\n"


def test_a_shell_script_needs_no_first_line(jobrun):
    assert jobrun("exec", program(jobrun, b'echo "$1"; : <<E\nimport os\nE\n'), "a b").out == "a b\n"


@needs_root
def test_a_file_system_that_forbids_programs(jobrun):
    script = 'mkdir disk; mount -t tmpfs -o noexec none disk; cp /bin/true disk; exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    assert "mounted with noexec" in jobrun("exec", "disk/true", wrapper=wrapper, status=126).err
