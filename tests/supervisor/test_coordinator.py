"""The coordinator alone: as tables of events and orders, and among simulated agents."""

import json
from pathlib import Path

import pytest

SIMULATION = Path(__file__).with_name("simulation.lua")
TABLES = Path(__file__).with_name("coordinator")


@pytest.mark.parametrize("topic", sorted(path.name for path in TABLES.iterdir()))
def test_each_event_gives_its_orders(jobrun, topic):
    jobrun.unit_tests(TABLES / topic)


def test_simulated_jobs_end_run_one_attempt_at_a_time_and_blame_the_first_failure(jobrun):
    jobrun.run(1, SIMULATION)
    (tally,) = json.loads((jobrun.dir / "tally.json").read_text())
    assert tally["succeeded"] + tally["failed"] + tally["stopped"] == 500
    # Each check must have had something to check.
    assert min(tally[name] for name in ("failures blamed", "hangs blamed", "lost nodes blamed", "stopped")) >= 20
    assert min(tally[name] for name in ("arrivals", "places taken", "smaller attempts", "departures")) >= 5
    assert tally["nodes left out"] > 0


@pytest.mark.parametrize(
    "file, old, new, expected",
    [
        ("attempt", "at < self.failure.at", "at > self.failure.at", "failed first; blamed"),
        ("blame", "own = 1, raised = 2, secondary = 3", "own = 1, raised = 1, secondary = 0", "failed first; blamed"),
        ("init", " or next(self.busy) then", " then", "runs two attempts at once"),
        ("attempt", "self:take_loss(agent, message.reason)", "", "the job never ends"),
        ("attempt", "self.is_resizing and self.was_cut_short or false", "false", "the run succeeded, and rank"),
        ("membership", "elseif spares[1] then", "elseif false then", "a spare has not taken the place"),
    ],
)
def test_the_simulation_finds_a_planted_bug(jobrun, file, old, new, expected):
    bug = json.dumps({"file": file, "old": old, "new": new})
    assert expected in jobrun.run(1, SIMULATION, f"bug={bug}", status=1).err
