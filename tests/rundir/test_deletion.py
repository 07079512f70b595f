"""A run whose directory is deleted has not succeeded."""

import pytest


@pytest.mark.parametrize("then", ["", 'require("jobrun.checkpoint").write(ctx.dir .. "/weights", {})'])
def test_a_run_whose_directory_was_deleted_fails(jobrun, then):
    job = jobrun.job(f"os.execute 'rm -r \"$JOBRUN_DIR\"'; {then}")
    assert "was deleted while the job ran" in jobrun.run(1, job, status=1).err
