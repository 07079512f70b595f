"""Builds the stand-ins for NVIDIA's libraries. Only the driver's are on the loader's path."""

import subprocess

from harness import ROOT

WHEELS = "lib/python3.12/site-packages/nvidia"


class GpuDouble:
    """`venv` has CUDA 13's wheels, and `old_venv` CUDA 12's."""

    def __init__(self, folder):
        self.driver, self.venv, self.old_venv = folder / "driver", folder / "venv", folder / "old"
        self.libcuda = self.driver / "libcuda.so.1"
        self.build(self.libcuda, "driver.c", "kernels.c", "-lm")
        self.build(self.driver / "libnvidia-ml.so.1", "nvml.c", self.libcuda)
        self.nccl = self.venv / WHEELS / "nccl/lib/libnccl.so.2"
        self.build(self.nccl, "nccl.c", self.libcuda)
        self.build(self.venv / WHEELS / "cu13/lib/libcublas.so.13", "cublas.c", self.libcuda)
        for major, package in (13, self.venv / WHEELS / "cu13"), (12, self.old_venv / WHEELS / "cuda_nvrtc"):
            self.build(package / f"lib/libnvrtc.so.{major}", "nvrtc.c", f"-DMAJOR={major}", self.libcuda)
            self.build(package / f"lib/libnvrtc-builtins.so.{major}.99", "-xc", "/dev/null")

    @staticmethod
    def build(output, *words):
        output.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-ffp-contract=off", "-shared", "-fPIC", f"-I{ROOT}/src"]
        subprocess.run(
            ["cc", *flags, *words, f"-Wl,-soname,{output.name}", "-o", output], cwd=ROOT / "tests/gpu", check=True
        )
