"""YAML, JSON and Lua files, as they are written and as they are saved."""

import json
import math
import random

import pytest
import yaml
from harness import CORPUS, same


def raw(jobrun, content, name="c.yaml"):
    return jobrun.show("--raw", jobrun.write(name, content))


SCALARS = {
    "~": None, "null": None, "NULL": None, "": None, "None": "None",
    "true": True, "Yes": True, "ON": True, "off": False, "No": False, "y": "y", "n": "n", "tRue": "tRue",
    "12": 12, "-3": -3, "+3": 3, "1_000": 1000, "0x1F": 31, "0o17": 15, "0b101": 5, "0": 0,
    "007": "007", "9223372036854775807": 2**63 - 1, "9223372036854775808": "9223372036854775808",
    "1.0": 1.0, ".5": 0.5, "1.": 1.0, "1e-4": 1e-4, "-2E+3": -2000.0, ".inf": "inf", "-.INF": "-inf", ".nan": "nan",
    "'10e2'": "10e2", '"true"': "true", "2020-01-02": "2020-01-02", "12:30": "12:30", "???": "???",
    "(1, 2)": "(1, 2)", "${a}": "${a}", "[]": [], "{}": {},
    "!!str 5": "5", "!!float 5": 5.0, "!!int '5'": 5, "!!bool 'no'": False, "!!null ''": None, "!custom 5": "5",
    "!!python/tuple [1, 2]": [1, 2], "!!python/object:a.B {x: 1}": {"x": 1},
    "!!python/object/apply:collections.OrderedDict [[[z, 1], [a, 2]]]": {"z": 1, "a": 2},
}  # fmt: skip


def test_the_dialect_of_scalars_and_tags(jobrun):
    content = "".join(f"k{index}: {text}\n" for index, text in enumerate(SCALARS))
    for (text, expected), actual in zip(SCALARS.items(), raw(jobrun, content).values()):
        assert same(actual, expected), text


def test_keys_keep_their_text_and_order_and_the_last_duplicate_wins(jobrun):
    assert same(raw(jobrun, "z: 1\non: 2\n1e3: 3\n~: 4\nz: 5"), {"z": 5, "on": 2, "1e3": 3, "~": 4})
    assert "c.yaml:2: 'z' is also set on line 1" in jobrun.warnings("z: 1\nz: 2")


def test_anchors_and_merge_keys(jobrun):
    content = "a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc: {y: 3, <<: [*a, *b]}\nd: *a\n'<<': 1"
    assert raw(jobrun, content) == {
        "a": {"x": 1, "y": 1}, "b": {"x": 2, "z": 2}, "c": {"x": 1, "y": 3, "z": 2}, "d": {"x": 1, "y": 1}, "<<": 1,
    }  # fmt: skip


def test_no_tag_runs_and_a_run_warns_once(jobrun):
    content = "a: 1\nb: !!python/object/apply:os.system [touch ran]\nc: !!python/object/apply:os.system [touch ran]"
    assert jobrun("show", "--raw", jobrun.write("c.yaml", content)).err == ""
    err = jobrun.warnings(content)
    assert err.count("warning") == 1
    assert "c.yaml:2: the tag !!python/object/apply:os.system is ignored" in err
    assert not (jobrun.folder / "ran").exists()


