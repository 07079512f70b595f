"""Follows a page of the manual.

A block whose first line is a comment with a file's name is written to that file. One fenced as `sh run` is run.
"""

import re
import subprocess

from harness import BINARY, PATIENCE

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text())


def run_block(jobrun, text):
    result = subprocess.run(
        [*jobrun.wrapper, "bash", "-e", "-c", f'PATH="$0"\n{text}', f"{BINARY.parent}:{jobrun.env['PATH']}"],
        cwd=jobrun.folder,
        env=jobrun.env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE * text.count("\n") or PATIENCE,
    )
    assert result.returncode == 0, text + result.stdout
    return result.stdout


def follow(jobrun, page, runs=True):
    """Returns all that its commands print."""
    said = ""
    for kind, text in blocks(page):
        name = re.match(r"(?:--|#|/\*) ([\w/]+\.\w+)(?: \*/)?\n", text)
        if kind == "sh run" and runs:
            said += run_block(jobrun, text)
        elif name:
            jobrun.write(name[1], text)
    return said
