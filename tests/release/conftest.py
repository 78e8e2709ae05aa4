"""Builds each release from git history. scripts/test-release runs these tests."""

import os
import re
import subprocess

import pytest
from commands import BUILD, ROOT, succeed
from releases import RELEASES

PROGRAMS = "autocast", "custom_op", "gpt", "resnet"


@pytest.fixture(scope="session", params=RELEASES)
def source(request):
    """The release's files, in a folder that is named after its commit."""
    commit = request.param
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.exit(
            f"release {commit} is not in the git history of {ROOT}. Use a full clone, or deepen a "
            f"shallow one with `git fetch --unshallow`. Git said: {archive.stderr.decode()}",
            returncode=1,
        )
    folder = BUILD / "releases" / commit
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    sample = re.search(r"```c\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    (folder / "examples/readme.c").write_text(sample)
    return folder


@pytest.fixture(scope="session")
def released(source):
    """The release's own build, for the CPU. Its runs are tiny, so optimising would not pay."""
    folder = source / "build"
    options = "-DGESTALT_CUDA=OFF", "-DGESTALT_TESTS=OFF", "-DCMAKE_BUILD_TYPE=None"
    succeed("cmake", "-S", source, "-B", folder, "-G", "Ninja", *options)
    succeed("cmake", "--build", folder, "--parallel", os.cpu_count(), "--target", *PROGRAMS)
    linking = "-L", folder / "lib", "-lgestalt", "-o", folder / "bin/readme"
    succeed("cc", "-I", source / "include", source / "examples/readme.c", *linking)
    return folder
