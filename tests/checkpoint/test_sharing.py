"""Several jobs at one folder, with and without locks, and a folder that keeps several saves."""

import json
import os
import shutil
import signal
import subprocess
import sys
import unittest
from contextlib import suppress
from itertools import count, product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "programs"))
from running import SCRATCH, command_for, main  # noqa: E402

INDEX = "model.safetensors.index.json"


class Job:
    """saver.c has the commands."""

    def __init__(self, path, ranks):
        command = command_for("test_checkpoint_saver", path, ranks=ranks)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)

    def send(self, command, number=0):
        print(command, number, file=self.process.stdin, flush=True)

    def answer(self):
        return self.process.stdout.readline().strip()

    def ask(self, command, number=0):
        self.send(command, number)
        return self.answer()

    def end(self):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.read()
        self.process.stdout.close()
        return self.process.wait()

    def close(self):
        if not self.process.stdout.closed:
            self.end()


class Sharing(unittest.TestCase):
    def setUp(self):
        self.folder = SCRATCH / self._testMethodName

    def start(self, *commands, ranks=1, path=None):
        job = Job(path or self.folder, ranks)
        self.addCleanup(job.close)
        for command in commands:
            self.assertEqual(job.ask(command), "0")
        return job

    def stored(self, path=None):
        job = self.start("open", path=path)
        value = job.ask("load")
        job.end()
        return value

    def assert_whole_and_tidy(self):
        indexes = list(self.folder.glob("*.index.json"))
        maps = (json.loads(index.read_text())["weight_map"] for index in indexes)
        named = {file for weight_map in maps for file in weight_map.values()}
        present = set(os.listdir(self.folder)) - {".gestalt-lock"}
        self.assertEqual(present, named | {index.name for index in indexes})

    def test_a_second_job_is_refused_but_may_read(self):
        first, second = self.start("attach"), self.start("attach", ranks=2)
        self.assertEqual(first.ask("save", 1), "1")
        self.assertEqual(first.ask("start", 2), "2")
        reader = self.start("attach")
        self.assertEqual(reader.ask("restore"), "1")
        refusal = f"another job is saving to {self.folder} (process {first.process.pid} on "
        self.assertIn(refusal, second.ask("save", 9))
        self.assertEqual(first.ask("wait"), "2")
        self.assertEqual(reader.ask("restore"), "2")
        self.assertEqual(first.end(), 0)
        self.assertEqual(second.ask("save", 9), "9")
        self.assertEqual(second.end(), 0)
        self.assertEqual(self.stored(), "9")
        self.assertEqual(len(os.listdir(self.folder)), 3)

    def test_a_dead_job_does_not_block_its_successor(self):
        """Neither its forked child does, nor ranks that have yet to notice that mpirun is gone."""
        for ranks in 1, 2:
            dead, successor = self.start("attach", ranks=ranks), self.start("attach")
            self.assertEqual(dead.ask("start", 1), "1")
            if ranks == 1:
                dead.ask("orphan")
            dead.process.kill()
            self.assertEqual(successor.ask("save", 2), "2")
            self.assert_whole_and_tidy()
            successor.end()

    def test_a_forked_child_leaves_a_save_alone_and_can_be_ended(self):
        job = self.start("attach", ranks=2)
        job.ask("start", 1)
        self.assertEqual(job.ask("fork"), "1")
        self.assertEqual(job.ask("fork", int(signal.SIGTERM)), "1")
        self.assertEqual(sorted(self.folder.glob("*.json")), [])
        self.assertTrue((self.folder / ".gestalt-lock").exists())
        self.assertEqual(job.ask("wait"), "1")
        self.assertEqual(self.stored(), "1")

    def test_without_locks_another_save_may_come_at_any_moment(self):
        for keeps, how in product([(1, 1), (2, 1), (3, 2)], ["save", "start"]):
            slow, fast = (self.start("unlock", "attach") for _ in range(2))
            slow.ask("keep", keeps[0])
            fast.ask("keep", keeps[1])
            for call in count(1):
                fast.ask("save", 1)
                slow.ask("pause", call)
                if not (moment := slow.ask("save", 2)).startswith("paused"):
                    break
                with self.subTest(keeps=keeps, how=how, moment=moment):
                    fast.ask(how, 3)
                    self.assertRegex(slow.ask("go"), "^2$|the save was dropped")
                    self.assertEqual(fast.ask("wait"), "3")
                    self.assertEqual(fast.ask("restore"), "3")
                    for index in self.folder.glob("*.index.json"):
                        for file in json.loads(index.read_text())["weight_map"].values():
                            self.assertTrue((self.folder / file).exists())
            self.assertGreater(call, 8)
            self.assert_whole_and_tidy()
            slow.end()
            fast.end()

    def test_two_jobs_may_write_one_file(self):
        path = self.folder / "one.safetensors"
        slow, fast = self.start(path=path), self.start(path=path)
        fast.ask("export", 1)
        for call in count(1):
            slow.ask("pause", call)
            if not slow.ask("export", 2).startswith("paused"):
                break
            self.assertEqual(fast.ask("export", 3), "3")
            self.assertEqual(slow.ask("go"), "2")
            self.assertIn(self.stored(path), ("2", "3"))
            self.assertEqual(os.listdir(self.folder), [path.name])
        self.assertGreater(call, 5)

    def test_a_reader_outlasts_the_saves_that_replace_what_it_opened(self):
        saver = self.start("attach")
        saver.ask("save", 1)
        reader = self.start("open", "attach", ranks=2)
        saver.ask("save", 2)
        self.assertEqual(reader.ask("load"), "1")
        values = range(3, 300)
        for value in values:
            saver.send("save", value)
        while (seen := int(reader.ask("restore"))) < values[-1]:
            self.assertGreaterEqual(seen, 2)

    def kept(self):
        return [self.stored(index) for index in sorted(self.folder.glob("save*.index.json"))]

    def test_the_last_saves_are_kept(self):
        job = self.start("attach", ranks=2)
        self.assertIn("at least 1", job.ask("keep", 0))
        job.ask("save", 1)
        job.ask("keep", 3)
        for value in range(2, 6):
            job.ask("save", value)
            self.assert_whole_and_tidy()
        job.end()
        self.assertEqual((self.kept(), self.stored()), (["3", "4"], "5"))

        # Going back to an older save, in a job that does not ask to keep any.
        shutil.copy(self.folder / "save3.index.json", self.folder / INDEX)
        job = self.start("attach")
        self.assertEqual(job.ask("restore"), "3")
        job.ask("save", 6)
        self.assertEqual((self.kept(), self.stored()), (["3", "4"], "6"))
        job.ask("keep", 2)
        job.ask("save", 7)
        self.assertEqual((self.kept(), self.stored()), (["6"], "7"))

        shutil.copy(self.folder / INDEX, self.folder / "best.index.json")
        shutil.copy(self.folder / "save5.index.json", self.folder / INDEX)
        job.ask("keep", 1)
        job.ask("save", 8)
        self.assertEqual((self.kept(), self.stored(self.folder / "best.index.json")), ([], "7"))
        self.assert_whole_and_tidy()


main()
