"""Jobs whose nodes come and go."""

import signal

import pytest
from cluster import free_port
from harness import wait_until

# Each rank notes where it stands, and then counts steps, which it saves when it is asked to stop.
COUNT = """
    local series, name = require("jobrun.checkpoint").series(ctx), os.getenv "NODE"
    local saved = series:latest()
    local step, names = saved and saved.step or 0, ctx.comm:allgather_value(name)
    -- From the first call on, a stop waits for the next.
    ctx:should_stop()
    print(("attempt %d restart %s from %d: %s %s"):format(
      ctx.attempt, os.getenv "TORCHELASTIC_RESTART_COUNT", step, table.concat(names), ctx.opt.size or ""))
    repeat
      step = step + 1
      ctx:sleep(0.005)
      if ctx:should_stop() then series:save(step, { step = step }); print("saved " .. step); return end
    until ctx.comm:allreduce(io.open "enough" and 1 or 0) > 0
"""


class Nodes:
    def __init__(self, jobrun, *words, rendezvous=None, command=()):
        self.jobrun, self.fronts = jobrun, {}
        rendezvous = rendezvous or f"tcp://127.0.0.1:{free_port()}"
        self.words = [*command, "--dir", jobrun.dir, "--rendezvous", rendezvous, *words]

    def add(self, name, *flags):
        self.fronts[name] = self.jobrun.start(*self.words, *flags, env={"NODE": name, "JOBRUN_TOKEN": "hush"})
        return self.fronts[name]

    def start(self, names):
        """In that order, with numbers."""
        for index, name in enumerate(names):
            self.add(name, "--node-rank", index)

    def hear(self, name, text):
        while text not in (line := self.fronts[name].stderr.readline()):
            assert line, f"{name} never said '{text}'"

    def attempts(self):
        return [line.strip() for line in self.jobrun.log(0).splitlines() if line.startswith("attempt")]

    def reach(self, count):
        wait_until(lambda: len(self.attempts()) >= count, f"attempt {count}")
        return self.attempts()[count - 1]

    def kill(self, name):
        self.fronts[name].kill()
        self.jobrun.finish(self.fronts.pop(name), -9)

    def end(self, status=0):
        self.jobrun.write("enough", "")
        return {name: self.jobrun.finish(front, status).err for name, front in self.fronts.items()}


def test_survivors_go_on_at_once_and_keep_their_order(jobrun):
    nodes = Nodes(jobrun, "--nodes", "2:4", "--last-call", 1000, jobrun.job(COUNT))
    nodes.start("abcd")
    assert nodes.reach(1) == "attempt 0 restart 0 from 0: abcd"
    nodes.kill("b")
    assert nodes.reach(2) == "attempt 1 restart 1 from 0: acd"
    nodes.kill("c")
    assert nodes.reach(3) == "attempt 2 restart 2 from 0: ad"
    assert "node 1 on" in nodes.end()["a"]
    assert jobrun.status().items() >= {"state": "succeeded", "attempts": 3, "world_size": 2}.items()


@pytest.mark.parametrize("flags, losses", [([], 2), (["--max-restarts", 0], 1)])
def test_a_loss_ends_the_job_below_min_or_past_the_restarts_that_were_given(jobrun, flags, losses):
    nodes = Nodes(jobrun, "--nodes", "2:3", *flags, jobrun.job(COUNT))
    nodes.start("abc")
    for count, name in enumerate("cb"[:losses], 1):
        nodes.reach(count)
        nodes.kill(name)
    assert "was lost" in jobrun.finish(nodes.fronts["a"], 1).err
    nodes.end(1)


def test_below_min_a_restart_waits_for_another_node(jobrun):
    nodes = Nodes(jobrun, "--nodes", "2:3", "--last-call", 0, "--max-restarts", 1, jobrun.job(COUNT))
    nodes.start("ab")
    nodes.reach(1)
    nodes.kill("b")
    nodes.hear("a", "restart 1 of 1")
    nodes.add("c")
    assert nodes.reach(2) == "attempt 1 restart 1 from 0: ac"
    nodes.end()


