"""What an override of `jobrun resume` reaches, on one node and on several."""

import json
import random
import shutil
import time

import pytest
from cluster import free_port, own_disk
from harness import OWN_KEYS, needs_root, same, wait_until


def resumed(jobrun, *words, **options):
    result = jobrun("resume", jobrun.dir, *words, **options)
    return jobrun.stored_config(), result


def test_an_override_reaches_what_depends_on_it_at_every_resume(jobrun):
    config = """
        epochs: 1
        widths: [1e-3, 2]
        steps: ${eval:epochs * 100}
        command: [echo, '${epochs}', 'steps=${steps}', '${widths}', 1e-4, '${rank:global}']
    """
    assert jobrun.run(1, jobrun.write("c.yaml", config)).out == "1 steps=100 1e-3 2 1e-4 0\n"
    (jobrun.folder / "c.yaml").unlink()
    for words, epochs in ([], 1), (["epochs=10"], 10), ([], 10), (["epochs=20"], 20):
        assert (result := jobrun("resume", jobrun.dir, *words)).out == f"{epochs} steps={epochs}00 1e-3 2 1e-4 0\n"
        assert json.loads((jobrun.dir / "config.json").read_text())["steps"] == epochs * 100
        assert result.err == ""
    assert jobrun("resume", jobrun.dir, "steps=7").out.startswith("20 steps=7 ")
    assert jobrun("resume", jobrun.dir, "epochs=3", "widths=[5]").out == "3 steps=7 5 1e-4 0\n"
    assert sorted(path.name for path in jobrun.dir.glob("config.[0-9]*")) == [f"config.{n}.yaml" for n in (2, 4, 5, 6)]


def test_what_came_from_outside_stays_until_its_own_arguments_change(jobrun):
    for name, content in ("a/1.pt", ""), ("b/1.pt", ""), ("a/m.yaml", "depth: 1"), ("b/m.yaml", "depth: 2"):
        jobrun.write(name, content)
    config = """
        {n: 1, folder: a, command: ['true'], model: '${load:${folder}/m.yaml}', depth: '${model.depth}',
         mixed: '${n} ${env:SET} ${env:UNSET,none} ${now:%s} ${latest:${folder}/*.pt} ${glob:${folder}/*.yaml}'}
    """
    jobrun.run(1, jobrun.write("c.yaml", config), env={"SET": "${then}"})
    now = jobrun.stored_config()["mixed"].split()[3]
    wait_until(lambda: time.time() > int(now) + 1)
    for name, content in ("a/2.pt", ""), ("a/m.yaml", "depth: 9"), ("a/more.yaml", ""):
        jobrun.write(name, content)
    stored, _ = resumed(jobrun, "n=2", env={"UNSET": "set"})
    assert (stored["mixed"], stored["depth"]) == (f"2 ${{then}} none {now} a/1.pt a/m.yaml", 1)
    stored, result = resumed(jobrun, "folder=b")
    assert (stored["mixed"], stored["depth"]) == (f"2 ${{then}} none {now} b/1.pt b/m.yaml", 2)
    assert result.err == ""
    jobrun.write("b/2.pt", "")
    assert resumed(jobrun, "+typed=${latest:b/*.pt}")[0]["typed"] == "b/2.pt"


def test_options_are_checked_and_defaults_follow(jobrun):
    for name in "a/1.pt", "b/1.pt":
        jobrun.write(name, "")
    config = """
        options:
          size: {type: pair, default: '${side}'}
          half: {type: integer, default: '${eval:side / 2}', max: 10}
          weights: {type: file, pick: latest}
        side: 4
        folder: a
        weights: ${folder}/*.pt
        command: [echo, 'size=${size}', '${half}', '${weights}']
    """
    jobrun.run(1, jobrun.write("c.yaml", config))
    jobrun.write("a/2.pt", "")
    assert jobrun("resume", jobrun.dir, "side=6").out == "size=6x6 3 a/1.pt\n"
    assert "half: expected an integer of at most 10" in jobrun("resume", jobrun.dir, "side=30", status=2).err
    assert jobrun("resume", jobrun.dir, "folder=b", "size_w=1").out == "size=6x1 3 b/1.pt\n"


