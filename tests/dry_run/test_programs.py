"""The dry run's figures, against costs worked out by hand, and its refusals."""

import tempfile
import unittest
from pathlib import Path

from summaries import dry, main, run, summaries_of


class Figures(unittest.TestCase):
    def test_a_split_product(self):
        for device in ("cpu", "cuda"):
            summary = dry("product", rank=3, device=device)
            self.assertEqual(summary.flops, 2 * 32 * 64 * 16)
            part = 32 * 16 * 4
            expected = {
                ("axis 1 of mesh [2, 2]", "all-reduce"): (1, part),
                ("axis 0 of mesh [2, 2]", "all-gather"): (1, part),
            }
            self.assertEqual(summary.sent, expected)
            self.assertEqual(summary.peaks, {device: (32 * 64 + 64 * 16) * 4 + (1 + 1 + 2) * part})

    def test_causal_attention(self):
        scores = 2 * 3 * (10 * 11 // 2)
        self.assertEqual(dry("attention", ranks=1).flops, (2 + 5) * 2 * scores * 8)

    def test_memory_that_no_machine_has_on_uneven_ranks(self):
        for device in ("cpu", "cuda"):
            for rank, rows in ((0, 2**19 + 1), (1, 2**19)):
                summary = dry("terabytes", ranks=2, rank=rank, device=device)
                self.assertEqual(summary.peaks, {device: rows * 2**20 * 4})

    def test_every_run_of_a_graph_counts(self):
        expected = {("axis 1 of mesh [2, 2]", "all-gather"): (5, 5 * 4 * 4)}
        self.assertEqual(dry("graph", device="cuda").sent, expected)

    def test_a_split_sequence_divides_memory_and_causal_work(self):
        tokens = 2**15
        whole = 4 * 32 * (tokens * (tokens + 1) // 2) * 2 * 128 * (2 + 5)
        for program, kind in (("by_heads", "all-to-all"), ("in_pieces", "exchange")):
            on_four = dry(program, device="cuda").peaks["cuda"]
            for ranks, rank in ((4, 1), (16, 0), (16, 7), (16, 15), (32, 20)):
                with self.subTest(program, ranks=ranks, rank=rank):
                    summary = dry(program, ranks=ranks, rank=rank, device="cuda")
                    self.assertAlmostEqual(summary.flops * ranks / whole, 1, delta=1e-3)
                    self.assertLess(summary.peaks["cuda"] * ranks, 1.02 * on_four * 4)
                    self.assertEqual({name for _, name in summary.sent}, {kind})


class Behaviour(unittest.TestCase):
    def test_reads_give_zeros_and_no_kernel_runs(self):
        for device in ("cpu", "cuda"):
            done = run("reads", DRY_RUN=1000, DRY_RUN_RANK=7, DRY_RUN_DEVICE=device)
            self.assertEqual(list(summaries_of(done)), [7])
            lines = done.stdout.splitlines()
            self.assertEqual(
                lines[0], f"rank 7 of 1000 on {device}: 3000 elements, sum 0, values 0 0 0"
            )
            self.assertEqual(lines[1].replace(" ", ""), "[0,0,0]")

    def test_no_profile_is_written(self):
        with tempfile.TemporaryDirectory() as folder:
            summaries_of(run("product", DRY_RUN=4, PROFILE=Path(folder, "trace.json")))
            self.assertEqual(list(Path(folder).iterdir()), [])

    def test_a_real_run_is_silent_unless_asked(self):
        self.assertEqual(summaries_of(run("attention", DRY_RUN="")), {})
        self.assertEqual(summaries_of(run("attention", SUMMARY=1))[0].flops, dry("attention").flops)

    def test_refusals(self):
        for message, program, settings in (
            ('GESTALT_DRY_RUN is "0"', "", {"DRY_RUN": 0}),
            ('GESTALT_DRY_RUN is "4x"', "", {"DRY_RUN": "4x"}),
            ("a number of ranks, from 1 to", "", {"DRY_RUN": 10**30}),
            ("the rank to play, from 0 to 3", "", {"DRY_RUN": 4, "DRY_RUN_RANK": 4}),
            ("must be cpu or cuda", "", {"DRY_RUN": 4, "DRY_RUN_DEVICE": "gpu"}),
            ("must be 0 or 1", "", {"SUMMARY": "yes"}),
            ("a dry run is one process", "", {"DRY_RUN": 4, "ranks": 2}),
            ("does not fit a job of 3 ranks", "product", {"DRY_RUN": 3}),
            ("no memory to lend", "lending", {"DRY_RUN": 4}),
        ):
            with self.subTest(message):
                done = run(program, **settings)
                self.assertEqual(done.returncode, 1)
                self.assertIn(message, done.stderr)


if __name__ == "__main__":
    main()
