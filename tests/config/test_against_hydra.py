"""Random trees, with Hydra as the oracle. HYDRA_TREES=3000 is the long form."""

import collections
import json
import os
import re
import subprocess

from harness import PATIENCE, PEERS, ROOT, needs
from hydra_trees import Tree

COUNT = int(os.environ.get("HYDRA_TREES", 60))
# What the manual says that jobrun refuses, although Hydra has a value.
REFUSALS = (
    "jobrun can't know|can't be part of a text|doesn't set keys in|it is the template|would lose this file's keys"
    "|its keys can't go under|this file is used twice|this group is also at"
)
# What it says that jobrun takes, although Hydra refuses it.
LIBERTIES = "Could not append to config|Could not delete from config|force-add of config groups|appears more than once"


def canonical(values):
    """With types, since 1 == 1.0 == True."""
    return json.dumps(values, sort_keys=True)


@needs((PEERS / "python").exists(), "Hydra, from `scripts/conda-tools peers`")
def test_random_trees_give_hydras_values_or_an_error(jobrun):
    cases = []
    for seed in range(COUNT):
        tree = Tree(seed)
        tree.write(jobrun.folder / str(seed))
        cases.append([str(jobrun.folder / str(seed)), "config", tree.overrides])
    oracle = subprocess.run(
        [PEERS / "python", ROOT / "tests/peers/compose_with_hydra.py"],
        input="".join(json.dumps(case) + "\n" for case in cases),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=PATIENCE + COUNT,
    )
    outcomes, faults = collections.Counter(), []
    for (folder, _, overrides), line in zip(cases, oracle.stdout.splitlines()):
        theirs = json.loads(line)
        ours = jobrun("show", "--json", "--dialect", "hydra", "config.yaml", *overrides, cwd=folder, status=None)
        if ours.returncode != 0:
            outcome = "both refuse" if "error" in theirs else "jobrun refuses"
            is_placed = re.search(r"^jobrun: (\S+\.yaml:\d+|command line '.*'): ", ours.err, re.MULTILINE)
            is_right = ours.returncode == 2 and is_placed and ("error" in theirs or re.search(REFUSALS, ours.err))
        elif "error" in theirs:
            outcome, is_right = "Hydra refuses", re.search(LIBERTIES, theirs["error"])
        else:
            values = json.loads(ours.out)
            added = {"name", "launch", "seed"} - set(theirs["values"])
            values = {key: value for key, value in values.items() if key not in added}
            outcome, is_right = "equal", canonical(values) == canonical(theirs["values"])
        outcomes[outcome] += 1
        if not is_right:
            faults.append(
                f"{folder} {overrides}\nHydra: {canonical(theirs)}\njobrun: {ours.err}{''.join(ours.out.split())}"
            )
    print(dict(outcomes))
    assert not faults, f"{len(faults)} faults\n" + "\n\n".join(faults[:8])
    assert sum(outcomes.values()) == COUNT
    assert outcomes["equal"] > COUNT / 3
