"""With --deterministic, runs with one seed and layout give the same bits, eager or captured."""

import hashlib
import json
import shutil
import unittest

from pictures import write_folder
from running import DEVICE, SCRATCH, main, succeed, write_text

# On a GPU the sizes make many blocks add to one gradient, and would make kernels be timed.
GPT_SIZES = "--batch 16 --context 256" if DEVICE == "cuda" else "--batch 3 --context 16"
RESNET_SIZES = "--batch 32 --size 64" if DEVICE == "cuda" else "--batch 4 --size 8"
GPT = f"gpt --text {write_text()} {GPT_SIZES}"
RESNET = f"resnet --images {write_folder('colours', 64)} {RESNET_SIZES} --optimizer sgd --lr 1e-3"
STEPS = 4


def outcome(command, ranks):
    """Each step's loss, and a hash of each file of the weights and the optimiser's state."""
    folder = SCRATCH / "saved"
    fixed = f"--deterministic --device {DEVICE} --steps {STEPS} --json --checkpoint {folder}"
    done = succeed(*f"{command} {fixed}".split(), ranks=ranks)
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    shutil.rmtree(folder)
    return [json.loads(line)["loss"] for line in done.stdout.splitlines()], hashes


class Repeatability(unittest.TestCase):
    def check(self, command, ranks=1):
        """If either way of running varied, the two would not agree."""
        eager, captured = outcome(command, ranks), outcome(f"{command} --graph", ranks)
        self.assertEqual(len(eager[0]), STEPS)
        self.assertTrue(any(name.endswith(".safetensors") for name in eager[1]))
        self.assertEqual(eager, captured)

    def test_gpt(self):
        self.check(GPT)

    def test_gpt_on_two_ranks_with_packing_and_dropout(self):
        self.check(f"{GPT} --pack --dropout 0.1", ranks=2)

    @unittest.skipIf(DEVICE == "cpu", "there, two ranks run all the same kernels")
    def test_resnet(self):
        self.check(RESNET)

    def test_resnet_on_two_ranks(self):
        self.check(RESNET, ranks=2)


if __name__ == "__main__":
    main()
