"""Every kind of template, and the patterns that some of them take."""

import re
import time

import pytest
from harness import same

KEYS = "lr: 0.5\nn: 3\nword: ab\nlist: [1, 2]\nmap: {k: v, near: '${.k}'}\nnothing: ~\n"


def expand(jobrun, template, **options):
    return jobrun.values(f"{KEYS}x: |-\n  {template}", **options)["x"]


@pytest.mark.parametrize(
    "template, expected",
    [
        ("${lr}", 0.5),
        ("${list}", [1, 2]),
        ("${map}", {"k": "v", "near": "v"}),
        ("${nothing}", None),
        ("${list.2}-${lr}-${map.k}", "2-0.5-v"),
        ("${map.${env:UNSET,k}}", "v"),
        ("\\${lr} $lr ${n}$", "${lr} $lr 3$"),
        ("${env:SET}", "${lr} 1"),
        ("${oc.env:SET,other}", "${lr} 1"),
        ("${env:EMPTY,other}", ""),
        ("${env:UNSET,a,b}", "a,b"),
        ("${env:UNSET,}", ""),
        ("${env:UNSET,${n}}", 3),
        ("${oc.env:UNSET,null}", None),
        ("${eval:lr * 2}", 1.0),
        ("${eval:n * 2}", 6),
        ("${eval:{list[2], #list, max(list)}}", [2, 2, 2]),
        ("${eval:n > 2 and word:upper() or '}'}", "AB"),
        ("${eval:('%03d'):format(${n}) .. map.k}", "003v"),
        ("${eval:${env:SET} .. '!'}", "${lr} 1!"),
        ("${run:world_size}", 1),
    ],
)
def test_templates_give_their_values(jobrun, template, expected):
    assert same(expand(jobrun, template, env={"SET": "${lr} 1", "EMPTY": ""}), expected)


@pytest.mark.parametrize(
    "template, expected",
    [
        ("${wrod}", "did you mean 'word'?"),
        ("${HOME}", "${env:HOME}"),
        ("${run.dir}", "the run directory is ${run:dir}"),
        ("${list.3}", "a list of 2 items"),
        ("a${map}", "cannot be part of a text"),
        ("${lr", "never closed"),
        ("${x}", "cycle: x -> x"),
        ("${env:UNSET}", "UNSET is not set"),
        ("${evl:1}", "did you mean 'eval'?"),
        ("${hydra:runtime.cwd}", "${run:dir}"),
        ("${now:%Q}", "strftime"),
        ("${rank:global}", "only in `command` and `launch.env`"),
        ("${eval:'lr * 2'}", "one quoted string"),
        ("${eval:'${lr} * 2'}", "one quoted string"),
        ("${eval:0,5 * 2}", "several values"),
        ("${eval:2 ** 3}", "a power is ^"),
        ("${eval:lrr * 2}", "did you mean 'lr'?"),
        ("${eval:word + 1}", "eval failed"),
        *(
            (f"${{eval:{code}}}", "no such key")
            for code in ("io.open('f', 'w')", "os.exit(0)", "load('')", "require 'os'", "_G")
        ),
        ("${load:c.lua}", "only YAML and JSON"),
    ],
)
def test_a_bad_template_is_explained_at_its_line(jobrun, template, expected):
    jobrun.write("c.lua", "os.exit(0)")
    err = jobrun.refusal(f"{KEYS}x: |-\n  {template}")
    assert "c.yaml:7: x: " in err
    assert expected in err


def test_now_is_one_moment(jobrun):
    values = jobrun.values("a: ${now:%Y%m%d-%H%M%S}\nb: ${now:%Y%m%d-%H%M%S}", env={"TZ": "UTC"})
    assert values["a"] == values["b"] <= time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    assert re.fullmatch(r"20\d{6}-\d{6}", values["a"])


def test_run_dir_is_where_the_run_is(jobrun):
    assert jobrun(jobrun.job("print(ctx.opt.out == ctx.dir .. '/x')", keys='out = "${run:dir}/x"')).out == "true\n"


def test_the_world_size_of_several_nodes_needs_explicit_counts(jobrun):
    assert "set launch.ranks_per_node" in jobrun.refusal("n: ${run:world_size}", "--nodes", 2)
    assert jobrun.values("w: ${run:world_size}", "--nodes", 2, "-n", 4) == {"w": 8}


