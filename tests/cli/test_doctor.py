"""`jobrun doctor`."""

import re


def test_doctor_finds_no_problem_without_a_gpu_and_names_one_when_there_is(jobrun):
    out = jobrun("doctor").out
    assert "on 2 ranks is right" in out
    assert out.endswith("no problems\n")
    assert "PROBLEM: " in jobrun("doctor", env={"RANK": "1"}, status=1).out


def test_doctor_reports_the_gpus(gpu):
    assert re.search(r"^GPUs +\d x .*\nNCCL +.*version", gpu("doctor").out, re.MULTILINE)
