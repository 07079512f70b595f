"""What can't be read is never taken for absent."""

import pytest
from cluster import run_nodes
from harness import AS_A_USER


@pytest.fixture
def forbid(jobrun):
    changed = []

    def change(name, mode=0):
        changed.append(jobrun.folder / name)
        changed[-1].chmod(mode)

    yield change
    for path in changed:
        path.chmod(0o700)


@pytest.mark.parametrize("mode", [0o300, 0o600])
def test_a_pattern_fails_in_a_folder_that_cannot_be_read(jobrun, forbid, mode):
    jobrun.write("saved/step1.pt", "")
    forbid("saved", mode)
    assert "Permission denied" in jobrun.refusal("a: ${latest:saved/*.pt}", wrapper=AS_A_USER)
    job = jobrun.job('print(require("jobrun.files").glob "saved/*.pt")')
    assert jobrun(job, wrapper=AS_A_USER).out.startswith("nil\tcannot search for 'saved/*.pt': cannot read saved")


@pytest.mark.parametrize("pattern", ["saved/*/a.pt", "saved/**/*.pt"])
def test_a_forbidden_folder_behind_a_wildcard_is_named(jobrun, forbid, pattern):
    for name in "saved/1/a.pt", "saved/2/a.pt":
        jobrun.write(name, "")
    forbid("saved/2")
    result = jobrun("show", jobrun.write("c.yaml", f"a: ${{latest:{pattern}}}"), wrapper=AS_A_USER)
    assert "saved/1/a.pt" in result.out
    assert "may have more matches: cannot read saved/2" in result.err


def test_a_files_kind_says_when_it_is_unknown(jobrun, forbid):
    jobrun.write("closed/file", "")
    forbid("closed")
    job = jobrun.job('for _, path in ipairs { "closed/file", "none" } do print(require("jobrun.files").kind(path)) end')
    assert jobrun(job, wrapper=AS_A_USER).out == "nil\tcannot look at closed/file: Permission denied\nnil\n"


def test_a_network_that_cannot_be_read_does_not_give_way_to_the_built_in_one(jobrun, forbid):
    jobrun.write("networks/patchnet.lua", "return { new = print }")
    forbid("networks")
    assert "networks/patchnet.lua: Permission denied" in jobrun.refusal("network: patchnet", wrapper=AS_A_USER)


@pytest.mark.parametrize("content, mode", [("jobrun train.lua", 0o644), ("precious", 0)])
def test_a_sync_file_replaces_only_what_is_known_to_be_one(jobrun, forbid, content, mode):
    sync = jobrun.folder / jobrun.write("sync", content)
    forbid("sync", mode)
    options = dict(rendezvous=f"file://{sync}", only=[0], wrappers=[AS_A_USER], status=2)
    assert "remove it, or choose another" in run_nodes(jobrun, (1, 1), jobrun.job(""), **options)[0].err
    sync.chmod(0o600)
    assert sync.read_text() == content
