"""Builds networks against jobrun.h."""

import subprocess

from harness import ROOT


def build(jobrun, source, compiler=("cc", "-fPIC", "-Wall", "-Wextra", "-Werror")):
    (jobrun.folder / "networks").mkdir(exist_ok=True)
    subprocess.run(
        [*compiler, "-shared", f"-I{ROOT}/include", source, "-o", jobrun.folder / f"networks/{source.stem}.so"],
        check=True,
    )
    return jobrun.write("c.yaml", f"network: {source.stem}")
