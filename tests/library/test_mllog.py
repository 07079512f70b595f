"""MLPerf logs."""

import fcntl
import json
import os
import re
from pathlib import Path

from harness import wait_until
from jobs import EXAMPLE
from run_records import mllog


def test_mlperf_lines_name_their_caller(jobrun):
    body = """
        local log = require("jobrun.mllog").open(ctx, "resnet")
        log:submission { org = "Acmé :::MLLOG", platform = "dgx" }
        local function wrapper() log:start("run_start", nil, { stack_offset = 1 }) end
        wrapper()
        for _ = 1, 200 do log:event("eval_accuracy", 0.76, { metadata = { epoch_num = 1 }, all_ranks = true }) end
    """
    jobrun.run(3, jobrun.job(body), env={"SLURM_NNODES": "4"})
    records = mllog(jobrun.dir / "resnet.log")
    rest = [record for record in records if record["key"] != "eval_accuracy"]
    assert len(records) - len(rest) == 600
    assert [record["value"] for record in rest] == ["resnet", "Acmé :::MLLOG", "closed", "onprem", "4xdgx", None]
    assert list(rest[-1]) == ["namespace", "time_ms", "event_type", "key", "value", "metadata"]
    assert (rest[-1]["event_type"], rest[-1]["metadata"]) == ("INTERVAL_START", {"file": "job.lua", "lineno": 5})


def test_mlperf_lines_hold_nan_as_pythons_logger_writes_it(jobrun):
    body = (
        'require("jobrun.mllog").open(ctx, "resnet"):event("loss", 0 / 0, { metadata = { range = { -1 / 0, 1 / 0 } } })'
    )
    jobrun.run(1, jobrun.job(body))
    line = (jobrun.dir / "resnet.log").read_text()
    assert line == f":::MLLOG {json.dumps(json.loads(line[9:]))}\n"
    assert '"value": NaN' in line
    assert '"range": [-Infinity, Infinity]' in line


def test_an_mlperf_line_waits_for_another_writers_lock(jobrun):
    job = jobrun.job('require("jobrun.mllog").open(ctx, "resnet"):event("ours")')
    jobrun.dir.mkdir()
    with open(jobrun.dir / "resnet.log", "w") as log:
        fcntl.lockf(log, fcntl.LOCK_EX)
        process = jobrun.start("--dir", jobrun.dir, job)
        waiter = re.compile(rf"-> .*:{os.fstat(log.fileno()).st_ino} ")
        wait_until(lambda: waiter.search(Path("/proc/locks").read_text()))
        log.write(':::MLLOG {"key": "theirs"}\n')
    jobrun.finish(process)
    assert [record["key"] for record in mllog(jobrun.dir / "resnet.log")] == ["theirs", "ours"]


def test_a_mistyped_option_of_an_mlperf_line_is_no_value(jobrun):
    body = 'require("jobrun.mllog").open(ctx, "resnet"):start("run_start", { "first", metadata = {} })'
    assert "unknown option '1'" in jobrun.run(1, jobrun.job(body), status=1).err


def test_the_example_writes_a_full_mlperf_log(jobrun):
    jobrun.run(2, *EXAMPLE)
    records = mllog(jobrun.dir / "patchnet.log")
    intervals = [record["key"] for record in records if record["event_type"] != "POINT_IN_TIME"]
    epochs = ["epoch_start", "epoch_stop"] * 2
    assert intervals == ["init_start", "init_stop", "run_start", *epochs, "eval_start", "eval_stop", "run_stop"]
    assert records[-1]["metadata"]["status"] == "success"
    shown = jobrun("status", jobrun.dir).out
    assert "accuracy 0." in shown
    assert len(shown.splitlines()) > 8
