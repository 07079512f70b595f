"""--bind, on topologies that hwloc is given."""

import os
from pathlib import Path

import pytest
from harness import needs

CPUS = sorted(os.sched_getaffinity(0))[:2]
SOCKET = """
    <object type="Package" os_index="{index}" {sets}>
      <object type="NUMANode" os_index="{index}" {sets}/>
      <object type="Core" os_index="{index}" {sets}><object type="PU" os_index="{cpu}" {sets}/></object>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{bus}-{bus}]">
        <object type="PCIDev" pci_busid="0000:{bus}:00.0" pci_type="0302 [10de:2330] [10de:16c1] a1"/>
      </object>
    </object>
"""


def sets(cpus, nodes):
    def mask(numbers):
        value = sum(1 << number for number in numbers)
        return ",".join(f"0x{value >> shift & 0xFFFFFFFF:08x}" for shift in range(max(numbers) // 32 * 32, -1, -32))

    return " ".join(
        f'{kind}set="{mask(of)}" complete_{kind}set="{mask(of)}"' for kind, of in [("cpu", cpus), ("node", nodes)]
    )


def crossed_machine(jobrun):
    """GPU 0 hangs from the second socket, and GPU 1 from the first."""
    sockets = [SOCKET.format(index=n, cpu=CPUS[n], sets=sets([CPUS[n]], [n]), bus=("0b", "0a")[n]) for n in range(2)]
    machine = f'<object type="Machine" os_index="0" {sets(CPUS, [0, 1])}>{"".join(sockets)}</object>'
    return {"HWLOC_XMLFILE": jobrun.write("machine.xml", f'<topology version="2.0">\n{machine}\n</topology>')}


def test_the_choice_of_cores(jobrun):
    jobrun.env["HWLOC_SYNTHETIC"] = "pack:2 numa:2 l3:2 core:2 pu:2"
    jobrun.unit_tests(Path(__file__).with_name("core_choice.lua"))


@needs(len(CPUS) == 2, "two CPUs")
@pytest.mark.parametrize(
    "flags, is_crossed",
    [
        (["--numa-binding", "node"], True),
        (["--bind", "cores"], True),
        (["--bind", "cores", "--device", "cpu"], False),
        (["--bind", "socket", "--env", "CUDA_VISIBLE_DEVICES=1,0"], False),
    ],
)
def test_each_rank_runs_near_its_gpu(gpu, flags, is_crossed):
    words = ["exec", "--dir", gpu.dir, "-n", 2, *flags, "grep", "Cpus_allowed_list", "/proc/self/status"]
    gpu(*words, env=crossed_machine(gpu), wrapper=["taskset", "-c", ",".join(map(str, CPUS))])
    assert [int(gpu.log(rank).split()[1]) for rank in range(2)] == (CPUS[::-1] if is_crossed else CPUS)


@needs(len(CPUS) == 2, "two CPUs")
def test_a_rank_never_leaves_the_jobs_own_cpus(gpu):
    job = gpu.job('os.execute "grep Cpus_allowed_list /proc/self/status"')
    result = gpu.run(1, "--bind", "node", job, env=crossed_machine(gpu), wrapper=["taskset", "-c", str(CPUS[0])])
    assert int(result.out.split()[1]) == CPUS[0] and "none of the job's cores is near" in result.err


def test_without_hwloc_the_job_runs_with_a_warning(jobrun):
    jobrun.write("lib/libhwloc.so.15", "damaged")
    assert "cannot load hwloc" in jobrun("--bind", "node", jobrun.job(""), env={"LD_LIBRARY_PATH": "lib"}).err
