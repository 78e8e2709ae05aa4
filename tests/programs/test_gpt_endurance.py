"""gpt reads texts as editors save them, repeats itself exactly, and keeps its checkpoint good.

The environment variable KILLS sets how many runs are killed while they save.
"""

import codecs
import json
import os
import random
import signal
import subprocess
import time
import unittest

from running import SCRATCH, command_for, main, run, succeed, write_text

TEXT = write_text()
COMMON = "--device cpu --autocast off --batch 2 --context 16 --json".split()
KILLS = int(os.environ.get("KILLS", "100"))


def read_losses(output):
    return {row["step"]: row["loss"] for row in map(json.loads, output.splitlines())}


def losses(flags, text=TEXT, ranks=1):
    done = succeed("gpt", *COMMON, "--text", text, *flags.split(), ranks=ranks)
    return read_losses(done.stdout)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def saved_as(data):
    path = SCRATCH / "saved.txt"
    path.write_bytes(data)
    return path


class Texts(unittest.TestCase):
    def test_a_byte_order_mark_changes_nothing(self):
        marked = saved_as(codecs.BOM_UTF8 + TEXT.read_bytes())
        self.assertEqual(losses("--steps 2 --pack", marked), losses("--steps 2 --pack"))

    def test_paragraphs_are_found_with_crlf_and_no_final_newline(self):
        path = saved_as(b"\r\n\r\n".join([b"one two", b"three"] * 20))
        self.assertNotEqual(losses("--steps 1 --pack", path), losses("--steps 1", path))

    def test_wide_encodings_are_named(self):
        cases = [("\ufeff", f"UTF-{n}{end}", f"UTF-{n}") for n in (16, 32) for end in ("LE", "BE")]
        cases += [("", name, name) for name in ("UTF-16LE", "UTF-16BE")]
        for mark, encoding, name in cases:
            with self.subTest(mark=mark, encoding=encoding):
                path = saved_as((mark + TEXT.read_text()).encode(encoding))
                done = run("gpt", *COMMON, "--text", path, "--steps=1", "--pack")
                self.assertEqual(done.returncode, 1)
                self.assertIn(f"iconv -f {name} -t UTF-8", done.stderr)


class Runs(unittest.TestCase):
    def setUp(self):
        self.folder = SCRATCH / self._testMethodName

    def test_one_seed_and_layout_give_the_same_bits(self):
        for ranks, layout in (1, "--autocast bf16"), (3, "--batch 4 --dp 3 --zero 3"):
            with self.subTest(layout=layout):
                folders = [self.folder / f"{ranks}-{again}" for again in range(2)]
                flags = f"--steps 3 --pack --dropout 0.1 {layout} --checkpoint"
                first, second = (losses(f"{flags} {folder}", ranks=ranks) for folder in folders)
                self.assertEqual(list(first), [1, 2, 3])
                self.assertEqual(first, second)
                self.assertTrue(contents(folders[0]) == contents(folders[1]), "the saves differ")

    def test_weights_that_are_not_finite_are_not_saved(self):
        flags = f"--steps 9 --checkpoint {self.folder} --resume"
        losses(f"{flags} --stop-after 1")
        good = contents(self.folder)
        for ranks in 1, 2:
            diverging = f"--text {TEXT} {flags} --stop-after 2 --lr 1e300 --pp {ranks}"
            done = run("gpt", *COMMON, *diverging.split(), ranks=ranks)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn("is not finite after step 2", done.stderr)
            self.assertTrue(contents(self.folder) == good, "the checkpoint has changed")

    def kill_while_saving(self, flags, delay):
        """Gives the losses of a run that is killed `delay` seconds into its second save."""
        command = command_for("gpt", *COMMON, "--text", TEXT, *flags.split())
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
            lines = [job.stdout.readline() for _ in range(2)]
            time.sleep(delay)
            job.kill()
            lines += job.stdout.readlines()
        self.assertEqual(job.returncode, -signal.SIGKILL)
        return read_losses("".join(lines))

    def test_a_run_that_is_killed_while_it_saves_resumes_exactly(self):
        """It saves at every step, and each save waits for the one before to be committed."""
        fixed = "--steps 1000000 --warmup 0 --dropout 0.1"
        flags = f"{fixed} --checkpoint {self.folder} --resume --save-every 1"
        moments = random.Random(0)
        runs = [losses(f"{flags} --stop-after 1")]
        runs += [self.kill_while_saving(flags, moments.uniform(0, 0.05)) for _ in range(KILLS)]
        last = max(max(steps) for steps in runs) + 1
        runs.append(losses(f"{flags} --stop-after {last}"))
        unbroken = losses(f"{fixed} --checkpoint {SCRATCH / 'unbroken'} --stop-after {last}")
        for before, after in zip(runs, runs[1:], strict=False):
            self.assertIn(min(after), range(max(max(before) - 1, 2), max(before) + 2))
            self.assertEqual(after, {step: unbroken[step] for step in after})
        self.assertEqual(len(contents(self.folder)), 3)


if __name__ == "__main__":
    main()