def test_what_was_set_inside_a_templates_value_stays(jobrun):
    jobrun.write("small.yaml", "{depth: 1, width: 1, dropout: 0}")
    jobrun.write("large.yaml", "{depth: 2, width: 2, heads: 4}")
    config = jobrun.write("c.yaml", "{size: small, model: '${load:${size}.yaml}', command: ['true']}")
    jobrun.run(1, config, "model.depth=7")
    stored, result = resumed(jobrun, "size=large")
    assert stored["model"] == {"depth": 7, "width": 2, "heads": 4}
    assert "`model.depth` depends on what has changed, but stays" in result.err


def test_what_configure_set_is_named_and_its_templates_follow(jobrun):
    configure = """function(opt)
        print "configure"
        opt.scaled = opt.scaled * 2
        opt.command = { "echo", "${epochs}", "--fixed=" .. opt.epochs }
    end"""
    config = f'return {{ epochs = 1, scaled = "${{epochs}}", hooks = {{ configure = {configure} }} }}'
    jobrun.run(1, jobrun.write("c.lua", config))
    assert jobrun("resume", jobrun.dir, "--grace", 5).err == ""
    for epochs in 10, 20:
        stored, result = resumed(jobrun, f"epochs={epochs}")
        assert (stored["scaled"], result.out) == (2, f"{epochs} --fixed=1\n")
        assert "work out from the change; it set scaled and command" in result.err
    assert jobrun("resume", jobrun.dir, "epochs=20", "-n", 1).err == ""


def test_a_configure_that_changed_nothing_is_warned_of_too(jobrun):
    jobrun.run(1, jobrun.job("", "gpus = 1, batch = 32", configure="opt.batch = opt.batch * opt.gpus"))
    for gpus in 8, 4:
        assert "configure doesn't run again" in jobrun("resume", jobrun.dir, f"gpus={gpus}").err


def test_a_number_that_became_text_follows_too(jobrun):
    jobrun.run(1, jobrun.write("c.yaml", "{e: 1, name: '${e}', launch: {env: {E: '${e}'}}, command: [printenv, E]}"))
    result = jobrun("resume", jobrun.dir, "e=5")
    assert (result.out, result.err, jobrun.status()["name"]) == ("5\n", "", "5")


def test_the_ranks_and_the_directory_reach_their_templates(jobrun):
    config = "command: [echo, '${eval:${run:world_size} * 8}', '${run:dir}/out']"
    jobrun.run(1, jobrun.write("c.yaml", config))
    copy = shutil.copytree(jobrun.dir, jobrun.folder / "copy")
    assert jobrun("resume", "-n", 2, copy).out == f"16 {copy}/out\n"


def test_a_damaged_record_gives_way_to_the_config(jobrun):
    jobrun.run(1, jobrun.write("c.yaml", "{n: 1, command: [echo, '${n}']}"))
    jobrun.write("run/config.templates.yaml", "[")
    assert (result := jobrun("resume", jobrun.dir, "n=2")).out == "2\n"
    assert "config.templates.yaml is damaged" in result.err
    jobrun.write("run/config.templates.yaml", "format: 2")
    assert "a later jobrun wrote" in jobrun("resume", jobrun.dir, status=2).err


@pytest.mark.parametrize("seed", range(8))
def test_resuming_with_overrides_gives_what_starting_with_them_gives(jobrun, seed):
    chance, keys, overrides = random.Random(seed), {"k0": 1, "k1": 2}, []
    for number in range(2, 12):
        a, b = (f"k{chance.randrange(number)}" for _ in range(2))
        forms = [number, f"${{{a}}}", f"${{eval:{a} + {b}}}", f"${{eval:{a} > 5 and {b} or 0}}"]
        keys[f"k{number}"] = chance.choice(forms)
    keys.update(nested={"list": ["${k10}", "x${k11}"], "text": "\\${k0}"}, command=["true", "${nested.list}"])
    config = jobrun.write("c.json", json.dumps(keys))
    jobrun.run(1, config)
    for _ in range(5):
        overrides.append(f"k{chance.randrange(12)}={chance.randrange(10)}")
        stored, result = resumed(jobrun, overrides[-1])
        expected = jobrun.show(config, *overrides)
        assert same(*({key: each[key] for key in each if key not in OWN_KEYS} for each in (stored, expected)))
        assert result.err == ""


