"""The progress bar."""

import os
import pty
import re


def read_terminal(master):
    shown = b""
    try:
        while piece := os.read(master, 65536):
            shown += piece
    except OSError:  # the last writer has gone
        os.close(master)
    return shown.decode()


BAR = """
    local bar = require("jobrun.progress").bar(ctx, 3, "epoch")
    for step = 1, 3 do ctx:sleep(0.11); bar:step { loss = 1 / step } end
    bar:finish()
"""


def test_the_progress_bar_is_plain_lines_in_a_pipe(jobrun):
    out = jobrun.run(2, jobrun.job(BAR)).out
    assert re.fullmatch(r"(epoch  \d/3  loss \d\.\d{4}  [\d.]+ it/s  \d+:\d\d left\n){3}", out)


def test_the_progress_bar_is_redrawn_on_a_terminal(jobrun):
    master, slave = pty.openpty()
    process = jobrun.start("-n", 2, jobrun.job(BAR), stdout=slave)
    os.close(slave)
    shown = read_terminal(master)
    jobrun.finish(process)
    assert shown.count("\n") == 1
    assert re.search(r"\repoch  \[#+-+\] 1/3 .*\repoch  \[#+\] 3/3  loss 0.3333", shown)
