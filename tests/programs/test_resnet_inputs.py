"""What resnet makes of unusual input, and the programs that write and time image folders."""

import gzip
import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

from pictures import write_folder
from running import SCRATCH, main, run, succeed

GOOD = write_folder("good", 6)
QUICK = "--size 8 --steps 1 --autocast off --optimizer sgd"


class Refusals(unittest.TestCase):
    def assert_refused(self, arguments, *words, ranks=1):
        with self.subTest(arguments=arguments, ranks=ranks):
            done = run("resnet", *arguments.split(), ranks=ranks)
            messages = [line for line in done.stderr.splitlines() if line.startswith("gestalt:")]
            self.assertEqual(done.returncode, 1, done.stderr)
            for word in words:
                self.assertIn(word, messages[-1])

    def test_flags(self):
        self.assert_refused("", "--images")
        for flags, word in (
            ("--model resnet34", "resnet18"),
            ("--size 0", "--size"),
            ("--crop-fraction 2", "--crop-fraction"),
            ("--epochs 1 --steps 1", "--epochs and --steps"),
            ("--eval", "--weights"),
            ("--eval --checkpoint saved", "--weights"),
            ("--size 32 --batch 5", "one image"),
            ("--size 32 --batch 1", "one image"),
            ("--resume", "--checkpoint"),
            ("--classify cat.jpg", "--weights"),
            ("--validate-every 2", "labelled val"),
            ("--tp 2", "'--tp'"),
            (f"--weights {GOOD}/red/0.png", "0.png"),
        ):
            self.assert_refused(f"--images {GOOD} {flags}", word)

    def test_folders(self):
        self.assert_refused(f"--images {SCRATCH}/absent", "absent", "no such")
        self.assert_refused(f"--images {GOOD}/red", "subfolder")
        self.assert_refused(f"--images {write_folder('one', 2, classes=1)}", "only the class 'red'")

    def test_weights_of_another_network(self):
        header = b'{"wte.weight": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}'
        path = SCRATCH / "other.safetensors"
        path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
        self.assert_refused(f"--images {GOOD} --weights {path}", "other.safetensors", "neither")

    def test_an_unusable_image_stops_the_run_or_is_skipped(self):
        folder = write_folder("damaged", 6)
        victim = folder / "blue/5.png"
        victim.write_bytes(victim.read_bytes()[:200])
        self.assert_refused(f"--images {folder} {QUICK}", str(victim), "Premature end", ranks=2)
        done = succeed("resnet", *f"--images {folder} {QUICK} --skip-corrupt".split())
        self.assertIn(f"skipping the image {victim}", done.stderr)
        self.assert_refused(
            f"--images {GOOD} {QUICK} --max-pixels 99 --skip-corrupt", "every batch"
        )

    def test_resuming_on_a_changed_folder(self):
        folder = write_folder("changing/train", 6)
        write_folder("changing/val", 3)
        flags = f"--images {folder.parent} {QUICK} --checkpoint {SCRATCH}/changing.saved --resume"
        succeed("resnet", *f"{flags} --batch 3 --steps 3".split())
        for name in "red/0.png", "green/1.png":
            (folder / name).unlink()
        # One image of epoch 2 is left. That batch is too small, and the epoch is still evaluated.
        output = succeed("resnet", *f"{flags} --batch 2 --steps 5".split()).stdout
        self.assertRegex(output, r"(?s)were 6 images and are now 4.*step +4/5 +epoch 3")
        self.assertEqual(output.count("evaluation:"), 2, output)
        for part in "train", "val":
            (folder.parent / part / "blue").rename(folder.parent / part / "teal")
        self.assert_refused(flags, "other classes", "--weights")

    def test_help(self):
        self.assertEqual(succeed("resnet", "--help", ranks=2).stdout.count("--images DIR "), 2)