def test_replaced_arguments_are_named_and_kept(jobrun):
    jobrun("exec", "-q", "--dir", jobrun.dir, "echo", "--lr", "a b")
    assert "replace --lr 'a b'" in jobrun("resume", jobrun.dir, "--", "--more").err
    assert jobrun("resume", jobrun.dir).out == "[rank 0] --more\n"
    assert jobrun.status()["earlier_args"] == [{"attempts": 1, "args": ["--lr", "a b"]}]


@pytest.mark.parametrize("override", ["extends=c.yaml", "sweep.n=[1,2]"])
def test_an_override_that_a_resume_cannot_obey_is_refused(jobrun, override):
    jobrun.run(1, jobrun.write("c.yaml", "{n: 1, command: ['true']}"))
    jobrun("resume", jobrun.dir, override, status=2)
    assert jobrun.status()["attempts"] == 1


def test_hooks_come_from_the_bases_that_the_command_line_chose(jobrun):
    for name in "usual", "chosen":
        jobrun.write(f"{name}.lua", f'return {{ hooks = {{ run = function() print "{name}" end }} }}')
    jobrun.run(1, jobrun.write("c.yaml", "extends: usual.lua"), "extends=chosen.lua")
    assert [jobrun("resume", jobrun.dir).out for _ in range(2)] == ["chosen\n"] * 2


@pytest.mark.parametrize("disks", [pytest.param("own", marks=needs_root), "shared"])
class TestOnTwoNodes:
    SHOW = """[sh, -c, 'echo $(grep \\"lr\\" "$JOBRUN_CONFIG") $0 $TAG "$@"', '${lr}']"""

    @pytest.fixture
    def start(self, jobrun, disks):
        for name in "mount", "disk":
            (jobrun.folder / name).mkdir()
        jobrun.dir = jobrun.folder / "mount/run"
        wrappers = [[], own_disk(jobrun.folder / "disk", jobrun.dir.parent) if disks == "own" else []]
        config = jobrun.write("c.yaml", f"lr: 1\ncommand: {self.SHOW}")
        first = ["--nodes", 2, "--rendezvous", f"tcp://127.0.0.1:{free_port()}", "--print", "all", "--dir", jobrun.dir]

        def start(*words_by_node, is_first=False, status=0):
            command = [*first, config] if is_first else ["resume", jobrun.dir]
            # Node 1 has read its description before node 0 changes it.
            follower = jobrun.start(*command, "--node-rank", 1, *words_by_node[1], wrapper=wrappers[1])
            wait_until(lambda: "jobrun:node" in jobrun.processes().values())
            assert not words_by_node[0] or "waiting for node 0" in follower.stderr.readline()
            return [jobrun(*command, *words_by_node[0], status=status), jobrun.finish(follower, status)]

        return start

    def test_every_rank_gets_node_0s_values(self, start):
        start([], [], is_first=True)
        for words in ["lr=5"], []:
            assert [node.out for node in start(words, [])] == [f'[rank {rank}] "lr": 5, 5\n' for rank in (0, 1)]

    def test_code_that_only_node_0_has_changed_fails_the_job(self, start):
        start([], [], is_first=True)
        changes = [["command=[echo]"], ["--env", "TAG=new"], ["--", "--more"]]
        words = [word for change in changes for word in change]
        assert "resume every node with the same change" in start(words, [], status=1)[1].err
        assert [node.out for node in start(words, words)] == [f"[rank {rank}] --more\n" for rank in (0, 1)]

    def test_a_node_says_what_differs_from_node_0(self, start):
        err = start([], ["lr=9", "--env", "TAG=own", "--", "--own"], is_first=True)[1].err
        assert "node 0 has another lr than this node was given" in err
        assert "keeps its own: launch.env.TAG and the words after --" in err

    def test_templates_of_the_rank_are_no_difference(self, start):
        words = ["command=[echo, '${rank:global}']", "--env", "TAG=${rank:local}"]
        assert "warning" not in start(words, words, is_first=True)[1].err
