"""Starts programs, on one rank or on several."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_FOLDER", ROOT / "build")).resolve()

LAUNCH_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "HWLOC_COMPONENTS": "-pci,-linuxio",  # or every rank scans the PCI bus
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",  # since a release is built for the CPU alone
}


def succeed(*command, ranks=1, library=None):
    """Gives the output. `library` names the build whose libgestalt the program is to load."""
    launcher = ["mpirun", "-n", ranks] if ranks > 1 else []
    environment = os.environ | LAUNCH_SETTINGS
    if library:
        folders = [str(library / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    done = subprocess.run(
        [str(word) for word in (*launcher, *command)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=environment,
        timeout=900,
    )
    assert done.returncode == 0, f"{done.args} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout
