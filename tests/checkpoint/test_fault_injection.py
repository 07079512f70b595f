"""An error or a kill at each file-system call in turn, while a job saves, prunes and resumes."""

import itertools
import os
import re
import select
import shutil
import tempfile
from pathlib import Path

import pytest
from cluster import own_disk
from harness import IS_SANITIZED, PATIENCE, needs_root

# Each save has a number of its own, in both parts, so that two versions of one step can be told apart.
# It reports in a file, since a supervisor that is killed forwards no more output.
JOB = r"""
    local series = require("jobrun.checkpoint").series(ctx, { keep = 2 })
    local saved = series:latest()
    local function report(word, number) io.open("reports", "a"):write(word, " ", number, "\n"):close() end
    report("from", saved and saved.state.save or 0)
    assert(not saved or saved.own.save == saved.state.save, "the parts are of different saves")
    for index, step in ipairs(ctx.opt.steps) do
      series:save(step, { save = ctx.opt.first + index - 1 }, { save = ctx.opt.first + index - 1 })
      report("saved", ctx.opt.first + index - 1)
    end
"""
CAUSE = "Input/output error"
CHANGES = {"create", "write", "sync", "mkdir", "rename", "remove"}
LAYOUTS = [("one node", 0), *itertools.product(["shared disk", "own disks"], [0, 1])]
MARKS = {"one node": [], "shared disk": [pytest.mark.slow], "own disks": [pytest.mark.slow, needs_root]}
EVERY_CASE = list(itertools.product(LAYOUTS, ["first", "resumed"], ["error", "errors", "kill", "kill-all"]))


def is_usual(layout, start, fault):
    if layout == ("one node", 0):
        return fault in ("error", "kill-all")
    # Node 0 makes the same calls whatever disk the other has.
    return not IS_SANITIZED and start == "resumed" and fault in ("error", "kill-all") and layout != ("shared disk", 0)


def pytest_generate_tests(metafunc):
    if "fault" in metafunc.fixturenames:
        cases = [
            pytest.param(*layout, start, fault, marks=MARKS[layout[0]])
            for layout, start, fault in EVERY_CASE
            if metafunc.config.getoption("--all-faults") or is_usual(layout, start, fault)
        ]
        metafunc.parametrize("layout, victim, start, fault", cases)


