"""The dry run of the GPT example, against the real run."""

import atexit
import tempfile
import unittest
from pathlib import Path

from summaries import DEVICE, dry, main, run, summaries_of

_scratch = tempfile.TemporaryDirectory()
atexit.register(_scratch.cleanup)
SCRATCH = Path(_scratch.name)
TEXT = SCRATCH / "text.txt"
TEXT.write_text("every rank holds one shard of the tensor. " * 1000)

# A vocabulary that is not bytes spares the sample.
SHORT = ("--text", TEXT, "--vocabulary", 300, "--steps", 2, "--batch", 8, "--device", DEVICE)
MIXES = (
    "--dp 2 --tp 2 --sp --zero 1",
    "--dp 4 --zero 3 --autocast off",
    "--dp 2 --pp 2 --micro-batches 4 --zero 2 --autocast f16",
)


class AgainstTheRealRun(unittest.TestCase):
    def test_every_rank_sends_the_same_and_peaks_within_five_percent(self):
        for mix in MIXES:
            real = summaries_of(run(*SHORT, *mix.split(), ranks=4, SUMMARY=1))
            for rank in range(4):
                with self.subTest(mix, rank=rank):
                    planned = dry(*SHORT, *mix.split(), rank=rank)
                    self.assertTrue(planned.sent)
                    self.assertEqual(planned.sent, real[rank].sent)
                    self.assertEqual(planned.flops, real[rank].flops)
                    ratio = planned.peaks[DEVICE] / real[rank].peaks[DEVICE]
                    self.assertAlmostEqual(ratio, 1, delta=0.05)

    def test_no_checkpoint_is_written(self):
        folder = SCRATCH / "checkpoint"
        for rank in (0, 3):
            dry(*SHORT, "--zero", 3, "--checkpoint", folder, "--save-every", 1, rank=rank)
            self.assertFalse(folder.exists())

    def test_any_rank_can_resume_and_changes_nothing(self):
        folder = SCRATCH / "stopped"
        flags = (*SHORT, "--checkpoint", folder)
        summaries_of(run(*flags, "--stop-after", 1))
        before = {path: path.read_bytes() for path in folder.iterdir()}
        for rank in (0, 3):
            self.assertLess(dry(*flags, "--resume", rank=rank).flops, dry(*SHORT, rank=rank).flops)
        self.assertEqual({path: path.read_bytes() for path in folder.iterdir()}, before)


class AtScale(unittest.TestCase):
    def test_the_largest_model_on_a_thousand_ranks(self):
        tp, pp, dp, batch, context, width, layers = 8, 8, 16, 128, 2048, 12288, 96
        flags = f"--model gpt3-175b --vocabulary 50304 --device cuda --steps 1 --batch {batch}"
        flags += f" --tp {tp} --pp {pp} --dp {dp}"
        middle = dry("--text", TEXT, *flags.split(), ranks=1024, rank=512, device="cuda")
        weights = 12 * width**2 * layers / (tp * pp)
        self.assertGreater(middle.peaks["cuda"], 16 * weights)
        # One step of three passes, and eight of validation.
        products = (3 + 8) * 2 * weights * context * batch / dp
        self.assertAlmostEqual(middle.flops / products, 1, delta=0.02)


if __name__ == "__main__":
    main()
