"""gpt with experts has one rank's losses under any mix, and gpt in FP8 tracks bf16."""

import functools
import json
import os
import re
import unittest

from running import DEVICE, SCRATCH, main, run, succeed, write_text

TEXT = write_text()
COMMON = f"--text {TEXT} --device {DEVICE} --batch 8 --context 4 --seed 7 --lr 3e-4 --steps 3"
COMMON += " --validation-batches 1 --sample-length 2 --autocast off --json"
# Six experts lie unevenly on four ranks. The balancing loss is made large, so that it is checked.
EXPERTS = "--experts 6 --chosen 2 --balance 0.5 --micro-batches 2"
LLAMA = f"{EXPERTS} --model llama-tiny"


@functools.cache
def steps(flags, ranks=1):
    done = succeed("gpt", *f"{COMMON} {flags}".split(), ranks=ranks)
    return [(row["loss"], row["grad_norm"]) for row in map(json.loads, done.stdout.splitlines())]


def gap(first, second):
    return max(abs(a[0] - b[0]) for a, b in zip(first, second, strict=True))


class Experts(unittest.TestCase):
    def assert_close(self, actual, expected):
        self.assertLess(gap(actual, expected), 1e-4)
        for (_, norm), (_, wanted) in zip(actual, expected, strict=True):
            self.assertAlmostEqual(norm / wanted, 1, delta=1e-3)

    def test_the_balancing_loss_counts(self):
        """It is 1 for a balanced router, and a little more for a new one."""
        without = steps(f"{LLAMA} --balance 0")[0]
        self.assertTrue(0.49 < steps(LLAMA)[0][0] - without[0] < 1)
        self.assertNotAlmostEqual(steps(LLAMA)[0][1], without[1], delta=1e-3)

    def test_mixes(self):
        mixes = [
            (4, EXPERTS, "--ep 4 --zero 3"),
            (4, LLAMA, "--ep 2 --tp 2 --sp --recompute --graph"),
            (4, LLAMA, "--ep 2 --cp 2 --zero 1 --recompute --keep-products"),
        ]
        if DEVICE == "cpu":  # at most 4 ranks share a GPU
            mixes.append((8, LLAMA, "--ep 4 --pp 2 --schedule interleaved --zero 2"))
        for ranks, model, mix in mixes:
            with self.subTest(mix):
                self.assert_close(steps(f"{model} {mix}", ranks), steps(model))

    def test_it_resumes_on_another_mix(self):
        saving = f"{LLAMA} --checkpoint {SCRATCH / 'experts'}"
        first = steps(f"{saving} --ep 2 --zero 3 --stop-after 1", 4)
        second = steps(f"{saving} --ep 2 --pp 2 --schedule zero-bubble --resume", 4)
        self.assert_close(first + second, steps(LLAMA))

    def test_under_zero_3_every_parameter_falls_with_the_data_parallel_ranks(self):
        flags = f"--text {TEXT} --model qwen3-30b-a3b --zero 3 --ep 8 --batch 64 --steps 1"
        dry = {**os.environ, "GESTALT_DRY_RUN": "64", "GESTALT_DRY_RUN_DEVICE": "cuda"}
        done = run("gpt", *flags.split(), "--validation-batches=0", "--show-plan", env=dry)
        found = re.search(r"(\d+) elements take .* holds the most: (\S+) GiB", done.stdout)
        self.assertEqual((done.returncode, int(found[1])), (0, 30_532_122_624))
        self.assertAlmostEqual(float(found[2]), 4 * int(found[1]) / 64 / 2**30, delta=0.01)

    def test_refusals(self):
        for flags, words in (
            ("--ep 2", "need --experts"),
            ("--experts 4 --ep 2", "--ep 2 must divide the 1"),
            ("--experts 4 --chosen 5", "at most the 4"),
            (f"--experts 4 --export {SCRATCH}/never", "Choose a Llama"),
        ):
            self.assertIn(words, run("gpt", "--text", TEXT, *flags.split()).stderr)


class Fp8(unittest.TestCase):
    def test_it_tracks_bf16_on_any_ranks(self):
        for model in "--model tiny", "--model llama-tiny":
            plain, low = (steps(f"{model} --autocast {kind}") for kind in ("bf16", "fp8"))
            self.assertTrue(0 < gap(low, plain) < 0.05, (low, plain))
        self.assertLess(gap(steps(f"{model} --autocast fp8 --tp 2 --pp 2", 4), plain), 0.05)
        self.assertTrue(0 < gap(steps(f"{model} --autocast fp8-block"), low) < 0.05)


if __name__ == "__main__":
    main()