@pytest.fixture
def memory_disk():
    """Thousands of syncs would take minutes on a real one."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder).resolve()


class Scene:
    def __init__(self, jobrun, injector, folder, layout):
        self.jobrun, self.injector = jobrun, injector
        self.mount = folder / "disk0"
        self.disks = [self.mount, folder / "disk1"][: 1 + (layout == "own disks")]
        self.nodes, self.dir = 1 + (layout != "one node"), self.mount / "run"
        self.trace = folder / "trace"
        self.sync = folder / "sync"
        self.job = jobrun.job(JOB, 'seed = 1, first = 1, steps = { 1 }, next = "${eval:first + 1}"')
        for disk in self.disks:
            disk.mkdir()

    def fresh(self, *overrides):
        shape = ["--nodes", self.nodes, "--rendezvous", f"file://{self.sync}"]
        return [*shape, "-q", "--dir", self.dir, self.job, *overrides]

    def resumed(self, *overrides):
        return ["resume", self.dir, *overrides]

    def run(self, commands, victim=None, number=0, fault="error"):
        nodes = []
        self.jobrun.write("reports", "")
        for index in range(self.nodes):
            wrapper = own_disk(self.disks[1], self.mount) if index == 1 and len(self.disks) > 1 else []
            if index == victim:
                wrapper = [*wrapper, self.injector, self.trace, self.dir, str(number), fault]
            nodes.append(self.jobrun.start(*commands[index], "--node-rank", index, wrapper=wrapper))
        # A node that has failed before they met would be waited for.
        handles = {os.pidfd_open(node.pid): node for node in nodes}
        ended = handles[select.select(list(handles), [], [], PATIENCE)[0][0]]
        for handle, node in handles.items():
            os.close(handle)
            if ended.wait() != 0:
                node.terminate()
        return [self.jobrun.finish(node, None) for node in nodes]

    def reported(self, word):
        lines = (self.jobrun.folder / "reports").read_text().splitlines()
        return [int(line.split()[1]) for line in lines if line.startswith(word)]

    def calls(self):
        return [line.split("\t") for line in self.trace.read_text().splitlines()]

    def checkpoints(self):
        files = [path for disk in self.disks for path in disk.glob("run/checkpoints/**/*") if path.is_file()]
        return {path: path.read_bytes() for path in files}

    def state(self):
        """What is on the disks, without what differs from run to run."""
        files = set()
        for path in (path for disk in self.disks for path in disk.rglob("*") if path.suffix != ".log"):
            content = path.read_bytes() if path.is_file() else b"folder"
            if path.name == "status.json":
                content = re.sub(rb'(?s)"cause".*?"name"|"(pid|socket|started|ended|seconds)".*?\n', b"", content)
            files.add(re.sub(rb"-\d+\.\w{8}\.tmp|[0-9a-f]{8}", b"", bytes(path) + content))
        return frozenset(files)

    def remember(self):
        for disk in self.disks:
            shutil.copytree(disk, disk.with_suffix(".before"))

    def restore(self):
        for disk in self.disks:
            shutil.rmtree(disk)
            shutil.copytree(disk.with_suffix(".before"), disk)


def check_broken_start(scene, nodes, fault, before, checkpoints):
    """`before` is the number of the last save of earlier starts."""
    told = "".join(node.err for node in nodes)
    assert set(scene.reported("from")) <= {before}
    if any(node.returncode != 0 for node in nodes):
        assert CAUSE in told or fault.startswith("kill")
    else:
        assert max(scene.reported("saved")) == before + 2
    if not scene.reported("from") and not fault.startswith("kill"):
        assert scene.checkpoints() == checkpoints


def check_recovery(scene, commands, reported):
    nodes = scene.run(commands)
    if not reported and "is no run directory" in nodes[0].err:
        return
    assert [node.returncode for node in nodes] == [0] * scene.nodes, [node.err for node in nodes]
    # The save under way may have counted before it could be reported.
    assert set(scene.reported("from")) in ({reported}, {reported + 1})
    for disk in scene.disks:
        assert sorted(path.name for path in disk.glob("run/checkpoints/*")) == ["step-8", "step-9"]
        assert [path for path in disk.rglob("*.tmp")] == []


def test_no_fault_loses_a_step_that_was_reported_saved(jobrun, injector, memory_disk, layout, victim, start, fault):
    scene, last, recovered = Scene(jobrun, injector, memory_disk, layout), ["first=100", "steps=[8,9]"], set()
    if start == "first":
        before, broken = 0, [scene.fresh("steps=[1,1]")] * 2
        recovery = [scene.resumed(*last), scene.fresh(*last)]
    else:
        scene.run([scene.fresh("steps=[1,2]")] * 2)
        before, broken = 2, [scene.resumed("first=3", "steps=[2,3]")] * 2
        recovery = [scene.resumed(*last)] * 2
    scene.remember()
    checkpoints = scene.checkpoints()
    scene.run(broken, victim)
    assert max(scene.reported("saved")) == before + 2
    calls = scene.calls()
    assert {"open", "write", "sync", "rename"} <= {call[0] for call in calls}
    for number, call in enumerate(calls, 1):
        # A kill before a call that changes nothing leaves what a kill before the next call leaves.
        if fault.startswith("kill") and call[0] not in CHANGES:
            continue
        scene.restore()
        nodes = scene.run(broken, victim, number, fault)
        print(f"call {number} of {len(calls)}:", scene.calls()[number - 1 : number], [node.err for node in nodes])
        check_broken_start(scene, nodes, fault, before, checkpoints)
        reported = max(scene.reported("saved"), default=before)
        if (reported, scene.state()) not in recovered:
            recovered.add((reported, scene.state()))
            check_recovery(scene, recovery, reported)


def test_all_that_a_step_needs_is_synced_before_it_counts(jobrun, injector, memory_disk):
    scene = Scene(jobrun, injector, memory_disk, "one node")
    scene.run([scene.fresh("steps=[1,1,2,3]")], victim=0)
    unsynced, commits = set(), 0
    for name, path, target in scene.calls():
        if name == "sync":
            unsynced.discard(path)
        elif name == "write" and not path.endswith(".log"):
            unsynced.add(path)
        elif name == "mkdir":
            unsynced.add(str(Path(path).parent))
        elif name == "rename" and path.endswith(".tmp"):
            assert path not in unsynced
            if target.endswith("complete.json"):
                assert unsynced <= {str(scene.mount)}
                commits += 1
            unsynced.add(str(Path(target).parent))
        elif name == "rename":
            assert unsynced <= {str(scene.mount)}, "an earlier version goes before the new one is safe"
    assert commits == 4
