"""examples/recipes, each around a script that knows nothing of jobrun."""

import shutil

import pytest
from harness import ROOT


@pytest.fixture
def recipes(jobrun):
    shutil.copytree(ROOT / "examples/recipes", jobrun.folder, dirs_exist_ok=True)
    return jobrun


def steps(log):
    return [int(line.split()[1]) for line in log.splitlines() if line.startswith("step ")]


def test_data_is_staged_once(recipes):
    source = recipes.folder / recipes.write("data/target.txt", "3")
    recipes.run(2, "stage_data.lua", env={"TMPDIR": str(recipes.folder)})
    source.unlink()
    assert recipes("resume", recipes.dir).out.startswith("step 1 loss 5.76\n")


def test_a_restart_takes_the_latest_checkpoint(recipes):
    recipes.run(1, "latest_checkpoint.lua", "--", "--crash-after", 5, "--steps", 12)
    assert (steps(recipes.log(0)), recipes.status()["attempts"]) == (list(range(1, 13)), 3)


def test_the_batch_is_halved_until_it_fits(recipes):
    recipes.run(2, "halve_batch.lua")
    assert (recipes.stored_config()["batch_size"], recipes.status()["attempts"]) == (16, 3)


def test_a_nan_fails_the_run(recipes):
    assert "the loss has diverged: step 1 loss nan" in recipes.run(2, "fail_on_nan.lua", "lr=nan", status=1).err
    recipes("-q", "fail_on_nan.lua")


def test_restarts_end_when_no_progress_was_made(recipes):
    recipes.run(1, "no_progress.lua", "--", "--crash-after", 1, "--bad-step", 6, status=1)
    assert (steps(recipes.log(0)), recipes.status()["attempts"]) == ([1, 2, 3, 4, 5], 6)


def test_a_sweeps_hopeless_runs_end_early(recipes):
    recipes.run(1, "stop_hopeless.lua", "--sweep", "train.lr=[0.1,1.5]", "train.steps=5", "train.seconds=0")
    good, bad = (recipes.status(path.parent) for path in sorted(recipes.dir.glob("*/status.json")))
    assert ("reason" in good, bad["state"], bad["reason"]) == (
        False,
        "succeeded",
        "hopeless: no better loss since step 1",
    )
    # Only the hook can end this one.
    recipes("stop_hopeless.lua", "--sweep", "train.lr=[1.5]", "train.steps=1000000")