@pytest.mark.parametrize(
    "name, content, expected",
    [
        ("c.yaml", "a: 1\n---\nb: 2", "c.yaml:2: a second document"),
        ("c.yaml", "[a]: 1", "c.yaml:1: a key must be a scalar"),
        ("c.yaml", "a: &x [*x]", "cycle"),
        ("c.yaml", "a: *x", "no anchor &x"),
        ("c.yaml", "a: 1\nb: !!int 1.5", "c.yaml:2: '1.5' does not fit its tag !!int"),
        ("c.yaml", "- a", "expected a map of keys"),
        ("c.yaml", "a:\n\tb: 1", "c.yaml:2: a tab is used to indent"),
        ("c.yaml", "a:\n  b: 1\n\tc: 2", "c.yaml:3: a tab is used to indent"),
        ("c.yaml", "a: “x: y”", "curly quotes"),
        ("c.yaml", "a:\xa0x\nb: 1", "no-break space"),
        ("c.yaml", "```yaml\na: 1", "Markdown"),
        ("c.lua", "return { lr = 0,5 }", "decimal comma"),
        ("c.yaml", "a: *.tar", "quote a pattern"),
        ("c.yaml", 'a: "C:\\data"', "single quotes"),
        ("c.yaml", "a: [${b}]", "quote a template"),
        ("c.yaml", "a: 1\nb: caf\xe9".encode("latin-1"), "c.yaml:2: the byte 0xE9 is not UTF-8"),
        ("c.yaml", "a: 1".encode("utf-32"), "UTF-32"),
        ("c.yaml", "a: 1\nb: 2".encode("utf-16")[:-1], "c.yaml:2: this is not UTF-16LE"),
        ("c.lua", "\n\nreturn { a = '\ud800' }".encode("utf-16-be", "surrogatepass"), "c.lua:3: this is not UTF-16BE"),
        ("c.json", '{\n"a": 1,\n}', "c.json:3: JSON allows no comma"),
        ("c.json", '{\n// why\n"a": 1}', "c.json:2: JSON has no comments"),
        ("c.json", "{“a”: 1}", "curly quotes"),
        ("c.lua", "return {\n a = “x” }", "c.lua:2: "),
        ("c.lua", "return { a = “x” }", "curly quotes"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line_and_cause(jobrun, name, content, expected):
    assert expected in jobrun.refusal(content, name=name)


def test_curly_quotes_that_parse_are_warned_of(jobrun):
    assert "c.yaml:1: the quotes are part of the text" in jobrun.warnings("a: “x”")


FILES = {
    "yaml": "text: é 😀\nblock: |\n  one\n  two\nlr: 1e-4\n",
    "json": '{"text": "é 😀",\n "block": "one\\ntwo\\n",\n "lr": 1e-4}\n',
    "lua": 'return { text = "é 😀",\n block = [[\none\ntwo\n]], lr = 1e-4 }\n',
}


@pytest.mark.parametrize("extension", ["yaml", "yml", "YAML", "json", "Json", "lua", "LUA"])
def test_files_read_alike_however_they_were_saved(jobrun, extension):
    text = FILES[extension.lower().replace("yml", "yaml")]
    crlf = text.replace("\n", "\r\n")
    for content in [
        crlf.encode(),
        text.encode("utf-8-sig"),
        crlf.encode("utf-16"),
        b"\xfe\xff" + text.encode("utf-16-be"),
        text.encode("utf-16-le"),
        text.rstrip().encode(),
    ]:
        values = jobrun.values(content, name=f"mes expériences/été 1.{extension}")
        assert values == {"text": "é 😀", "block": "one\ntwo\n", "lr": 1e-4}


def test_a_module_may_have_a_byte_order_mark(jobrun):
    jobrun.write("mine.lua", 'return { run = function() print "ran" end }\r\n'.encode("utf-8-sig"))
    assert jobrun(jobrun.write("c.yaml", "hooks: mine")).out == "ran\n"


def test_null_and_empty_collections_survive_lua(jobrun):
    jobrun.write("base.yaml", "z: ~\nlist: []\nmap: {}\nholes: [~, 1, ~]")
    config = """
        local jobrun = require "jobrun"
        return { extends = "base.yaml", own = jobrun.null, none = jobrun.list(),
          hooks = { configure = function(opt) assert(opt.z == nil and opt.own == nil); opt.added = 1 end } }
    """
    expected = {"z": None, "list": [], "map": {}, "holes": [None, 1, None], "none": [], "own": None, "added": 1}
    assert same(jobrun.values(config, name="c.lua"), expected)


def test_types_survive_loading_overriding_storing_and_reloading(jobrun):
    config = jobrun.write("c.yaml", "command: ['true']\na: 1e-4\nb: '10e2'\nc: no\nd: 007\ne: 1\nf: x\ng: ~\nh: ~")
    jobrun.run(1, config, "e=1e-4", "f=10e2", "g=no", "h=007")
    expected = dict(a=1e-4, b="10e2", c=False, d="007", e=1e-4, f="10e2", g=False, h="007")
    for stored in jobrun.show(jobrun.dir / "config.yaml"), jobrun.stored_config():
        assert same({key: stored[key] for key in expected}, expected)


PIECES = [
    *"ab \t\n\r'\"\\#:-?,[]{}&*!|>%@`=<~.\x00\x1b\x7f\x85\xa0é\u2028\ufeff😀",
    "${x}",
    "no",
    "1e3",
    "0x1",
    "null",
    "<<",
]


def random_text(draw):
    return "".join(draw.choices(PIECES, k=draw.randrange(4)))


def random_value(draw, depth):
    kind = draw.randrange(8 if depth else 6)
    if kind == 6:
        return [random_value(draw, depth - 1) for _ in range(draw.randrange(5))]
    if kind == 7:
        keys = (random_text(draw).replace("\0", "0") for _ in range(draw.randrange(5)))
        return {key: random_value(draw, depth - 1) for key in keys}
    real = math.ldexp(draw.uniform(-1, 1), draw.randrange(-1070, 1020))
    numbers = [real, 1e22, -0.0, 3.0, 0, -(2**63), draw.getrandbits(63)]
    return [None, draw.random() < 0.5, draw.choice(numbers), *(random_text(draw) for _ in range(3))][kind]


@pytest.mark.parametrize("seed", range(10))
def test_what_is_written_reads_back_the_same(jobrun, seed):
    draw = random.Random(seed)
    data = [random_value(draw, 4) for _ in range(300)]
    jobrun.write("data.json", json.dumps(data))
    jobrun.run(1, jobrun.write("c.yaml", "command: ['true']\ndata: ${load:data.json}"))
    assert same(jobrun.show(jobrun.dir / "config.yaml")["data"], data)
    assert same(jobrun.stored_config()["data"], data)
    assert same(json.loads((jobrun.dir / "config.json").read_text())["data"], data)


def test_a_very_long_key_reads_back(jobrun):
    data = {"k" * 2000: {"a": [1]}}
    assert yaml.safe_load(jobrun("show", "--raw", jobrun.write("c.json", json.dumps(data))).out) == data


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of real configs is absent")
@pytest.mark.parametrize("folder", ["real", "suite", "suite-errors"])
def test_the_corpus(jobrun, folder):
    paths = sorted((CORPUS / folder).glob("*.yaml"))
    assert len(paths) > 70
    for path in paths:
        if folder == "suite-errors":
            assert path.name in jobrun("show", "--raw", "--json", path, status=2).err
        else:
            shown = json.dumps(jobrun.show("--raw", path), sort_keys=True)
            assert shown + "\n" == path.with_suffix(".json").read_text(), path.name
