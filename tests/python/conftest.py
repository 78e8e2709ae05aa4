"""The package must be importable. GESTALT_TEST_DEVICE=cuda runs the tests on the GPU."""

import os
import subprocess
import sys

import pytest

LAUNCH_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "HWLOC_COMPONENTS": "-pci,-linuxio",  # or every rank scans the PCI bus
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


@pytest.fixture(scope="session")
def device():
    return os.environ.get("GESTALT_TEST_DEVICE", "cpu")


@pytest.fixture(scope="session")
def launch():
    def run(ranks, *arguments, succeeds=True):
        launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
        command = [*launcher, sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, env=os.environ | LAUNCH_SETTINGS, capture_output=True, text=True, timeout=300
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done

    return run
