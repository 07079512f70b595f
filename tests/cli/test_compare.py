"""`jobrun compare`."""

import contextlib
import csv
import io
import json
import os
import pty
import termios
from math import inf, nan
from pathlib import Path

import pytest
from harness import AS_A_USER, RELEASED, needs
from stored_runs import store

# The harness names the binary after its wrapper.
OLD = ["sh", "-c", 'shift; exec "$0" "$@"', RELEASED / "build/jobrun"]
TRAINING = "for step = 1, 3 do ctx:log_metrics(step, { loss = (ctx.opt.lr - 2) ^ 2 + 1 / step }) end"


def compared(jobrun, *words):
    result = jobrun("compare", "--json", *words)
    assert result.err == ""
    return json.loads(result.out)


def order(result):
    return [run["dir"] for run in json.loads(result.out)]


def settings_of(jobrun, *descriptions, **status):
    for number, description in enumerate(descriptions):
        store(jobrun, f"runs/{number}", description, **status)
    return [run["settings"] for run in compared(jobrun, "runs")]


def on_a_terminal(jobrun, width, *words, **env):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, width))
    jobrun("compare", *words, stdout=slave, env=env)
    os.close(slave)
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(master, 65536):
            shown += piece
    os.close(master)
    return shown.decode().splitlines()


def test_a_sweep_is_ranked_by_the_last_value(jobrun):
    jobrun("--dir", "sweep", jobrun.job(TRAINING, 'lr = 0, out = "${run:dir}/out"'), "--sweep", "lr=[1,2,4]")
    jobrun.write("sweep/sweep.json", "{}")
    runs = compared(jobrun, "--min", "loss", "sweep")
    assert runs[0] == {
        "dir": "sweep/2-lr=2",
        "state": "succeeded",
        "settings": {"lr": 2},
        "metrics": {"step": 3, "loss": 1 / 3},
    }
    assert [run["settings"]["lr"] for run in runs] == [2, 1, 4]
    assert compared(jobrun, *(jobrun.folder / "sweep").iterdir(), "--max=loss")[0]["settings"] == {"lr": 4}
    title, best, *_ = (line.split() for line in jobrun("compare", "--min", "loss", "sweep").out.splitlines())
    assert title == ["dir", "state", "time", "lr", "loss", "step"]
    assert best[:2] + best[-3:] == ["sweep/2-lr=2", "succeeded", "2", "0.333333", "3"]


@needs((RELEASED / ".commit").exists(), "the released commit, from `scripts/build-released`")
def test_a_released_run_differs_only_in_what_was_set(jobrun):
    job = jobrun.job(TRAINING, "lr = 1, seed = 1")
    jobrun("--dir", "runs/old", job, wrapper=OLD)
    jobrun("--dir", "runs/new", job, "lr=2")
    assert [run["settings"] for run in compared(jobrun, "--min", "loss", "runs")] == [{"lr": 2}, {"lr": 1}]


def test_a_live_run_and_a_dead_one_are_told_apart(jobrun):
    job = jobrun.job(
        'ctx:log_metrics(1, { loss = 1 }); print "ready"; while not ctx:should_stop() do ctx:sleep(0.05) end'
    )
    process = jobrun.start("--dir", jobrun.dir, job)
    jobrun.wait_for_logs(1)
    running = (jobrun.dir / "status.json").read_bytes()
    with (jobrun.dir / "metrics.jsonl").open("a") as file:
        file.write('{"loss": 0.')
    assert [(run["state"], run["metrics"]["loss"]) for run in compared(jobrun, "run")] == [("running", 1)]
    process.terminate()
    jobrun.finish(process, 143)
    jobrun.write("run/status.json", running)
    result = jobrun("compare", "run")
    assert "died" in result.out and "run/metrics.jsonl has a damaged line" in result.err