def test_a_ranks_error_is_no_loss(jobrun):
    nodes = Nodes(jobrun, "--nodes", "1:2", jobrun.job('assert(ctx.rank == 0, "bad")'))
    nodes.start("ab")
    nodes.end(1)
    assert (jobrun.status()["attempts"], jobrun.status()["cause"]["rank"]) == (1, 1)


def test_a_spare_takes_the_place_of_a_lost_node_and_its_own_end_changes_nothing(jobrun):
    nodes = Nodes(jobrun, "--nodes", "3:3", jobrun.job(COUNT))
    nodes.start("abc")
    nodes.reach(1)
    for name in "stuv":
        nodes.add(name)
        nodes.hear(name, "this node is a spare")
    nodes.kill("u")
    nodes.fronts["v"].terminate()
    assert "this node has left the job" in jobrun.finish(nodes.fronts.pop("v"), 143).err
    nodes.kill("b")
    assert nodes.reach(2) == "attempt 1 restart 1 from 0: asc"
    nodes.end()
    assert jobrun.status()["attempts"] == 2


@pytest.mark.parametrize("way", ["tcp", "file"])
def test_an_arrival_stops_the_ranks_at_an_agreed_step_and_is_no_restart(jobrun, way):
    rendezvous = f"file://{jobrun.folder}/sync" if way == "file" else None
    job = jobrun.job(COUNT, 'size = "${eval:10 * ${run:world_size}}"')
    nodes = Nodes(jobrun, "-n", 2, "--nodes", "1:3", "--last-call", 0, "--max-restarts", 0, job, rendezvous=rendezvous)
    nodes.add("a")
    assert nodes.reach(1) == "attempt 0 restart 0 from 0: aa 20"
    for count, (name, expected) in enumerate([("b", "aabb 40"), ("c", "aabbcc 60")], 1):
        nodes.add(name)
        line = nodes.reach(count + 1)
        (step,) = {jobrun.log(rank).split("saved ")[-1].split()[0] for rank in range(2 * count)}
        assert line == f"attempt {count} restart 0 from {step}: {expected}"
    nodes.end()
    assert (jobrun.log(5).split()[-1], jobrun.stored_config()["size"]) == ("60", 60)
    assert not list(jobrun.folder.glob("*sync*"))


def test_nodes_without_numbers_elect_one_leader_through_a_stale_file(jobrun):
    jobrun.write("sync", f"jobrun1,0000000000000000,{free_port()},-,127.0.0.1\n")
    nodes = Nodes(jobrun, "--nodes", "5:5", jobrun.job(COUNT), rendezvous=f"file://{jobrun.folder}/sync")
    for name in "abcde":
        nodes.add(name)
    assert sorted(nodes.reach(1).split()[-1]) == list("abcde")
    nodes.end()


def test_a_resume_works_out_the_size_again(jobrun):
    job = jobrun.job("print(ctx.opt.size)", 'size = "${run:world_size}"')
    flags = ["--last-call", 0, "--rendezvous", f"tcp://127.0.0.1:{free_port()}"]
    assert jobrun.run(1, "--nodes", "1:2", *flags, job).out == "1\n"
    words = ["resume", jobrun.dir, "--last-call", 1000]
    nodes = [jobrun.start(*words, "--node-rank", index) for index in range(2)]
    assert [jobrun.finish(node).out for node in nodes] == ["2\n", ""]


def test_a_signal_to_one_node_saves_and_lets_the_others_go_on(jobrun):
    nodes = Nodes(jobrun, "--nodes", "2:3", "--max-restarts", 0, jobrun.job(COUNT))
    nodes.start("abc")
    nodes.reach(1)
    nodes.fronts["b"].send_signal(signal.SIGTERM)
    jobrun.finish(nodes.fronts.pop("b"), 143)
    line = nodes.reach(2)
    assert line == f"attempt 1 restart 0 from {jobrun.log(2).split()[-1]}: ac"
    nodes.fronts["c"].terminate()
    for front in nodes.fronts.values():
        jobrun.finish(front, 143)
    assert jobrun.status()["state"] == "stopped"


PREPARE = """
    return { extends = "job.lua", hooks = { job = { prepare = function()
      if string.find(%r, os.getenv "NODE") then error "no scratch disk" end
    end } } }
"""


