"""Several nodes on one machine: on loopback, in network namespaces, or under a real Slurm."""

import json
import os
import random
import socket
import subprocess
import uuid

from harness import BINARY, PATIENCE, wait_until

FACTS = """
    local facts = { opt = ctx.opt, dir = ctx.dir, sum = ctx.comm:allreduce(tensor.ones { 50000 }):get(50000) }
    for name in ("rank world_size local_rank local_world_size node_rank nodes launcher backend attempt"):gmatch "%S+" do facts[name] = ctx[name] end
    facts.shares_memory = io.open("/proc/self/maps"):read("a"):match "(%d+) +/memfd:jobrun"
    ctx:save_result({ facts }, ".", "facts")
"""


def facts(jobrun, *names):
    rows = json.loads((jobrun.folder / "facts.json").read_text())
    return [tuple(row[name] for name in names) for row in rows] if names else rows


# Below those that the kernel hands out and those that jobrun derives. Even, since jobrun may take the next one too.
PORTS = range(10000, 17000, 2)
MOST_CLAIMS = 64  # more than a test asks for
port_claims = []


def free_port():
    """It stays unbound for a while, so a Unix socket's name keeps it from the tests that run beside this one."""
    for port in random.SystemRandom().sample(PORTS, 100):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0jobrun-test-port-{port}")
            for number in port, port + 1:
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", number))
        except OSError:
            claim.close()
            continue
        port_claims.append(claim)
        if len(port_claims) > MOST_CLAIMS:
            port_claims.pop(0).close()
        return port
    raise AssertionError("no port is free")


def start_nodes(jobrun, counts, *arguments, rendezvous=None, wrappers=None, only=None, env=None, command=()):
    """One jobrun for each count of ranks, the last node first."""
    rendezvous = rendezvous or f"tcp://127.0.0.1:{free_port()}"
    nodes = {}
    for index in reversed(only or range(len(counts))):
        flags = ["--nodes", len(counts), "--node-rank", index, "-n", counts[index], "--rendezvous", rendezvous]
        wrapper = wrappers[index] if wrappers else ()
        nodes[index] = jobrun.start(
            *command, *flags, *arguments, wrapper=wrapper, env={"JOBRUN_TOKEN": "hush-hush", **(env or {})}
        )
    return [nodes[index] for index in sorted(nodes)]


def run_nodes(jobrun, counts, *arguments, status=0, **options):
    return [jobrun.finish(node, status) for node in start_nodes(jobrun, counts, *arguments, **options)]


def own_disk(disk, mount):
    """A wrapper for a node that has `disk` where the others have `mount`."""
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', str(disk), str(mount)]


def run(*words, **options):
    return subprocess.run([str(word) for word in words], check=True, **options)


class Network:
    """Two network namespaces, joined by a veth pair, and cut off from everything else."""

    addresses = ["192.0.2.1", "192.0.2.2"]

    def __init__(self):
        self.names = [f"jobrun-test-{uuid.uuid4().hex[:8]}" for _ in self.addresses]
        self.wrappers = [["ip", "netns", "exec", name] for name in self.names]
        for name in self.names:
            run("ip", "netns", "add", name)
        run(
            "ip",
            "-n",
            self.names[0],
            "link",
            "add",
            "wire",
            "type",
            "veth",
            "peer",
            "name",
            "wire",
            "netns",
            self.names[1],
        )
        for name, address in zip(self.names, self.addresses):
            run("ip", "-n", name, "address", "add", f"{address}/24", "dev", "wire")
            for device in "lo", "wire":
                run("ip", "-n", name, "link", "set", device, "up")
        # The kernel reports the carrier up to a second later, and UCX passes over a link without it.
        for name in self.names:
            wait_until(
                lambda name=name: (
                    b"state UP" in run("ip", "-n", name, "link", "show", "wire", capture_output=True).stdout
                )
            )

    def cut(self):
        rules = "".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; {side}ifname wire drop; }}\n"
            for hook, side in [("input", "i"), ("output", "o")]
        )
        run(*self.wrappers[1], "nft", "-f", "-", input=f"table inet cut {{\n{rules}}}\n".encode())

    def mend(self):
        run(*self.wrappers[1], "nft", "flush", "ruleset")

    def close(self):
        for name in self.names:
            run("ip", "netns", "delete", name)


SLURM_SETTINGS = """
ClusterName=jobrun
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
MaxArraySize=4
ReturnToService=2
NodeName=n[1-2] NodeAddr=127.0.0.1,127.0.0.1 Port=[17001-17002] CPUs=4
PartitionName=main Nodes=n[1-2] Default=YES State=UP
"""

SLURM_START = """
set -e
ip link set lo up
# Name lookups give nothing while loopback is the only interface with an address.
ip link add near type veth peer name far
ip address add 192.0.2.1/24 dev near
ip link set near up
ip link set far up
mount --bind hosts /etc/hosts
munged --force --socket="$PWD/munge" --key-file="$PWD/key" --pid-file="$PWD/munge.pid" --log-file="$PWD/munge.log" --seed-file="$PWD/seed"
slurmctld && slurmd -N n1 && slurmd -N n2
echo up
read -r _ || true
"""


class Slurm:
    """Two nodes of four CPUs, in namespaces that end with `close`."""

    def __init__(self, folder):
        host = socket.gethostname()
        folder.chmod(0o755)
        for node in "n1", "n2":
            (folder / node).mkdir()
        (folder / "hosts").write_text(f"127.0.0.1 localhost n1 n2 {host}\n")
        (folder / "key").write_bytes(os.urandom(1024))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(SLURM_SETTINGS.format(host=host.split(".")[0], folder=folder))
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": os.environ["PATH"]}
        command = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child", "bash", "-c", SLURM_START]
        self.process = subprocess.Popen(
            command, cwd=folder, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.process.stdout.readline() == b"up\n"
        pid = self.process.pid
        self.enter = [
            "nsenter",
            f"--net=/proc/{pid}/ns/net",
            f"--mount=/proc/{pid}/ns/mnt",
            f"--pid=/proc/{pid}/ns/pid_for_children",
        ]
        wait_until(lambda: self.ask("sinfo", "--noheader", "--Node", "--states=idle").count("\n") == 2, "Slurm's nodes")

    def wrapper(self, jobrun, *words):
        jobrun.env.update(self.env)
        return [*self.enter, "env", "-C", str(jobrun.folder), *words]

    def ask(self, *words):
        return subprocess.run([*self.enter, *map(str, words)], env=self.env, capture_output=True, text=True).stdout

    def wait(self):
        wait_until(lambda: self.ask("squeue", "--noheader") == "", "Slurm's queue to empty", PATIENCE)

    def requeue(self, number):
        self.ask("scontrol", "requeue", number)
        wait_until(
            lambda: self.ask("squeue", "--noheader", "--format=%T", "--jobs", number) == "PENDING\n", "the requeue"
        )
        # Slurm would wait two minutes. Not at once: a node refuses a job in the second in which it killed it.
        self.ask("scontrol", "update", f"job={number}", "StartTime=now+2")

    def batch(self, jobrun, script, *flags):
        jobrun.write("batch.sh", f"#!/bin/bash\n{script.replace('jobrun', str(BINARY))}\n")
        run(*self.wrapper(jobrun, "sbatch", "--output=batch.out", *flags, "batch.sh"), env=jobrun.env)
        self.wait()
        return (jobrun.folder / "batch.out").read_text()

    def close(self):
        self.process.communicate()