def test_nan_and_what_is_no_number_come_last_and_ties_keep_their_order(jobrun):
    for name, loss in zip("abcdefghi", ["high", nan, "inf", 2, 1.0, 1, -inf, None, "nan"], strict=True):
        store(jobrun, f"runs/{name}", metrics=[{"loss": 0}, {"loss": loss}])
    store(jobrun, "runs/j", state="failed")
    lowest, highest = (jobrun("compare", "--json", flag, "loss", "runs") for flag in ("--min", "--max"))
    assert "".join(name[-1] for name in order(lowest)) == "gefdcbiahj"
    assert "".join(name[-1] for name in order(highest)) == "cdefgbiahj"
    assert "runs/g comes first with 'loss' at -inf" in lowest.err
    assert "for 'loss' in metrics.jsonl: runs/a and runs/h\n" in lowest.err


@pytest.mark.parametrize(
    "words, expected",
    [
        ("--min val_los runs", "no run has the metric 'val_los'; did you mean 'val_loss'?"),
        ("--min accuracy runs", "they have val_loss and note"),
        ("--min note runs", "'note' is a number in no run"),
        ("--min a --max b runs", "give one --min or --max"),
        ("runs --min", "--min needs the name of a metric"),
        ("--min --json runs", "--min needs the name of a metric"),
        ("--min runs", "'runs' was taken as the metric"),
        ("--json --csv runs", "not both"),
        ("--cvs runs", "did you mean '--csv'?"),
        ("", "no run or folder given"),
        ("runs rnus", "cannot read rnus: No such file or directory; did you mean 'runs'?"),
        ("runs/a/status.json", "there is no run in runs/a/status.json"),
    ],
)
def test_bad_input_is_named(jobrun, words, expected):
    store(jobrun, "runs/a", metrics={"val_loss": 1, "note": "x"})
    assert expected in jobrun("compare", *words.split(), status=2).err


def test_each_damaged_file_is_named_and_the_rest_are_ranked(jobrun):
    names = ["cut", "later", "lost", "piped", "shut", "unparsed", "unread", "whole"]
    runs = {name: store(jobrun, f"runs/{name}", {"lr": 1}, {"loss": -number}) for number, name in enumerate(names)}
    (runs["cut"] / "status.json").write_text('{"format": 1, "sta')
    (runs["later"] / "status.json").write_text('{"format": 2}')
    (runs["lost"] / "status.json").unlink()
    (runs["piped"] / "config.yaml").unlink()
    os.mkfifo(runs["piped"] / "config.yaml")
    runs["shut"].chmod(0)
    (runs["unparsed"] / "config.yaml").write_text("name: job\nlr: [1\n")
    (runs["unread"] / "metrics.jsonl").chmod(0)
    result = jobrun("compare", "--json", "--min", "loss", "runs", wrapper=AS_A_USER)
    runs["shut"].chmod(0o700)
    assert order(result) == ["runs/whole", "runs/unparsed", "runs/piped", "runs/unread"]
    assert [run["settings"] for run in json.loads(result.out)] == [{}] * 4
    expected = [
        "runs/cut/status.json is damaged",
        "runs/later is of format 2",
        "runs/lost/status.json is missing",
        "cannot read runs/shut",
        "runs/piped/config.yaml is not a regular file",
        "runs/unparsed/config.yaml:3",
        "cannot read runs/unread/metrics.jsonl",
    ]
    for part, line in zip(expected, result.err.splitlines(), strict=True):
        assert part in line


def test_a_damaged_line_is_warned_of_only_if_it_may_be_the_last(jobrun):
    store(jobrun, "a", metrics='{"val": 1}\n{"val": 0.\n{"loss": 2}\nany other text\n')
    assert compared(jobrun, "--min", "loss", "a")[0]["metrics"] == {"val": 1, "loss": 2}
    assert "a/metrics.jsonl has a damaged line" in jobrun("compare", "--min", "val", "a").err