def test_a_node_whose_prepare_fails_is_left_out_by_name(jobrun):
    jobrun.job(COUNT)
    nodes = Nodes(jobrun, "--nodes", "2:3", "--max-restarts", 0, jobrun.write("prepare.lua", PREPARE % "b"))
    nodes.start("abc")
    assert "left out of the job" in jobrun.finish(nodes.fronts.pop("b"), 1).err
    assert nodes.reach(1) == "attempt 1 restart 0 from 0: ac"
    said = nodes.end()["a"]
    assert "no scratch disk" in said and "the job goes on without node 1 (" in said


@pytest.mark.parametrize("bad, least", [("a", 1), ("b", 2)])
def test_a_prepare_that_fails_on_a_node_that_is_needed_fails_the_job(jobrun, bad, least):
    jobrun.job(COUNT)
    nodes = Nodes(jobrun, "--nodes", f"{least}:2", jobrun.write("prepare.lua", PREPARE % bad))
    nodes.start("ab")
    assert "no scratch disk" in nodes.end(1)["a"]


def test_a_newcomer_with_another_job_is_left_out(jobrun):
    nodes = Nodes(jobrun, "--nodes", "1:2", "--last-call", 0, jobrun.job(COUNT))
    nodes.add("a")
    nodes.reach(1)
    assert "its `command` differs" in jobrun.finish(nodes.add("b", "+command=[true]"), 1).err
    del nodes.fronts["b"]
    assert nodes.reach(2).endswith(": a")
    nodes.end()


def test_the_loss_of_node_0_ends_the_job(jobrun):
    nodes = Nodes(jobrun, "--nodes", "1:2", jobrun.job(COUNT))
    nodes.start("ab")
    nodes.reach(1)
    nodes.add("s")
    nodes.hear("s", "spare")
    nodes.kill("a")
    assert all("lost node 0" in jobrun.finish(front, 1).err for front in nodes.fronts.values())
    wait_until(lambda: not jobrun.processes())


def test_torchruns_flags_make_a_program_elastic(jobrun):
    script = """
        import jobrun, os, time
        print("attempt", jobrun.attempt, os.environ["TORCHELASTIC_RESTART_COUNT"], jobrun.world_size, flush=True)
        step = 0
        while not os.path.exists("enough"):
            step += 1
            time.sleep(0.005)
            if jobrun.should_stop():
                print("saved", step)
                break
            if step == 1:
                print("polls", jobrun.attempt, flush=True)
    """
    nodes = Nodes(jobrun)
    nodes.words = ["exec", "--dir", jobrun.dir, "--nnodes=1:3", "--rdzv-backend=c10d"]
    nodes.words += [f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--rdzv-conf=last_call_timeout=0"]
    nodes.words += [jobrun.write("train.py", script)]
    for count, name in enumerate("abc"):
        nodes.add(name)
        jobrun.wait_for_logs(count + 1, f"polls {count}")
    assert jobrun.log(0).split("saved ")[-1].split()[0] == jobrun.log(1).split("saved ")[-1].split()[0]
    nodes.kill("b")
    nodes.reach(4)
    assert nodes.attempts() == ["attempt 0 0 1", "attempt 1 0 2", "attempt 2 0 3", "attempt 3 1 2"]
    nodes.end()


@pytest.mark.parametrize(
    "keys, hooks, expected",
    [
        ('launch = { nodes = "3:2" }', {}, "with the smaller first"),
        ('launch = { nodes = "0:2" }', {}, "MIN:MAX, from 1"),
        ('launch = { nodes = "1-2" }', {}, "or MIN:MAX"),
        ('launch = { nodes = "1:2" }, n = "${run:world_size}"', {"configure": ""}, "configure, which runs once"),
    ],
)
def test_what_cannot_be_elastic_is_refused(jobrun, keys, hooks, expected):
    assert expected in jobrun("-n", 1, jobrun.job("", keys, **hooks), status=2).err


def test_a_range_in_yaml_is_no_number_in_base_60(jobrun):
    assert jobrun.show(jobrun.write("c.yaml", "launch:\n  nodes: 2:4\n"))["launch"]["nodes"] == "2:4"
