"""${flags:KEY}, which makes a map into words of `command`."""

import json

import pytest
from cluster import free_port, start_nodes

PRINT = "command: [printf, '%s|', '${flags:train}', end]\n"


def words(result):
    return result.out.split("|")[:-1]


def test_each_kind_of_value_becomes_its_words_in_the_files_order(jobrun):
    config = """
        train:
          lr: 1e-3
          amp: true
          slow: false
          warmup: null
          sizes: [1, 2.5, two words, false]
          none: []
          zero: 0
          empty: ""
          text: "true"
          Mixed_case-key: ${base}
          a: {b: 1, c: {d: [3], e: true}, f: {}}
        base: 7
        options: {train.crop: {type: pair, default: 4x5}}
    """
    jobrun.write("base.yaml", config)
    assert words(jobrun(jobrun.write("c.yaml", PRINT + "extends: base.yaml"))) == [
        *["--lr=0.001", "--amp", "--sizes", "1", "2.5", "two words", "false", "--zero=0", "--empty=", "--text=true"],
        *["--Mixed_case-key=7", "--a.b=1", "--a.c.d", "3", "--a.c.e", "--crop", "4", "5", "end"],
    ]


def test_a_lua_table_is_sorted_and_an_empty_one_gives_nothing(jobrun):
    job = 'return { t = { z = 1, b = {}, a = 2 }, e = {}, command = { "echo", "${flags:e}", "${flags:t}", "${flags:..t.b}" } }'
    assert jobrun(jobrun.write("c.lua", job)).out == "--a=2 --z=1\n"


@pytest.mark.parametrize(
    "config, expected",
    [
        ("x: ${flags:train}", "c.yaml:3: x: ${flags:train}: it gives several words, so it must stand alone as a word"),
        ("x: {command: ['${flags:train}']}", "must stand alone"),
        ("launch: {env: {A: '${flags:train}'}}", "must stand alone"),
        ("command: ${flags:train}", "must stand alone"),
        ("command: [echo, 'x ${flags:train}']", "must stand alone"),
        ("command: [echo, '${env:UNSET,${flags:train}}']", "must stand alone"),
        ("command: [echo, '${flags:train.lr}']", "command.2: ${flags:train.lr}: expected a map, found 1"),
        ("command: [echo, '${flags:odd.deep}']", "expected a map, found a list of 1 item"),
        ("command: [echo, '${flags:trian}']", "${flags:trian}: there is no such key; did you mean 'train'?"),
        ("command: [echo, '${flags:}']", "name the key of a map"),
        ("command: [echo, '${flags:odd}']", "item 1 of 'deep' is a map, which cannot be a word"),
        ("command: [echo, '${flags:gap}']\ngap: {a: {b: [1, null]}}", "item 2 of 'a.b' is null"),
        ("command: [echo, '${flags:z}']\nz: {a: \"\\0\"}", "without a zero byte"),
        ("command: [echo, '${flag:train}']", "did you mean 'flags'?"),
    ],
)
def test_a_wrong_place_or_value_is_named(jobrun, config, expected):
    assert expected in jobrun.refusal("train: {lr: 1}\nodd: {deep: [{a: 1}]}\n" + config)


def test_a_long_key_cannot_multiply_past_the_limit_on_text(jobrun):
    config = {"train": {"k" * 1_000_000: {f"n{n}": n for n in range(1000)}}, "command": ["echo", "${flags:train}"]}
    assert "MiB of text, which is the limit" in jobrun.refusal(json.dumps(config), name="c.json")


def test_text_stays_text_beside_rank_words_and_on_a_resume(jobrun):
    config = """
        train: {odd: '${env:ODD}', list: ['${env:ODD}'], '${key}': 1, n: 1}
        launch: {env: {SHARD: 's${rank:local}'}}
        command: [printf, '%s|', '${flags:train}', 'r${rank:global}', '${flags:launch.env}']
    """
    odd = "$(touch x) ${rank:global} ${flags:train}"
    jobrun.run(2, jobrun.write("c.yaml", config), env={"ODD": odd})
    jobrun("resume", jobrun.dir, "train.n=2")
    for rank in range(2):
        lines = [f"--odd={odd}|--list|{odd}|--${{key}}=1|--n={n}|r{rank}|--SHARD=s{rank}|" for n in (1, 2)]
        assert all(line in jobrun.log(rank) for line in lines), jobrun.log(rank)


def test_the_words_follow_the_overrides_of_every_resume(jobrun):
    config = "train: {lr: 1e-3, amp: true, n: '${eval:train.lr * 1000}'}\nrates: [1e-4]\nlast: {x: false}\n"
    config += "command: [echo, '${flags:train}', '${rates}', '${flags:last}']"
    assert jobrun.run(1, jobrun.write("c.yaml", config)).out == "--lr=0.001 --amp --n=1.0 1e-4\n"
    (jobrun.folder / "c.yaml").unlink()
    for overrides, expected in [
        ([], "--lr=0.001 --amp --n=1.0 1e-4"),
        (["train.lr=0.5"], "--lr=0.5 --amp --n=500.0 1e-4"),
        # As many words as before, in other places.
        (["train.amp=false", "last.x=true"], "--lr=0.5 --n=500.0 0.0001 --x"),
        (["+train.sizes=[1,2]"], "--lr=0.5 --n=500.0 --sizes 1 2 0.0001 --x"),
        ([], "--lr=0.5 --n=500.0 --sizes 1 2 0.0001 --x"),
    ]:
        result = jobrun("resume", jobrun.dir, *overrides)
        assert (result.out, result.err) == (expected + "\n", "")


def test_each_run_of_a_sweep_has_its_own_words(jobrun):
    result = jobrun(jobrun.write("c.yaml", PRINT + "train: {amp: true, n: 1}"), "--sweep", "train.amp=[true,false]")
    assert result.out.splitlines() == ["--amp|--n=1|end|", "--n=1|end|"]
    assert "warning" not in result.err


def test_the_words_are_those_that_configure_leaves(jobrun):
    jobrun.write("base.yaml", "train: {z: 1, gone: 2, b: 3}\ncommand: [echo, '${flags:train}']")
    job = """return { extends = "base.yaml", hooks = { configure = function(opt)
        opt.train.gone, opt.train.b, opt.train.added, opt.more = nil, 4, "${z}", { x = true }
        table.insert(opt.command, 2, "${flags:more}")
    end } }"""
    assert jobrun.run(1, jobrun.write("c.lua", job)).out == "--x --z=1 --b=4 --added=${z}\n"
    assert jobrun("resume", jobrun.dir, "train.z=5", "more.x=false").out == "--z=5 --b=4 --added=${z}\n"


def test_another_node_takes_node_0s_keys_values_and_order(jobrun):
    rendezvous, nodes = f"tcp://127.0.0.1:{free_port()}", []
    for index, train in enumerate(["{z: 1e-3, a: !!str '${rank:local}', amp: true}", "{a: 1, own: 2}"]):
        config = f"train: {train}\ncommand: [echo, n{index}, '${{flags:train}}', '${{rank:global}}']"
        words = [jobrun.write(f"{index}/c.yaml", config), "--print", "all"]
        nodes += start_nodes(jobrun, (1, 1), *words, rendezvous=rendezvous, only=[index])
    for index, node in enumerate(nodes):
        assert jobrun.finish(node).out == f"[rank {index}] n{index} --z=0.001 --a=${{rank:local}} --amp {index}\n"
