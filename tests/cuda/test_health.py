"""What NVML adds to `doctor` and to a report, against the test double."""

import os

import pytest


def test_the_doctor_compiles_and_finds_nothing_wrong(gpu):
    said = gpu("doctor").out
    assert "it compiles the kernels for sm_90" in said and "none has faults" in said


def test_the_doctor_names_faults_and_holders_of_the_jobs_gpus_only(gpu):
    env = {"DOUBLE_HEALTH": "epr-l", "DOUBLE_GPUS": "5", "DOUBLE_HOLDER": str(os.getpid())}
    said = gpu("doctor", env=env, status=1).out
    for part in "0 has had 2 uncorrected", f"1 is held by pid {os.getpid()} (", "3072 MiB", "2 has bad", "4 is lost":
        assert part in said
    said = gpu("doctor", env={**env, "CUDA_VISIBLE_DEVICES": "1"}, status=1).out
    assert "GPU 1 is held" in said and "GPU 0" not in said


def test_a_gpu_that_nvml_says_nothing_of_is_not_called_well(gpu):
    assert "GPU 1 can't be asked: NVML says 'failure'" in gpu("doctor", env={"DOUBLE_HEALTH": "-u"}, status=1).out
    assert "NVML doesn't tell this user all" in gpu("doctor", env={"DOUBLE_HEALTH": "-f"}).out


def test_a_rank_without_a_gpu_gets_none_of_their_faults(gpu):
    words = ["exec", "--env", "CUDA_VISIBLE_DEVICES=-1", "false"]
    assert "its GPU" not in gpu(*words, env={"DOUBLE_HEALTH": "eeee"}, status=1).err


@pytest.mark.parametrize("is_program", [False, True])
@pytest.mark.parametrize("health, expected", [("ee", "its GPU, number 1, has had 2 uncorrected"), ("e-", None)])
def test_a_report_tells_of_the_failed_ranks_gpu(gpu, is_program, health, expected):
    words = ["-n", 2, gpu.job("assert(ctx.rank == 0); ctx.comm:barrier()")]
    if is_program:
        words = ["exec", "-n", 2, "sh", "-c", "exit $RANK"]
    said = gpu(*words, env={"DOUBLE_HEALTH": health}, status=1).err
    assert expected in said if expected else "GPU" not in said


def test_an_nvml_that_hangs_only_delays_the_report(gpu):
    assert "NVML gave no answer" in gpu("exec", "false", env={"DOUBLE_HEALTH": "h"}, status=1).err


def test_other_makers_gpus_are_warned_of_where_auto_falls_to_the_cores(jobrun):
    env = {"ROCR_VISIBLE_DEVICES": "0,1"}
    assert "AMD's (ROCR_VISIBLE_DEVICES)" in jobrun("exec", "--nproc-per-node=auto", "true", env=env).err
    assert "warning" not in jobrun("exec", "--nproc-per-node=2", "true", env=env).err
