"""gpt trains alike on every mesh, in every precision, and eager or captured."""

import collections
import functools
import json
import math
import re
import unittest

from running import DEVICE, main, succeed, write_text

TEXT = write_text()
STEPS = 20
COMMON = f"--text {TEXT} --device {DEVICE} --batch 4 --context 16".split()


@functools.cache
def losses(flags="", ranks=1):
    fixed = f"--steps {STEPS} --seed 7 --lr 3e-4 --autocast off --json"
    done = succeed("gpt", *COMMON, *fixed.split(), *flags.split(), ranks=ranks)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["step"] for row in rows] == list(range(1, STEPS + 1)), done.stdout
    return [row["loss"] for row in rows]


def gap(first, second):
    return max(abs(a - b) for a, b in zip(first, second, strict=True))


class Training(unittest.TestCase):
    def test_the_loss_starts_at_chance_and_falls(self):
        self.assertAlmostEqual(losses()[0], math.log(256), delta=0.2)
        self.assertLess(losses()[-1], losses()[0] - 0.5)
        self.assertNotEqual(losses()[0], round(losses()[0], 6), "the loss has been rounded")

    def test_the_seed_matters(self):
        self.assertGreater(gap(losses("--seed 8"), losses()), 1e-2)

    def test_data_parallel(self):
        self.assertLess(gap(losses("--dp 2", 2), losses()), 1e-4)

    def test_data_parallel_with_uneven_shards(self):
        self.assertLess(gap(losses("--dp 3", 3), losses()), 1e-4)

    def test_tensor_parallel(self):
        self.assertLess(gap(losses("--tp 2", 2), losses()), 1e-4)

    def test_data_and_tensor_parallel(self):
        self.assertLess(gap(losses("--dp 2 --tp 2", 4), losses()), 1e-4)

    def test_bf16_tracks_f32(self):
        self.assertTrue(0 < gap(losses("--autocast bf16 --dp 2 --tp 2", 4), losses()) < 2e-2)

    def test_f16_tracks_f32(self):
        self.assertTrue(0 < gap(losses("--autocast f16 --dp 2", 2), losses()) < 5e-3)

    def test_packing_and_dropout_each_matter(self):
        self.assertGreater(gap(losses("--pack"), losses()), 1e-3)
        self.assertGreater(gap(losses("--pack --dropout 0.1"), losses("--pack")), 1e-3)

    def test_a_captured_step_gives_the_eager_losses(self):
        flags = "--pack --dropout 0.1"
        self.assertLess(gap(losses(f"{flags} --graph"), losses(flags)), 1e-4)

    def test_a_captured_step_on_a_mesh_gives_the_eager_losses(self):
        flags = "--pack --dropout 0.1"
        self.assertLess(gap(losses(f"{flags} --graph --dp 2 --tp 2", 4), losses(flags)), 1e-4)

    def test_it_learns_more_than_byte_frequencies(self):
        data = TEXT.read_bytes()
        shares = [count / len(data) for count in collections.Counter(data).values()]
        entropy = -sum(share * math.log(share) for share in shares)
        output = succeed("gpt", *COMMON, "--steps=60").stdout
        self.assertRegex(output, r"step +60/60 +loss \d\.\d+ +\d+ tokens/s")
        ending = r"validation loss (\S+) \(byte frequencies alone give (\S+)\)\nsample:\n(.*)"
        validation, baseline, sample = re.search(ending, output, re.DOTALL).groups()
        self.assertAlmostEqual(float(baseline), entropy, delta=0.05)
        self.assertLess(float(validation), entropy - 0.5)
        self.assertGreater(sum(character.encode() in data for character in sample), 75)


if __name__ == "__main__":
    main()
