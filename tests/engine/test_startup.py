"""Starting and ending jobs, the trace and the profile, seen from outside.

Usage: test_startup.py SCENARIOS DEVICE MPIRUN RANKS_FLAG [unittest arguments]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, DEVICE, *LAUNCHER = sys.argv[1:5]
SKIPPED = 77
os.environ.pop("NCCL_DEBUG", None)  # NCCL logs to standard output, which these tests compare
# Open MPI would otherwise pause between the signals with which it ends a job.
os.environ["OMPI_MCA_odls_base_sigkill_timeout"] = "0"
on_the_cpu_only = unittest.skipIf(DEVICE != "cpu", "it does not depend on the device")


def run(scenario, ranks=None, **environment):
    launcher = [*LAUNCHER, str(ranks)] if ranks else []
    return subprocess.run(
        [*launcher, PROGRAM, DEVICE, scenario],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


class Startup(unittest.TestCase):
    def succeeded(self, job):
        self.assertEqual(job.returncode, 0, job.stderr)
        return job.stdout.splitlines()

    def failed(self, job, pattern):
        self.assertNotEqual(job.returncode, 0)
        self.assertRegex(job.stderr, pattern)
        self.assertEqual(len(re.findall("gestalt: (?!ranks share)", job.stderr)), 1, job.stderr)
        self.assertEqual(job.stdout, "")

    def test_without_a_launcher_there_is_one_rank_and_no_mpi(self):
        job = run("plain")
        self.assertEqual(self.succeeded(job), ["ranks 1, sum 1, mpi 0"])
        self.assertEqual(job.stderr, "")

    def test_the_callers_communicator_is_the_job_and_outlives_it(self):
        self.assertCountEqual(
            self.succeeded(run("own_communicator", 3)),
            ["ranks 1, sum 1, mpi 1", "led by 0", "ranks 2, sum 2, mpi 1", "led by 2"],
        )

    @on_the_cpu_only
    def test_tasks_that_mpi_does_not_see_are_an_error(self):
        for variable in ("SLURM_STEP_NUM_TASKS", "PMI_SIZE", "LOCAL_WORLD_SIZE"):
            self.failed(run("plain", **{variable: "4"}), f"started 4 tasks .{variable}.*one rank")

    def test_no_signal_handler_is_installed(self):
        self.assertEqual(self.succeeded(run("signal_handlers")), ["ranks 1, sum 1, mpi 0"])
        self.assertEqual(self.succeeded(run("signal_handlers", 2)), ["ranks 2, sum 2, mpi 1"])

    def test_calls_out_of_order_are_errors(self):
        expected = [
            "called before gt_init",
            "Call MPI_Init first",
            "GPU 99 was asked for",
            "^no error",
            "started only once",
            "^0 bytes in use",
            "neg: called after gt_finalize",
            "^no error",
        ]
        for line, pattern in zip(self.succeeded(run("out_of_order")), expected, strict=True):
            self.assertRegex(line, pattern)

    @on_the_cpu_only
    def test_an_error_on_every_rank_ends_the_job_and_is_printed_once(self):
        self.failed(run("shared_error"), r"gestalt: matmul: .*a is \[4, 5\] f32 S\(0\)")
        self.failed(run("shared_error", 3), r"gestalt: matmul: .*\(rank 0 of 3\)")

    def test_an_error_on_one_rank_ends_the_job_in_any_mode(self):
        self.failed(run("lone_error", 2), r"index 1 is out of range.*\(rank 1 of 2\)")

    def test_exit_with_a_graph_that_holds_collectives(self):
        self.assertEqual(self.succeeded(run("graph_left_at_exit", 2)), ["2"] * 3)

    @on_the_cpu_only
    def test_the_trace_names_the_op_layouts_collective_and_bytes(self):
        job = run("plain", 2, GESTALT_TRACE="boxing")
        self.assertEqual(self.succeeded(job), ["ranks 2, sum 2, mpi 1"])
        line = "boxing (rank 0) relu: x [4] f32 from P to B: all-reduce on axis 0, 16 bytes\n"
        self.assertEqual(job.stderr.count(line), 1, job.stderr)
        self.assertNotIn("(rank 1)", job.stderr)
        self.failed(run("plain", GESTALT_TRACE="box"), 'the only trace is "boxing"')

    def test_the_profile_has_every_ranks_ops_and_collectives(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "profile.json")
            self.succeeded(run("awkward_name", 2, GESTALT_PROFILE=str(path)))
            events = json.loads(path.read_text())
            self.failed(run("plain", 2, GESTALT_PROFILE=f"{path}/x"), "cannot write .*json/x")
        tracks = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["ph"] == "M"}
        for rank in range(2):
            self.assertEqual(tracks[rank, None], f"rank {rank}")
            spans = [e for e in events if e["ph"] == "X" and e["pid"] == rank]
            first = {e["name"]: e for e in reversed(spans)}
            self.assertIn('a "b"\\\n\x01 %s%n é🙂 ' + "\ufffd" * 4 + " \ufffd\ufffd", first)
            self.assertTrue(all(e["ts"] >= 0 and e["dur"] >= 0 for e in spans))
            self.assertLessEqual(first["all-reduce"]["ts"], first["relu"]["ts"])
            self.assertEqual(tracks[rank, first["relu"]["tid"]], f"{DEVICE} ops")
            library = "NCCL" if DEVICE == "cuda" else "MPI"
            self.assertEqual(tracks[rank, first["all-reduce"]["tid"]], library)


if __name__ == "__main__":
    if DEVICE == "cuda" and run("has_device").returncode != 0:
        print("skipped: this test needs a GPU and a build with CUDA")
        sys.exit(SKIPPED)
    unittest.main(argv=[sys.argv[0], *sys.argv[5:]])