class Folders(unittest.TestCase):
    def test_the_parts_of_a_data_set_are_not_taken_for_classes(self):
        for parts in ("train", "valid", "test"), ("Training", "Testing"):
            for part, count in zip(parts, (6, 4, 3), strict=False):
                root = write_folder(f"with-{parts[1]}/{part}", count).parent
            output = succeed("resnet", "--images", root, *QUICK.split()).stdout
            self.assertRegex(output, r"(?s)6 images of 3 classes.*'blue' to 'red'.* on 4 images")

    def test_parts_with_other_names_are_noticed(self):
        for part in "intel/seg_train/seg_train", "intel/seg_test", "halves/one", "halves/two":
            write_folder(part, 3)
        done = run("resnet", "--images", f"{SCRATCH}/intel/", *QUICK.split())
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "'seg_train' and 'seg_test' .* the parts of a data set")
        output = succeed("resnet", "--images", SCRATCH / "halves", *QUICK.split()).stdout
        self.assertIn("has only subfolders", output)

    def test_images_with_no_labels_are_not_evaluated(self):
        root = write_folder("contest/train", 6).parent
        write_folder("contest/test", 1).joinpath("red/0.png").rename(root / "test/0.png")
        (root / "test/red").rename(root / "test/unknown")
        output = succeed("resnet", "--images", root, *QUICK.split()).stdout
        self.assertRegex(output, r"(?s)test has no subfolder that is named.*6 images of 3 classes")
        self.assertNotIn("evaluation:", output)

    def test_images_in_other_formats_are_counted_once(self):
        folder = write_folder("mixed", 6)
        for name in "blue/a.heic", "red/b.GIF", "red/notes.txt":
            (folder / name).touch()
        done = succeed("resnet", "--images", folder, *QUICK.split(), ranks=2)
        message = f"leaving out 2 of the 8 images in {folder}, such as {folder}/blue/a.heic"
        self.assertEqual(done.stderr.count(message), 1, done.stderr)

    def test_fashion_mnist_is_written_as_classes(self):
        for prefix, labels in ("train", [9, 0, 9, 3]), ("t10k", [3]):
            pixels = bytes(i % 251 for i in range(784 * len(labels)))
            for name, dimensions, data in ("labels", 1, bytes(labels)), ("images", 3, pixels):
                path = SCRATCH / f"{prefix}-{name}-idx{dimensions}-ubyte.gz"
                header = bytes([0, 0, 8, dimensions]) + bytes(4 * dimensions)
                path.write_bytes(gzip.compress(header + data))
        script, folder = Path(__file__).parents[2] / "scripts/fashion_mnist.py", SCRATCH / "fashion"
        subprocess.run([sys.executable, script, folder, "--source", SCRATCH], check=True)
        self.assertEqual(
            sorted(str(path.relative_to(folder)) for path in folder.rglob("*.png")),
            "test/dress/00000.png train/ankle-boot/00000.png train/ankle-boot/00002.png "
            "train/dress/00003.png train/t-shirt/00001.png".split(),
        )
        output = succeed("resnet", *f"--images {folder} --size 8 --batch 2 --epochs 1".split())
        self.assertRegex(output.stdout, r"(?s)4 images of 10 classes.*step +2/2.* on 1 images")

    def test_a_dry_run_decodes_nothing(self):
        environment = {**os.environ, "GESTALT_DRY_RUN": "2"}
        done = run("resnet", "--images", GOOD, "--max-pixels", 1, "--steps", 1, env=environment)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("all-reduce", done.stdout + done.stderr)
        self.assertNotRegex(done.stdout, "loss|accuracy|images/s")


class Bench(unittest.TestCase):
    def rows(self, *arguments, ranks=1):
        done = succeed("bench", "--small", *arguments, ranks=ranks)
        return [json.loads(line) for line in done.stdout.splitlines()[1:]]

    def test_loader(self):
        rows = self.rows("loader", "--images", GOOD)
        self.assertEqual([row["workers"] for row in rows if row["ms_per_batch"] > 0], [1, 4, 8])
        self.assertIn("--images", run("bench", "loader").stderr)

    def test_boxing(self):
        names = [row["op"] for row in self.rows("boxing", ranks=3) if row["gb_per_s"] > 0]
        self.assertEqual(names, "all_reduce reduce_scatter all_gather all_to_all exchange".split())
        self.assertIn("mpirun", run("bench", "boxing").stderr)


if __name__ == "__main__":
    main()
