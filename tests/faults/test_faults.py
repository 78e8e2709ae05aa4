"""Jobs that go wrong end, name the cause, and leave no process behind.

Usage: test_faults.py JOBS cpu|cuda MPIRUN RANKS_FLAG [unittest arguments]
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
EXIT_SKIPPED = 77
ON_GPU = DEVICE == "cuda"
# It must allow for NCCL's connecting.
TIMEOUT = "6" if ON_GPU else "2"
# The rest is for starting MPI, CUDA and NCCL on a busy machine.
SECONDS_TO_END = int(TIMEOUT) + (50 if ON_GPU else 15)
# Open MPI would otherwise pause between the signals with which it ends a job.
os.environ["OMPI_MCA_odls_base_sigkill_timeout"] = "0"
REDUCTION = r"all-reduce for relu: x \[4\] f32 from P to B, among ranks 0, 1"
RANK_0_WAITS = "rank 0" + "'s GPU" * ON_GPU + f" has waited .* s in: {REDUCTION}"
# It hides its command's end from the launcher.
OUTLIVING_SHELL = ["sh", "-c", f'"$@"; exec sleep {2 * HUNG_SECONDS}', "sh"]
needs_no_gpu = unittest.skipIf(ON_GPU, "it is about the host")
needs_gpu = unittest.skipUnless(ON_GPU, "it is about the GPU")


class Faults(unittest.TestCase):
    def run_job(self, name, ranks, **settings):
        command = [*([*LAUNCHER, str(ranks)] if ranks > 1 else []), PROGRAM, DEVICE, name]
        return self.run_command(command, ranks, **settings)

    def run_command(self, command, ranks, **settings):
        """The job's `seconds` are counted from when all its ranks are running."""
        environment = os.environ | {f"GESTALT_{key}": value for key, value in settings.items()}
        with tempfile.TemporaryDirectory() as scratch:
            output, errors = Path(scratch, "output"), Path(scratch, "errors")

            def processes():
                return re.findall(r"process (\d+)\n", output.read_text())

            with output.open("w") as stdout, errors.open("w") as stderr:
                job = subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr)
            self.addCleanup(job.terminate)  # a launcher then ends the ranks of a job that hangs
            wait_until(lambda: len(processes()) == ranks or job.poll() is not None, "no start")
            start = time.monotonic()
            job.wait(HUNG_SECONDS)
            job.stdout, job.stderr = output.read_text(), errors.read_text()
            self.assertEqual(len(processes()), ranks, job.stdout + job.stderr)
            wait_until(lambda: not any(map(is_alive, processes())), "a process was left behind")
        job.seconds = time.monotonic() - start
        return job

    def fails(self, job, *patterns):
        self.assertNotEqual(job.returncode, 0, job.stderr)
        self.assertLess(job.seconds, SECONDS_TO_END, job.stderr)
        for pattern in patterns:
            self.assertRegex(job.stderr, pattern)

    def test_a_healthy_job_passes_every_check(self):
        job = self.run_job("healthy", 3, CHECK="ranks,finite", TIMEOUT="100")
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertIn("4 16", job.stdout.splitlines())
        self.assertIn("replayed 16", job.stdout.splitlines())

    @needs_gpu
    def test_long_work_before_a_collective_is_not_a_wait(self):
        job = self.run_job("works_long", 2, TIMEOUT=TIMEOUT)
        self.assertEqual(job.returncode, 0, job.stderr)

    def test_the_launcher_names_a_killed_rank(self):
        self.fails(self.run_job("killed", 2, TIMEOUT="100"), r"rank 1\b.*signal 9")

    @needs_gpu
    def test_nccl_reports_a_death_that_the_launcher_misses(self):
        # Only a network connection shows that its other end has gone.
        sockets = ["env", "NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1", "NCCL_NET=Socket"]
        command = [*sockets, PROGRAM, DEVICE, "killed"]
        unseen = [LAUNCHER[1], "1", *OUTLIVING_SHELL, *command]
        job = self.run_command([*LAUNCHER, "1", *command, ":", *unseen], 2)
        self.fails(job, r"gestalt: NCCL failed during a collective: .*\s*\(rank 0 of 2\)")

    @needs_gpu
    def test_a_kernel_that_faults_is_reported_with_its_rank(self):
        self.fails(
            self.run_job("reads_freed_memory", 2),
            r"gestalt: (CUDA|NCCL) failed .*illegal memory access.*\s*\(rank 1 of 2\)",
        )

    @needs_gpu
    def test_a_rank_that_misses_the_first_collective_is_named(self):
        job = self.run_job("never_connects", 2, TIMEOUT=TIMEOUT)
        self.fails(job, RANK_0_WAITS, "rank 1 has been busy", "Rank 1 never arrived")

    @needs_gpu
    def test_a_rank_that_misses_a_replay_is_named(self):
        job = self.run_job("misses_replay", 2, TIMEOUT=TIMEOUT)
        self.fails(job, RANK_0_WAITS, "rank 1's GPU has been busy", "Rank 1 never arrived")

    def test_a_stopped_rank_is_named(self):
        job = self.run_job("stopped", 2, TIMEOUT=TIMEOUT)
        self.fails(job, RANK_0_WAITS, "rank 1 does not answer")

    @needs_no_gpu
    def test_a_rank_that_never_arrives_is_named_and_ended(self):
        """The launcher sees only the exit of rank 1, so that must come from the watchdog."""
        job = [PROGRAM, DEVICE, "stuck"]
        unseen = [LAUNCHER[1], "1", *OUTLIVING_SHELL, *job]
        command = [LAUNCHER[0], *unseen, ":", LAUNCHER[1], "1", *job, ":", *unseen]
        self.fails(
            self.run_command(command, 3, TIMEOUT="2"),
            "longer than GESTALT_TIMEOUT, 2 s",
            "rank 0 has waited .* s in: gt_barrier",
            "rank 1 has been busy for .* s since: ",
            "rank 2 has waited .* s in: gt_barrier",
            r"\nRank 1 never arrived.\nIf",
        )

    @needs_no_gpu
    def test_a_rank_that_is_held_up_is_told_from_its_cause(self):
        self.fails(
            self.run_job("holds_up_a_neighbour", 3, TIMEOUT="3"),
            r"Rank 1 never arrived\.\n",
            "rank 2 has waited .* among ranks 1, 2",
            r"gestalt: rank 2|Rank 2 never arrived, since it waits in another call",
        )

    @needs_no_gpu
    def test_the_launcher_names_a_rank_that_exits_without_finalizing(self):
        self.fails(self.run_job("exits_early", 2), r"(?is)rank 1\b.*without calling .?finalize")

    def test_a_rank_that_returns_early_is_shown_by_the_watchdog(self):
        self.fails(
            self.run_job("returns_early", 2, TIMEOUT=TIMEOUT),
            RANK_0_WAITS,
            "rank 1 has waited .* s in: gt_finalize",
        )

    def test_the_check_needs_setting_only_on_rank_0(self):
        job = [PROGRAM, DEVICE, "returns_early"]
        first = [*LAUNCHER, "1", "env", "GESTALT_CHECK=ranks", *job]
        self.fails(
            self.run_command([*first, ":", LAUNCHER[1], "1", *job], 2),
            f"ranks 0 and 1 disagree.\n  rank 0: {REDUCTION}\n  rank 1: gt_finalize\n",
        )

    def test_different_collectives_are_both_named(self):
        self.fails(
            self.run_job("other_collective", 2, CHECK="ranks"),
            r"rank 0: all-reduce .* from P to B.*\n  rank 1: all-gather .* from S\(0\) to B",
        )

    def test_different_sizes_are_both_named(self):
        job = self.run_job("other_size", 2, CHECK="ranks")
        self.fails(job, rf"rank 0: {REDUCTION}\n  rank 1: all-reduce for relu: x \[5\] f32")

    def test_copies_that_differ_are_found(self):
        job = self.run_job("other_values", 2, CHECK="ranks")
        self.fails(job, r"ranks 0 and 1 hold different values in neg: x \[4\] f32 B")

    def test_the_first_op_that_is_not_finite_is_named(self):
        job = self.run_job("makes_nan", 2, CHECK="finite")
        self.fails(job, r"sqrt: .* a NaN .*\[2\] f32 S\(0\). Its inputs were finite \(rank 1 of 2")
        self.fails(self.run_job("overflows", 1, CHECK="finite"), r"exp: .* an infinity .* f16")
        self.assertEqual(self.run_job("overflows", 1).returncode, 0)

    @needs_no_gpu
    def test_bad_settings_are_refused(self):
        self.fails(self.run_job("healthy", 1, CHECK="rank"), 'GESTALT_CHECK is "rank", but')
        for text in ("5s", "-1", "nan"):
            self.fails(self.run_job("healthy", 1, TIMEOUT=text), f'GESTALT_TIMEOUT is "{text}"')


if __name__ == "__main__":
    if subprocess.run([PROGRAM, DEVICE, "nothing"], check=False).returncode == EXIT_SKIPPED:
        sys.exit(EXIT_SKIPPED)
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[5:]])