def test_text_from_outside_is_never_expanded_even_after_storing(jobrun):
    jobrun.write("d.yaml", "t: ${env:HOME}")
    config = "command: ['true']\nd: ${load:d.yaml}\ncopy: <${d.t}>\ne: ${env:E}\nquoted: ${eval:'${env:E}' .. ''}"
    odd = "' .. error() .. '${d}"
    jobrun.run(1, jobrun.write("c.yaml", config), env={"E": odd})
    expected = {"d": {"t": "${env:HOME}"}, "copy": "<${env:HOME}>", "e": odd, "quoted": odd}
    assert jobrun.show(jobrun.dir / "config.yaml").items() >= expected.items()


@pytest.fixture
def checkpoints(jobrun):
    for name in ["step900.tar", "step1000.tar", "old/deep/é.tar", "old/.hidden.tar", "a b[1]/only.tar", "flow.yaml"]:
        jobrun.write(f"ckpt/{name}", "k: 1")


@pytest.mark.parametrize(
    "template, expected",
    [
        ("${latest:ckpt/*.tar}", "ckpt/step1000.tar"),
        ("${glob:ckpt/step???.tar}", "ckpt/step900.tar"),
        ("${glob:ckpt/step[0-8]*}", "ckpt/step1000.tar"),
        ("${glob:ckpt/old/**/*.tar}", "ckpt/old/deep/é.tar"),
        ("${glob:**/?.tar}", "ckpt/old/deep/é.tar"),
        ("${glob:${env:D,ckpt/a b[1]}/*.tar}", "ckpt/a b[1]/only.tar"),
        ("${load:~/ckpt/*.yaml}", {"k": 1}),
    ],
)
def test_patterns_find_their_files(jobrun, checkpoints, template, expected):
    (jobrun.folder / "ckpt/old/loop").symlink_to("..")
    assert expand(jobrun, template) == expected


def test_no_match_and_several_are_explained(jobrun, checkpoints):
    err = jobrun.refusal("a: ${glob:ckpt/*.pth}\nb: ${glob:ckpt/*.tar}")
    assert f"c.yaml:1: a: nothing matches 'ckpt/*.pth' (searched {jobrun.folder}/ckpt" in err
    assert "matches 2: ckpt/step900.tar and ckpt/step1000.tar" in err


def test_lua_configs_read_files_and_expand_patterns(jobrun, checkpoints):
    config = """
        local files = require "jobrun.files"
        return { all = files.glob "ckpt/*.tar", none = files.glob "*.pt", last = files.latest "ckpt/*.tar",
          data = files.load "ckpt/*.yaml", text = files.read(files.one "ckpt/*.yaml"), here = files.here(),
          problem = select(2, files.read "absent") }
    """
    assert jobrun.values(config, name="exp/c.lua") == {
        "all": ["ckpt/step900.tar", "ckpt/step1000.tar"], "none": [], "last": "ckpt/step1000.tar", "data": {"k": 1},
        "text": "k: 1", "here": "exp", "problem": "cannot read absent: No such file or directory",
    }  # fmt: skip


@pytest.mark.parametrize(
    "call, expected",
    [
        ('files.glob(".", "*.lua")', "expected one path or pattern"),
        ('files.latest("*", { by = "time" })', "and no options"),
        ('files.here "data"', "takes no name"),
        ('checkpoint.write("a", {}, { optimizer = 1 })', "no further table"),
        ("checkpoint.series(ctx):save(1, {}, nil, { keep = 1 })", "no further table"),
        ("checkpoint.series(ctx):latest(5)", "takes no argument"),
        ('require("jobrun.mllog").open(ctx, "a", { all_ranks = true })', "no further table"),
        ('assert(files.read("job.lua", "rb")); assert(files.one(("j.lua"):gsub("j", "job")))', ""),
    ],
)
def test_functions_on_files_refuse_what_they_would_ignore(jobrun, call, expected):
    job = jobrun.job('local files, checkpoint = require "jobrun.files", require "jobrun.checkpoint"\n' + call)
    assert expected in jobrun.run(1, job, status=1 if expected else 0).err


def test_select_falls_back_only_where_a_key_is_missing(jobrun):
    config = """
        a: {b: 1, none: null, open: '???'}
        got:
          - ${oc.select:a.b,${nowhere}}
          - ${oc.select:a.none,2}
          - ${oc.select:a.c}
          - ${oc.select:a.open,1e-3}
          - ${oc.select:a.b.c,[${a.b}, '${a.b}, 2']}
          - ${oc.select:.1}
    """
    assert same(jobrun.values(config)["got"], [1, None, None, 0.001, [1, "1, 2"], 1])
    assert "c.yaml:1: a: oc.select takes a key" in jobrun.refusal("a: ${oc.select:x,1,2}")