def test_each_run_is_listed_once_whatever_leads_to_it(jobrun):
    for name in "runs/job/deep/er/b", "runs/job/z", "runs/.trash/c", "elsewhere/d", "unasked/e":
        store(jobrun, name)
    for link, target in {"a-latest": "z", "up": "../..", "here": ".", "more": "../../elsewhere"}.items():
        (jobrun.folder / "runs/job" / link).symlink_to(target)
    (jobrun.folder / "elsewhere/back").symlink_to("../runs")
    found = compared(jobrun, "runs/", "runs/job/z", jobrun.folder / "runs/job/z")
    assert [run["dir"] for run in found] == ["runs/job/deep/er/b", "runs/job/z", "runs/job/more/d"]
    (jobrun.folder / "runs/loop").symlink_to("loop")
    assert "cannot follow the link runs/loop" in jobrun("compare", "runs").err


def test_nested_keys_are_dotted_and_lists_of_values_stay_whole(jobrun):
    first = {"a": {"b": 1, "c": 0}, "size": [1, 2], "layers": [{"n": 1, "m": 1}], "x": "none", "a.b": 5, "y": None}
    second = {"a": {"c": 0.0, "b": "1"}, "size": [1, 3], "layers": [{"n": 2, "m": 1}], "x": {"k": 1}, "z": {"k": False}}
    assert settings_of(jobrun, {**first, "same": nan}, {**second, "same": nan}) == [
        {"a.b": 1, "size": [1, 2], "layers.1.n": 1, "x": "none", '"a.b"': 5},
        {"a.b": "1", "size": [1, 3], "layers.1.n": 2, "x": {"k": 1}, "z.k": False},
    ]


@pytest.mark.parametrize(
    "seeds, status, are_shown",
    [
        ([3681709052, 98289111], {}, False),
        ([1, 2], {}, True),
        ([42, 3681709052], {}, True),
        ([20260101, 20260102], {}, True),
        ([3681709052, 98289111], {"number": 1}, True),
    ],
)
def test_seeds_are_shown_unless_they_were_drawn(jobrun, seeds, status, are_shown):
    descriptions = [{"seed": seed} for seed in seeds]
    assert settings_of(jobrun, *descriptions, **status) == (descriptions if are_shown else [{}, {}])


def test_the_words_of_a_command_are_compared(jobrun):
    for rate in "1", "2":
        store(jobrun, rate, {"command": ["python", "train.py", "--lr", rate, "--amp"]}, args=["-x", rate])
    assert compared(jobrun, "1", "2")[0]["settings"]["--"] == ["-x", "1"]
    assert jobrun("compare", "1", "2").out.endswith("... --lr 2 ...  -x 2\n")


def test_the_table_shows_how_values_differ(jobrun):
    store(jobrun, "a", {"lr": 0.123456789, "near": 0.100000001, "kind": 1})
    store(jobrun, "b", {"lr": 0.2, "near": 0.1, "kind": "1", "more": "x"})
    (store(jobrun, "c") / "config.yaml").unlink()
    assert [line.split()[3:] for line in jobrun("compare", ".").out.splitlines()[1:]] == [
        ["0.123457", "0.100000001", "1", "-"],
        ["0.2", "0.1", '"1"', "x"],
        ["?"] * 4,
    ]


def test_secrets_are_hidden_in_every_form(jobrun):
    job = """
        command: ["true", "--api-key", "${word}"]
        header: Bearer ${env:KEY}
        word: x
        db: {password: "${word}", url: "postgres://me:${word}@host/db"}
        model: ""
        pad_token: <${model}>
        drawn: ""
    """
    jobrun.write("job.yaml", job)
    for name in "ab":
        words = [f"word=pw{name}", f"model=resnet101{name}", f"drawn={name}0123456789abcdefghij", "seed=1"]
        jobrun("--dir", name, "--env", f"T=exported-{name}", "job.yaml", *words, env={"KEY": f"from-outside-{name}"})
    first, second = (run["settings"] for run in compared(jobrun, "a", "b"))
    hidden = {key for key, value in first.items() if "<hidden " in str(value) and value != second[key]}
    assert hidden == {"command", "header", "db.password", "db.url", "drawn", "launch.env.T"}
    assert (first["model"], first["pad_token"]) == ("resnet101a", "<resnet101a>")
    for form in ["--csv"], []:
        shown = jobrun("compare", *form, "a", "b").out
        assert "from-outside" not in shown and "exported" not in shown


