"""A run's checkpoints are never lost, and never passed over without proof of damage."""

import json
import re
import shutil

import pytest
from cluster import free_port, own_disk, run_nodes, start_nodes
from harness import AS_A_USER, IS_SANITIZED, needs_root

JOB = """
    local series = require("jobrun.checkpoint").series(ctx, { keep = ctx.opt.keep })
    local saved = series:latest()
    ctx:print("from", saved and saved.step, saved and saved.own and saved.own.rank, saved and saved.missing and saved.missing[1])
    for _, step in ipairs(ctx.opt.steps) do
      series:save(step, { weights = tensor.ones { ctx.opt.size } }, { rank = ctx.rank })
    end
"""
KEYS = "keep = 2, size = 1, steps = { 1, 2 }"
ONLY_LOAD = "steps=[]"


def starts(*results):
    return sorted(line.split("\t")[1:] for result in results for line in result.out.splitlines())


def files(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def root(jobrun):
    jobrun.run(2, jobrun.job(JOB, KEYS))
    return jobrun.dir / "checkpoints"


@pytest.mark.parametrize(
    "name, mode, rank",
    [
        (".", 0o300, 0),
        ("step-2", 0, 0),
        ("step-2/complete.json", 0, 0),
        ("step-2/state.safetensors", 0, 0),
        ("step-2/rank1.safetensors", 0, 1),
    ],
)
def test_a_checkpoint_that_cannot_be_opened_fails_the_job_and_stays(jobrun, root, name, mode, rank):
    before = files(root)
    (root / name).chmod(mode)
    result = jobrun("resume", jobrun.dir, wrapper=AS_A_USER, status=1)
    (root / name).chmod(0o700)
    assert "Permission denied" in result.err
    assert (result.out, files(root), jobrun.status()["cause"]["rank"]) == ("", before, rank)


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers need the address space themselves")
def test_a_checkpoint_that_does_not_fit_in_memory_is_not_damaged(jobrun):
    jobrun.run(1, jobrun.job(JOB, KEYS), "size=30000000", "steps=[5]")
    assert "memory" in jobrun("resume", jobrun.dir, wrapper=["prlimit", f"--as={100 << 20}"], status=1).err
    assert starts(jobrun("resume", jobrun.dir, ONLY_LOAD)) == [["5", "0", "nil"]]


def damage_all(root):
    for path in root.glob("*/state.safetensors"):
        path.write_bytes(b"damaged")


def lose_manifests(root):
    for path in root.glob("*/complete.json"):
        path.unlink()


@pytest.mark.parametrize("lose", [damage_all, lose_manifests, shutil.rmtree])
def test_a_run_that_had_checkpoints_starts_afresh_only_when_asked(jobrun, root, lose):
    lose(root)
    before = files(root)
    assert f"jobrun resume --afresh {jobrun.dir}" in jobrun("resume", jobrun.dir, status=1).err
    assert files(root) == before
    assert starts(jobrun("resume", "--afresh", jobrun.dir)) == [["nil", "nil", "nil"]] * 2
    assert [files(kept) for kept in root.glob("earlier-*")] == ([before] if before else [])
    assert starts(jobrun("resume", jobrun.dir)) == [["2", "0", "nil"], ["2", "1", "nil"]]


def test_a_restart_after_a_start_afresh_goes_on_from_the_new_steps(jobrun, root):
    jobrun.job(JOB + "assert(ctx.attempt > 0)", KEYS)
    result = jobrun("resume", "--afresh", "--max-restarts", 1, jobrun.dir, "steps=[1]")
    assert [row[0] for row in starts(result)] == ["1", "1", "nil", "nil"]


def test_a_requeue_does_not_start_afresh_again(jobrun, root):
    for restarts, step in ("0", "nil"), ("1", "2"):
        result = jobrun("resume", "--afresh", jobrun.dir, env={"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": restarts})
        assert starts(result)[0][0] == step


def test_a_link_to_a_disk_that_is_gone_is_no_empty_series(jobrun, root):
    shutil.rmtree(root)
    root.symlink_to("/no/such/disk")
    assert "a link to nothing" in jobrun("resume", jobrun.dir, status=1).err


def test_without_a_ranks_own_parts_the_run_goes_on_from_the_shared_state(jobrun, root):
    for path in root.glob("*/rank1.safetensors"):
        path.unlink()
    result = jobrun("resume", jobrun.dir)
    assert starts(result) == [["2", "0", "1"], ["2", "nil", "1"]]
    assert "step-2 without the own part of rank 1: rank1.safetensors is missing" in result.err
    assert "skipping" not in result.err


def test_an_earlier_step_is_preferred_only_if_it_has_the_missing_part(jobrun, root):
    (root / "step-2/rank1.safetensors").unlink()
    assert starts(jobrun("resume", jobrun.dir, ONLY_LOAD))[1] == ["1", "1", "nil"]
    jobrun("resume", "-n", 3, jobrun.dir, "steps=[3]", "keep=5")
    (root / "step-3/rank2.safetensors").unlink()
    assert starts(jobrun("resume", jobrun.dir, ONLY_LOAD))[0] == ["3", "0", "2"]


def test_pruning_spares_the_users_folders_and_what_a_link_leads_to(jobrun, root):
    for name in "step-1.best", "step-01":
        shutil.copytree(root / "step-1", root / name)
    (root / "step-1").rename(jobrun.folder / "other")
    (root / "step-1").symlink_to(jobrun.folder / "other")
    jobrun("resume", jobrun.dir, "steps=[3,4]")
    assert names(root) == ["step-01", "step-1.best", "step-3", "step-4"]
    assert files(jobrun.folder / "other") == files(root / "step-1.best")


def test_a_step_that_cannot_be_pruned_is_a_warning(jobrun, root):
    (root / "step-1").chmod(0o555)
    err = jobrun("resume", jobrun.dir, "steps=[3,4]", wrapper=AS_A_USER).err
    assert err.count("the step is saved, but earlier ones may stay") == 1
    assert {"step-3", "step-4"} < set(names(root))


def test_a_save_that_fails_on_one_rank_fails_on_all(jobrun):
    body = """
        local series = require("jobrun.checkpoint").series(ctx)
        ctx:print(pcall(series.save, series, 1, {}, { ctx.rank == 1 and print or 0 }))
        ctx:print(pcall(series.save, series, 1 + ctx.rank, {}))
        series:save(2, {})
    """
    jobrun.run(2, jobrun.job(body))
    for rank, lead in enumerate(["false\ton rank 1: ", "false\t"]):
        first, second = jobrun.log(rank).splitlines()
        assert re.match(lead + ".*cannot write .*rank1.safetensors: 1: a function", first)
        assert second == lead + "save: this rank is at step 2, and rank 0 at 1"
    assert names(jobrun.dir / "checkpoints") == ["step-2"]


@pytest.mark.parametrize("counts", [[3], [1, 2]])
def test_a_save_in_teardown_counts_though_the_stop_left_the_ranks_at_different_steps(jobrun, counts):
    run = 'STEP = 7 - ctx.rank % 2; print "ready"; ctx:sleep(1000)'
    job = jobrun.job(run, teardown='print(require("jobrun.checkpoint").series(ctx):save(STEP, {}, { STEP }))')
    nodes = start_nodes(jobrun, counts, "--dir", jobrun.dir, job)
    jobrun.wait_for_logs(3)
    nodes[0].terminate()
    for node in nodes:
        jobrun.finish(node, 143)
    folder = jobrun.dir / "checkpoints/step-7"
    assert len(json.loads((folder / "complete.json").read_text())["crc32"]) == 4
    assert all(f"{folder}\n" in jobrun.log(rank) for rank in range(3))
    assert ["interrupted at step 6" in jobrun.log(rank) for rank in range(3)] == [False, True, False]


def test_a_killed_writers_draft_goes_with_the_next_write_to_its_folder(jobrun, injector):
    job, out = jobrun.job('require("jobrun.checkpoint").write("out/best", { 1 })'), jobrun.folder / "out"
    jobrun(job, wrapper=[injector, "trace", out / ".best", "2", "kill"], status=137)
    (draft,) = names(out)
    of_another_host = re.sub(r"^\.best\.\w+", ".best.0", draft)
    shutil.copy(out / draft, out / of_another_host)
    jobrun(job)
    assert names(out) == [of_another_host, "best"]


def test_nodes_that_share_a_network_disk_leave_its_tidying_to_node_0(jobrun, network_disk):
    body = """
        local series = require("jobrun.checkpoint").series(ctx, { keep = 1 })
        local files = require "jobrun.files"
        for save, step in ipairs { 5, 5, 5, 6, 6 } do
          files.kind(ctx.dir .. "/checkpoints/step-" .. step)
          series:save(step, { save = save }, { save = save })
          local saved = series:latest()
          assert(saved.step == step and saved.state.save == save and saved.own.save == save)
        end
    """
    wrappers = [network_disk(jobrun.dir)] * 3
    for node in run_nodes(jobrun, (1, 2, 1), "--dir", jobrun.dir, jobrun.job(body), wrappers=wrappers):
        assert "warning" not in node.err
    assert names(jobrun.dir / "checkpoints") == ["step-6"]


class TestWithoutASharedDisk:
    pytestmark = needs_root

    @pytest.fixture
    def start(self, jobrun):
        job, rendezvous = jobrun.job(JOB, KEYS), f"tcp://127.0.0.1:{free_port()}"
        jobrun.dir = jobrun.folder / "mount/run"

        def start(disks, *words, fresh=(), status=0):
            nodes = []
            for index, disk in enumerate(disks):
                for name in disk, "mount":
                    (jobrun.folder / name).mkdir(exist_ok=True)
                first = ["--nodes", len(disks), "--rendezvous", rendezvous, "--dir", jobrun.dir, job]
                command = first if fresh == "all" or index in fresh else ["resume", jobrun.dir]
                wrapper = own_disk(jobrun.folder / disk, jobrun.dir.parent)
                nodes.append(jobrun.start(*command, *words, "--node-rank", index, wrapper=wrapper))
            return [jobrun.finish(node, status) for node in nodes]

        return start

    def test_each_disk_is_pruned_once(self, jobrun, start):
        nodes = start("abb", "steps=[1,2,2,3,3]", fresh="all")
        assert not any("the step is saved" in node.err for node in nodes)
        assert names(jobrun.folder / "b/run/checkpoints") == ["step-2", "step-3"]
        assert names(jobrun.folder / "b/run/checkpoints/step-3") == ["rank1.safetensors", "rank2.safetensors"]
        assert not list(jobrun.folder.rglob("*.tmp"))

    def test_a_replaced_node_does_not_send_the_run_back_to_its_start(self, start):
        start("ab", fresh="all")
        nodes = start("ac", ONLY_LOAD, fresh=[1])
        assert starts(*nodes) == [["2", "0", "1"], ["2", "nil", "1"]]
        assert "without the own part of rank 1" in nodes[0].err

    def test_nodes_that_have_swapped_places_fail_and_change_nothing(self, jobrun, start):
        start("ab", fresh="all")
        before = [files(jobrun.folder / disk / "run/checkpoints") for disk in "ab"]
        assert "this run has saved checkpoints" in start("ba", status=1)[0].err
        assert [files(jobrun.folder / disk / "run/checkpoints") for disk in "ab"] == before

    def test_a_new_run_does_not_prune_another_on_a_nodes_own_disk(self, jobrun, start):
        start("ab", fresh="all")
        before = files(jobrun.folder / "a/run")
        assert "holds the checkpoints of another run" in start("ca", "steps=[8,9]", fresh="all", status=1)[0].err
        assert files(jobrun.folder / "a/run").items() >= before.items()
        assert json.loads(before["status.json"])["state"] == "succeeded"

    def test_a_replaced_node_0_does_not_start_the_run_again_unasked(self, jobrun, start):
        start("ab", fresh="all")
        before = files(jobrun.folder / "b/run")
        assert "holds the checkpoints of another run" in start("cb", fresh="all", status=1)[0].err
        assert files(jobrun.folder / "b/run") == before
