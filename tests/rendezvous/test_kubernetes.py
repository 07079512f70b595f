"""jobrun with the variables, names and files that a pod has."""

import os

import pytest
import yaml
from cluster import FACTS, facts, free_port
from harness import ROOT, needs_root
from other_launchers import PLACE

POD = {"KUBERNETES_SERVICE_HOST": "192.0.2.99"}
TWO_BY_TWO = [(rank, rank % 2, 2, rank // 2, 2) for rank in range(4)]
ENTER_POD = """
set -e
hostname "$1"
mount --bind "$1.hosts" /etc/hosts
mount --bind nsswitch.conf /etc/nsswitch.conf
mount -t tmpfs none /dev
touch /dev/termination-log
mknod -m 666 /dev/null c 1 3
mount --bind "$1.reason" /dev/termination-log
shift
exec "$@"
"""


def operator_variables(kind, index, host, port):
    shared = {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "2", "JOBRUN_TOKEN": "hush"}
    static = {**shared, "PET_NODE_RANK": str(index), "PET_MASTER_ADDR": host, "PET_MASTER_PORT": str(port)}
    return {
        "TrainJob": static,
        "PyTorchJob": {**static, "RANK": str(index), "WORLD_SIZE": "4", "MASTER_ADDR": host, "MASTER_PORT": str(port)},
        "elastic": {**shared, "PET_NNODES": "1:2", "PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": f"{host}:{port}"},
    }[kind]


def pod(jobrun, network, index):
    """A wrapper. The pod knows only its own name."""
    name = f"train-{index}"
    jobrun.write(f"{name}.hosts", f"{network.addresses[index]} {name}.train.default.svc.cluster.local {name}\n")
    jobrun.write(f"{name}.reason", "")
    jobrun.write("nsswitch.conf", "passwd: files\nhosts: files\n")
    return [*network.wrappers[index], "unshare", "--mount", "--uts", "sh", "-c", ENTER_POD, "-", name]


def announce_leader(jobrun, network):
    for index in range(2):
        with open(jobrun.folder / f"train-{index}.hosts", "a") as hosts:
            hosts.write(f"{network.addresses[0]} train-0.train.default.svc.cluster.local leader\n")


@pytest.mark.parametrize("kind", ["TrainJob", "PyTorchJob", "elastic"])
@pytest.mark.parametrize("is_program", [False, True])
def test_an_operators_pods_are_one_job(jobrun, kind, is_program):
    port, program = free_port(), "touch $RANK-$LOCAL_RANK-$LOCAL_WORLD_SIZE-$GROUP_RANK-$GROUP_WORLD_SIZE"
    words = ["exec", "sh", "-c", program] if is_program else [jobrun.job(FACTS)]
    for each in [jobrun.start(*words, env=operator_variables(kind, index, "127.0.0.1", port)) for index in (1, 0)]:
        jobrun.finish(each)
    if is_program:
        assert sorted(tuple(map(int, path.name.split("-"))) for path in jobrun.folder.glob("?-*")) == TWO_BY_TWO
    else:
        assert facts(jobrun, *PLACE) == TWO_BY_TWO


@needs_root
@pytest.mark.parametrize("kind", ["TrainJob", "elastic"])
def test_the_leaders_name_may_resolve_late(jobrun, network, kind):
    job = jobrun.job(FACTS)
    pods = [
        jobrun.start(job, env=operator_variables(kind, index, "leader", 29500), wrapper=pod(jobrun, network, index))
        for index in range(2)
    ]
    assert "waiting for" in pods[1].stderr.readline()
    announce_leader(jobrun, network)
    for each in pods:
        jobrun.finish(each)
    assert facts(jobrun, *PLACE) == TWO_BY_TWO


@needs_root
def test_the_manifests_pods_leave_their_report_and_resume_when_they_are_made_again(jobrun, network):
    _, manifest = yaml.safe_load_all((ROOT / "examples/kubernetes/job.yaml").read_text())
    words = manifest["spec"]["template"]["spec"]["containers"][0]["command"][1:]
    job = jobrun.job(
        'print(ctx.launcher, ctx.resumed); assert(ctx.resumed or ctx.rank == 0, "bad " .. ("é"):rep(9000))'
    )
    (jobrun.folder / job).rename(jobrun.folder / words[-1])

    def run_pods(uid, status):
        wrappers = [pod(jobrun, network, index) for index in range(2)]
        announce_leader(jobrun, network)
        env = {**POD, "JOBRUN_JOB_ID": uid}
        pods = [jobrun.start(*words, env={**env, "JOB_COMPLETION_INDEX": str(n)}, wrapper=wrappers[n]) for n in (0, 1)]
        return [jobrun.finish(each, status).out for each in pods][0]

    for uid in "first", "second":
        run_pods(uid, 1)
    for reason in [path.read_bytes() for path in jobrun.folder.glob("*.reason")]:
        assert len(reason) <= 4096 and "rank 1" in reason.decode() and "bad é" in reason.decode()
    assert run_pods("second", 0) == "kubernetes\ttrue\n"
    assert (jobrun.folder / "train-0.reason").read_text() == ""
    assert sorted(jobrun.status(run)["attempts"] for run in jobrun.folder.glob("runs/*/*")) == [1, 2]


@pytest.mark.parametrize(
    "env, flags, resumes",
    [
        ({**POD, "JOB_COMPLETION_INDEX": "3"}, [], True),
        ({**POD, "JOB_COMPLETION_INDEX": "3"}, ["--sweep", "n=[1,2]"], True),
        (POD, ["--dir", "out"], True),
        (POD, [], False),
        ({"JOB_COMPLETION_INDEX": "3"}, [], False),
    ],
)
def test_a_restarted_pod_resumes_a_program(jobrun, env, flags, resumes):
    words = ["exec", *flags, "sh", "-c", '[ "$JOBRUN_RESUMED" = 1 ] || exit 3']
    assert jobrun(*words, env=env, status=None).returncode != 0
    assert (jobrun(*words, env=env, status=None).returncode == 0) == resumes
    if "--dir" not in flags:
        assert jobrun(*words, env=env, status=None).returncode != 0, "what has succeeded is not resumed"


def test_the_pods_of_an_indexed_job_of_one_node_stay_apart(jobrun):
    assert jobrun(jobrun.job("print(ctx.launcher)"), env={"JOB_COMPLETION_INDEX": "3"}).out == "jobrun\n"


def test_no_pod_resumes_the_run_of_another_index(jobrun):
    job = jobrun.job("print(ctx.opt.shard); assert(ctx.resumed)", 'shard = "${env:JOB_COMPLETION_INDEX}"')
    for index, status in ("0", 1), ("1", 1), ("0", 0):
        env = {**POD, "JOBRUN_JOB_ID": "u", "JOB_COMPLETION_INDEX": index}
        assert jobrun(job, env=env, status=status).out == index + "\n"


def test_a_pod_that_is_only_guessed_to_be_restarted_says_so_unless_a_person_types(jobrun):
    words = ["-q", "--dir", "out", jobrun.job("assert(ctx.resumed)")]
    jobrun(*words, env=POD, status=1)
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        assert "already holds a run" in jobrun(*words, env=POD, stdin=terminal, status=2).err
    assert "whatever the config says now" in jobrun(*words, env=POD).err


@pytest.mark.parametrize("flag", ["--standalone", "--nnodes=1"])
def test_a_pod_can_be_asked_to_run_alone(jobrun, flag):
    jobrun("exec", flag, "true", env=operator_variables("PyTorchJob", 1, "127.0.0.1", free_port()))