def test_a_setting_and_a_metric_of_one_name_have_a_column_each(jobrun):
    for rate in 1, 2:
        store(jobrun, str(rate), {"lr": rate, "state": rate}, {"lr": rate / 10, "time": 5})
    titles = ["settings.lr", "settings.state", "metrics.lr"]
    assert jobrun("compare", "1", "2").out.split()[3:7] == [*titles, "metrics.time"]
    assert jobrun("compare", "--csv", "1", "2").out.splitlines()[0].split(",")[3:] == [*titles, "time"]


def test_csv_keeps_text_as_text_and_numbers_as_numbers(jobrun):
    marked = ["=1+1", "+1", "-x", "@A1", " =1", "\t=1", "\uff1d1", "007", "1.0e+5", "2026-01-02", "TRUE", "'a"]
    kept = ['a,"b"\n=c', "a;=1", "é", "3 layers"]
    values = [*marked, *kept, "\x1b[2J", -0.5, -3, 1e-5, -inf, nan, True, [-1, "a"]]
    store(jobrun, "=a", {f"k{index}": value for index, value in enumerate(values)}, {"=m": -1.5}, seconds=2.5)
    store(jobrun, "b")
    titles, row, other = csv.reader(io.StringIO(jobrun("compare", "--csv", "=a", "b").out))
    assert titles[-1] == "'=m" and other == ["b", "succeeded", *[""] * (len(titles) - 2)]
    rest = ["\\x1B[2J", "-0.5", "-3", "1e-05", "'-inf", "nan", "true", '[-1, "a"]', "-1.5"]
    assert row == ["./=a", "succeeded", "2.5", *("'" + value for value in marked), *kept, *rest]


def test_no_control_character_reaches_the_terminal(jobrun):
    bad = "\x1b[2J\n\x9b\u202e"
    store(jobrun, f"runs/a{bad}", {bad: bad}, {f"m{bad}": bad}, state=bad)
    store(jobrun, "runs/b\udcff", dir="/b")
    jobrun.write(f"runs/c{bad}/status.json", "")
    for form in [], ["--csv"]:
        result = jobrun("compare", *form, "runs")
        assert (result.out + result.err).isascii() and "\x1b" not in result.out + result.err
    assert len(jobrun("compare", "runs").out.splitlines()) == 3


def test_a_terminal_gets_curves_and_a_table_that_fits(jobrun):
    others = {f"another_metric_{index}": index for index in range(6)}
    for name, losses in {"a": range(8, 0, -1), "b": [1, 2, nan]}.items():
        records = [{"step": step, **others, "val": loss} for step, loss in enumerate(losses)]
        store(jobrun, f"runs/sweep/{name}", {"data": f"/{'long/' * 30}{name}.tar"}, records)
    heading, *rows, note = on_a_terminal(jobrun, 72, "--min", "val", "runs", LANG="C.UTF-8")
    assert heading == "in runs/sweep/" and max(map(len, rows)) <= 72
    assert rows[1].split()[3:6] == ["/long/long...long/a.tar", "1", "█▇▆▅▄▃▂▁"]
    assert rows[2].split()[4:6] == ["nan", "▁█!"]
    assert note.startswith("no room for another_metric_0, ")
    wide = on_a_terminal(jobrun, 400, "--min", "val", "runs")
    assert len(wide) == 4 and "_^!" in wide[3] and "long/" * 30 in wide[3]
    plain = jobrun("compare", "--min", "val", "runs").out
    assert "curve" not in plain and "another_metric_5" in plain and "runs/sweep/a" in plain


def test_a_curve_spans_a_long_file(jobrun):
    lines = [f'{{"step": {step}, "lr": 0.001, "grad_norm": 0.123456789}}\n' for step in range(10000, 40000)]
    for step in range(0, 30000, 1000):
        lines[step] = json.dumps({"step": 10000 + step, "pérte/loss": abs(step - 14500)}) + "\n"
    store(jobrun, "a", metrics="".join(lines))
    curve = on_a_terminal(jobrun, 200, "a", LANG="C.UTF-8")[1].split()[5]
    assert len(curve) == 8 and curve[0] == curve[-1] == "█" and "▁" in curve[3:5]


def test_best_is_the_directory_of_the_best_run_that_succeeded(jobrun):
    for name, state, loss in ("a", "succeeded", 2), ("b", "failed", 1), ("c", "succeeded", 3), ("d", "succeeded", nan):
        store(jobrun, f"old,runs/{name}", metrics={"val, loss": loss}, state=state)
    config = jobrun.write("c.yaml", "{low: '${best:old,runs,min,val, loss}', high: '${best:old*/*, max, val, loss}'}")
    shown = json.loads(jobrun("show", "--json", config).out)
    assert (shown["low"], shown["high"]) == (f"{jobrun.folder}/old,runs/a", f"{jobrun.folder}/old,runs/c")


def test_best_warns_of_runs_that_may_yet_be_better(jobrun):
    for state in "succeeded", "failed", "stopped":
        store(jobrun, f"old/{state}", metrics={"loss": 1}, state=state)
    assert "since they have not finished: old/stopped\n" in jobrun.warnings("x: ${best:old,min,loss}")


def test_best_holds_for_a_whole_sweep_and_its_resumes(jobrun):
    store(jobrun, "old/a", metrics={"loss": 2})
    better = store(jobrun, "better", metrics={"loss": 1})
    script = f"echo $0 $1; cp -r {better} old/; [ -e go ]"
    config = {"x": 0, "from": "${best:old,min,loss}", "command": ["sh", "-c", script, "${x}", "${from}"]}
    words = [jobrun.write("c.json", json.dumps(config)), "--sweep", "x=[1,2]"]
    expected = f"1 {jobrun.folder}/old/a\n2 {jobrun.folder}/old/a\n"
    assert jobrun("--dir", "sweep", *words, status=1).out == expected
    jobrun.write("go", "")
    assert jobrun("resume", "sweep").out == expected
    assert jobrun(*words).out == expected.replace("old/a", "old/better")


@pytest.mark.parametrize(
    "argument, expected",
    [
        ("runs,least,loss", "expected a path, min or max, and a metric"),
        ("runs,min", "expected a path, min or max, and a metric"),
        ("nowhere,min,loss", "nowhere"),
        ("c.yaml,min,loss", "there is no run there"),
        ("runs/failed,min,loss", "none has succeeded"),
        ("runs,min,los", "did you mean 'loss'"),
        ("runs/diverged,min,loss", "ended as NaN"),
    ],
)
def test_best_says_why_there_is_none(jobrun, argument, expected):
    store(jobrun, "runs/failed", metrics={"loss": 1}, state="failed")
    store(jobrun, "runs/diverged", metrics={"loss": nan})
    err = jobrun("show", jobrun.write("c.yaml", f"x: 1\nfrom: ${{best:{argument}}}"), status=2).err
    assert "c.yaml:2" in err and expected in err.partition("}: ")[2]


def test_help_and_completion(jobrun):
    assert jobrun("compare", "--min", "loss", "--help").out == jobrun("help", "compare").out
    assert jobrun("complete", "comp").out == "compare\n"
    assert jobrun("complete", "compare", "--").out.split() == ["--csv", "--help", "--json", "--max", "--min"]


def test_a_config_named_compare_keeps_its_meaning(jobrun):
    jobrun.write("compare", "command: [echo, '${min}']\nmin: 1")
    assert jobrun("compare", "--min", "loss").out == "loss\n"
    assert "the file 'compare' here was taken as the config" in jobrun("compare", "runs", status=2).err
    (jobrun.folder / "compare").unlink()
    store(jobrun, "compare/a")
    assert order(jobrun("compare", "--json", "compare")) == ["compare/a"]


def test_units(jobrun):
    jobrun.unit_tests(Path(__file__).with_name("compare.lua"))
