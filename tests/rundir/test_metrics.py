"""The metrics that a run records."""

import json
import random

from harness import same


def test_a_diverged_loss_from_python_is_shown(jobrun):
    jobrun.run(1, jobrun.job(""))
    (jobrun.dir / "metrics.jsonl").write_text('{"loss": 0.25}\n' + json.dumps({"loss": float("nan"), "note": "ok"}))
    assert "loss nan, note ok" in jobrun("status", jobrun.dir).out


def test_status_has_the_last_value_of_each_metric_however_long_ago(jobrun):
    jobrun.run(1, jobrun.job(""))
    chance, expected, lines = random.Random(1), {}, []
    for step in range(60000):
        names = ["val"] if step in (3, 9) else chance.sample(["loss1", "loss2", "lr"], chance.randint(1, 2))
        record = {"step": step, **{name: chance.random() for name in names}}
        expected.update(record)
        lines.append(json.dumps(record).encode())
    lines += [b'{"step": 1., "lr": 2.}', b'{"file": "caf\xe9"}', b'{"step": 60001, "lo']
    (jobrun.dir / "metrics.jsonl").write_bytes(b"\n".join(lines))
    assert same(json.loads(jobrun("status", "--json", jobrun.dir).out)["metrics"], {**expected, "file": r"caf\xE9"})


def test_a_programs_line_of_metrics_that_was_cut_does_not_swallow_the_next(jobrun):
    jobrun("exec", "--dir", jobrun.dir, "sh", "-c", 'printf "$0" >>$JOBRUN_DIR/metrics.jsonl', '{"lo')
    jobrun("resume", jobrun.dir, "--", "-c", """echo '{"loss": 1}' >>$JOBRUN_DIR/metrics.jsonl""")
    assert "loss 1" in jobrun("status", jobrun.dir).out
