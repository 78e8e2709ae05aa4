"""resnet learns, and takes the same steps on any number of ranks."""

import json
import os
import re
import unittest
from collections import defaultdict
from functools import cache

from pictures import write_folder
from running import DEVICE, SCRATCH, main, run, succeed

# An epoch has batches of 7, 7 and 2, so one of three ranks is left with no image.
EXACT = f"--images {write_folder('uneven', 16)} --size 40 --batch 7 --steps 4 --device {DEVICE}"
EXACT += " --optimizer sgd --lr 1e-4 --autocast off --tf32 off --json"


def losses(extra, ranks=1, env=None):
    done = run("resnet", *f"{EXACT} {extra}".split(), ranks=ranks, env=env)
    assert done.returncode == 0, done.stderr
    return {row["step"]: row["loss"] for row in map(json.loads, done.stdout.splitlines())}


@cache
def one_rank_losses():
    return losses("--workers 1 --seed 3")


class DataParallel(unittest.TestCase):
    def assert_same_losses(self, actual):
        self.assertEqual(list(actual), [1, 2, 3, 4])
        for step, expected in one_rank_losses().items():
            self.assertAlmostEqual(actual[step], expected, delta=2e-5, msg=f"step {step}")

    def test_uneven_batches_give_the_losses_of_one_rank(self):
        self.assert_same_losses(losses("--seed 3 --workers 3", ranks=2))
        self.assert_same_losses(losses("--seed 3", ranks=3))

    def test_buckets_start_before_backward_ends(self):
        """With each shard's own statistics, backward reduces nothing but gradients."""
        profile = SCRATCH / "profile.json"
        environment = {**os.environ, "GESTALT_PROFILE": str(profile)}
        losses("--shard-statistics --steps 2", ranks=2, env=environment)
        events = [e for e in json.loads(profile.read_text()) if e["ph"] == "X"]
        for rank in 0, 1:
            starts = defaultdict(list)
            for event in events:
                starts[event["name"]] += [event["ts"]] * (event["pid"] == rank)
            begins, ends = max(starts["cross_entropy_backward"]), max(starts["conv2d_backward"])
            self.assertTrue([start for start in starts["all-reduce"] if begins < start < ends])

    def test_resuming_in_mid_epoch_on_other_ranks(self):
        """The checkpoint has the seed of the batches."""
        folder = f"--checkpoint {SCRATCH / 'resumed'}"
        first = losses(f"{folder} --seed 3 --stop-after 1")
        self.assert_same_losses(first | losses(f"{folder} --resume --zero 3 --graph", ranks=2))


class Learning(unittest.TestCase):
    def test_training_evaluating_and_fine_tuning(self):
        """The running statistics take about 30 steps to forget their initial values."""
        write_folder("colours/train", 106)
        write_folder("colours/val", 13, classes=2)
        saved, shared = SCRATCH / "learnt", ["--size", 8, "--device", DEVICE]
        images = ["--images", SCRATCH / "colours", *shared]
        recipe = "--epochs 4 --batch 12 --augment light --graph --validate-every 10".split()
        output = succeed("resnet", *images, *recipe, "--checkpoint", saved).stdout
        self.assertRegex(output, r"step +36/36 +epoch 4 +loss")
        evaluations = re.findall(r"loss (\S+), accuracy (\S+)% on 13 images", output)
        self.assertEqual((len(evaluations), evaluations[-1][1]), (7, "100.00"), output)

        done = succeed("resnet", *images, "--eval", "--weights", saved, "--json", ranks=2)
        result = json.loads(done.stdout)
        self.assertEqual((result["images"], result["accuracy"]), (13, 1))
        self.assertAlmostEqual(result["loss"], float(evaluations[-1][0]), delta=0.01)

        one = ["--weights", saved, "--classify", SCRATCH / "colours/val/green/1.png"]
        output = succeed("resnet", *images, *one, ranks=2).stdout
        self.assertRegex(output, r"\A *[\d.]+%  class 1  green\n(.*\n){2}\Z")
        rows = succeed("resnet", *shared, *one, "--json").stdout.splitlines()
        self.assertAlmostEqual(sum(json.loads(row)["probability"] for row in rows), 1, delta=1e-5)

        fewer = ["--images", SCRATCH / "colours/val", *shared, "--weights", saved]
        output = succeed("resnet", *fewer, "--steps", 1, "--autocast", "f16").stdout
        self.assertIn("for 3 classes, so the classifier starts afresh", output)
        for flag, words in ("--eval", "is for 3 classes"), ("--model=resnet50", "a ResNet-18"):
            self.assertIn(words, run("resnet", *fewer, flag).stderr)


if __name__ == "__main__":
    main()
