"""Running the program of jobs.c, and watching it from outside.

Every test file here is run as: FILE JOBS cpu|cuda MPIRUN RANKS_FLAG [unittest arguments]
"""

import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from processes import HUNG_SECONDS, is_alive, wait_until

PROGRAM, DEVICE, *LAUNCHER = sys.argv[1:5]
ON_GPU = DEVICE == "cuda"
# It must allow for NCCL's connecting.
TIMEOUT = "6" if ON_GPU else "2"
# The rest is for starting MPI, CUDA and NCCL on a busy machine.
SECONDS_TO_END = int(TIMEOUT) + (50 if ON_GPU else 15)
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("GESTALT_")}
# Open MPI would otherwise pause between the signals with which it ends a job.
ENVIRONMENT["OMPI_MCA_odls_base_sigkill_timeout"] = "0"
REDUCTION = r"all-reduce for relu: x \[4\] f32 from P to B, among ranks 0, 1"
WITHOUT_NETWORK = ["env", f"LD_PRELOAD={os.environ['NO_NETWORK']}"]
needs_no_gpu = unittest.skipIf(ON_GPU, "it is about the host")
needs_gpu = unittest.skipUnless(ON_GPU, "it is about the GPU")


class Job(subprocess.Popen):
    def __init__(self, command, folder, settings):
        self.files = folder / "output", folder / "errors"
        environment = ENVIRONMENT | {f"GESTALT_{key}": value for key, value in settings.items()}
        with self.files[0].open("w") as output, self.files[1].open("w") as errors:
            super().__init__(command, env=environment, stdout=output, stderr=errors)

    @property
    def output(self):
        return self.files[0].read_text()

    @property
    def messages(self):
        return self.files[1].read_text()

    def processes(self):
        return re.findall(r"process (\d+)\n", self.output)


class JobTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir()

    def command(self, name, ranks, wrapper=()):
        launcher = [*LAUNCHER, str(ranks)] if ranks > 1 else []
        return [*launcher, *wrapper, PROGRAM, DEVICE, name, self.scratch]

    def start(self, command, ranks, **settings):
        job = Job(command, self.folder, settings)
        self.addCleanup(job.terminate)  # a launcher then ends the ranks of a job that hangs
        wait_until(lambda: len(job.processes()) == ranks or job.poll() is not None, "no start")
        self.assertEqual(len(job.processes()), ranks, job.output + job.messages)
        return job

    def finish(self, job):
        """Sets the job's `seconds` to how long it went on from now."""
        start = time.monotonic()
        job.wait(HUNG_SECONDS)
        wait_until(lambda: not any(map(is_alive, job.processes())), "a process was left behind")
        job.seconds = time.monotonic() - start
        return job

    def run_command(self, command, ranks, **settings):
        return self.finish(self.start(command, ranks, **settings))

    def run_job(self, name, ranks, **settings):
        return self.run_command(self.command(name, ranks), ranks, **settings)

    def fails(self, job, *patterns):
        self.assertNotEqual(job.returncode, 0, job.messages)
        self.assertLess(job.seconds, SECONDS_TO_END, job.messages)
        for pattern in patterns:
            self.assertRegex(job.messages, pattern)

    def start_waiting(self, wrapper=(), **settings):
        """Rank 0 waits for rank 1, until `let_in`."""
        job = self.start(self.command("comes_when_told", 2, wrapper), 2, **settings)
        wait_until(lambda: "waiting" in job.output or job.poll() is not None, "it did not wait")
        return job

    def let_in(self, job):
        (self.scratch / "come").touch()
        self.assertEqual(self.finish(job).returncode, 0, job.messages)
        self.assertIn("4", job.output.splitlines())


def replayed(collective):
    """How a step that begins with this collective is named. On the CPU the step simply runs."""
    alone = collective.removesuffix(", among ranks 0, 1")
    return f"gt_graph_run, replaying a step that has {alone}" if ON_GPU else collective


def main():
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[5:]])
