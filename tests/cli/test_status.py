"""`jobrun status`."""

import json
import os
import signal

from harness import wait_until
from jobs import STRAGGLER

SLEEPING = STRAGGLER.format("while not io.open 'go' do ctx:sleep(0.01) end")


def test_status_shows_a_straggler_without_disturbing_the_job(jobrun):
    process = jobrun.start("-n", 3, "--dir", jobrun.dir, jobrun.job(SLEEPING))
    jobrun.wait_for_logs(3)

    def ranks():
        return json.loads(jobrun("status", "--json", "--stacks", jobrun.dir).out)["ranks"]

    wait_until(lambda: ranks()[1].get("kept_others_waiting", 0) > 0.5)
    first, late, _ = ranks()
    assert (first["state"], first["waiting_in"], first["step"]) == ("waiting", "allreduce(4 x float32, sum)", 7)
    assert late["state"] == "running" and late["memory_kib"] > 0
    assert late["kept_others_waiting"] > first.get("kept_others_waiting", 0)
    shown = jobrun("status", "--stacks", jobrun.dir).out
    assert "in allreduce(4 x float32, sum)" in shown and "job.lua:2: in " in shown and "loss 0.5" in shown
    jobrun.write("go", "")
    jobrun.finish(process)
    assert jobrun("status", jobrun.dir).out.startswith("job: succeeded, exit status 0")


def test_status_tells_a_dead_supervisor_from_a_finished_run(jobrun):
    assert "no runs" in jobrun("status").out
    jobrun(jobrun.job(""))
    process = jobrun.start(jobrun.job('os.execute "sleep 1000 &"; print "ready"; ctx:sleep(1000)'))
    process.stdout.readline()
    victims = [process.pid, jobrun.pid_of("jobrun:node")]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in victims:
            os.kill(pid, number)
    jobrun.finish(process, -9)
    wait_until(lambda: not jobrun.processes(), "the rank and its child to end")
    assert sorted(run["state"] for run in json.loads(jobrun("status", "--json").out)) == ["died", "succeeded"]
    assert "died" in jobrun("status").out
