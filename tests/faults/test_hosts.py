"""gpt trains on two hosts over TCP, and ends when the wire between them is cut.

Usage: test_hosts.py GPT MPIRUN [unittest arguments]
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from hosts import ADDRESSES, Hosts
from processes import HUNG_SECONDS, wait_until

GPT, MPIRUN = sys.argv[1:3]
EXIT_SKIPPED = 77
TIMEOUT = 5
SECONDS_TO_END = TIMEOUT + 15
FLAGS = "--device cpu --batch 6 --context 4 --seed 7 --lr 3e-4 --autocast off --json".split()
TRAINING = [GPT, *FLAGS, "--text", Path(__file__).resolve()]
os.environ["OMP_NUM_THREADS"] = "1"


def losses(command):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=HUNG_SECONDS, check=True
    )
    return [json.loads(line)["loss"] for line in done.stdout.splitlines()]


def is_rank(process):
    try:
        return Path(f"/proc/{process}/exe").samefile(GPT)
    except OSError:
        return False


class TwoHosts(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.output, self.errors = Path(scratch.name, "output"), Path(scratch.name, "errors")
        self.hosts = Hosts(Path(scratch.name))
        self.addCleanup(self.hosts.close)
        self.hosts.create()

    def launch(self, timeout, *words):
        return self.hosts.mpirun(MPIRUN, 2, "-x", f"GESTALT_TIMEOUT={timeout}", *words)

    def processes(self):
        return [process for host in ADDRESSES for process in self.hosts.processes(host)]

    def cut_while_training(self, command, has_ended):
        with self.output.open("w") as output, self.errors.open("w") as errors:
            job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        self.addCleanup(job.wait)
        self.addCleanup(job.kill)
        wait_until(lambda: self.output.read_text() or job.poll() is not None, "it did not start")
        for host in ADDRESSES:
            ranks = sum(map(is_rank, self.hosts.processes(host)))
            self.assertEqual(ranks, 2, self.errors.read_text())
        self.hosts.cut_wire()
        cut = time.monotonic()
        wait_until(has_ended, "a process was left behind")
        self.assertLess(time.monotonic() - cut, SECONDS_TO_END)
        return job

    def test_the_losses_are_those_of_one_host(self):
        training = [*TRAINING, "--steps", "10"]
        expected = losses(training)
        actual = losses(self.launch(HUNG_SECONDS, *training, "--dp", "2", "--tp", "2"))
        self.assertEqual((len(actual), len(expected)), (10, 10))
        for here, there in zip(expected, actual, strict=True):
            self.assertAlmostEqual(here, there, delta=1e-4)
        wait_until(lambda: not self.processes(), "a process was left behind")

    def test_the_watchdog_ends_the_ranks_on_both_sides_of_a_cut(self):
        """mpirun and its daemon stay, until TCP gives up on their news for each other."""
        command = self.launch(TIMEOUT, *TRAINING, "--steps", "1000000")
        self.cut_while_training(command, lambda: not any(map(is_rank, self.processes())))
        wait_until(lambda: "raise GESTALT_TIMEOUT" in self.errors.read_text(), "no report came")
        self.assertRegex(
            self.errors.read_text(),
            "rank 0 has waited .*\n  rank 1 has waited .*\n"
            "  rank 2 does not answer.*\n  rank 3 does not answer",
        )

    def test_nothing_is_left_if_the_launcher_notices_first(self):
        keepalive = [("time", "1"), ("intvl", "1"), ("probes", "1")]
        options = [word for k, v in keepalive for word in ("--mca", f"oob_tcp_keepalive_{k}", v)]
        command = self.launch(TIMEOUT, *options, *TRAINING, "--steps", "1000000")
        job = self.cut_while_training(command, lambda: not self.processes())
        self.assertNotEqual(job.wait(), 0)
        self.assertIn("lost communication with a remote daemon", self.errors.read_text())
        self.assertIn(ADDRESSES["second"], self.errors.read_text())


def reason_to_skip():
    version = subprocess.run([MPIRUN, "--version"], capture_output=True, text=True, check=False)
    if ") 4." not in version.stdout:
        return "its options are those of Open MPI 4"
    try:
        with tempfile.TemporaryDirectory() as scratch, Hosts(Path(scratch)) as hosts:
            hosts.create()
    except (OSError, subprocess.CalledProcessError) as error:
        return f"it needs iproute2, and leave to make network namespaces: {error}"
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if reason := reason_to_skip():
        print(f"skipped: {reason}")
        sys.exit(EXIT_SKIPPED)
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[3:]])
