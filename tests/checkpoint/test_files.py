"""Checkpoints across processes: after a kill, on other numbers of ranks, and from version 1."""

import json
import os
import shutil
import signal
import struct
import sys
import unittest
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "programs"))
from running import SCRATCH, main, run, succeed  # noqa: E402

DRIVER = "test_checkpoint_driver"
INDEX = "model.safetensors.index.json"
# Written by release 0.1.0 on two ranks, after step 3. Never write it again.
VERSION_1 = Path(__file__).parent / "version1"
# The same, once files had checksums. Never write it again either.
WITH_CHECKSUMS = Path(__file__).parent / "version1_checksums"


def train(folder, steps, ranks=1):
    """Gives the loss and the loss scale after each step that was taken, and the disk's calls."""
    lines = succeed(DRIVER, "train", folder, steps, ranks=ranks).stdout.splitlines()
    words = [line.split(maxsplit=1) for line in lines]
    losses = [rest.split() for first, rest in words if first == "loss"]
    calls = [(first, Path(rest).name) for first, rest in words if first != "loss"]
    return {int(step): (float(loss), float(scale)) for step, loss, scale in losses}, calls


def read_floats(folder, name):
    path = folder / json.loads((folder / INDEX).read_bytes())["weight_map"][name]
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    start, end = json.loads(data[8 : 8 + length])[name]["data_offsets"]
    return struct.unpack_from(f"<{(end - start) // 4}f", data, 8 + length + start)


class Files(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.unbroken, _ = train(SCRATCH / "unbroken", 6)

    def setUp(self):
        self.folder = SCRATCH / self._testMethodName

    def assert_continues(self, losses, first, last):
        self.assertEqual(list(losses), list(range(first, last + 1)))
        for step, (loss, scale) in losses.items():
            self.assertAlmostEqual(loss, self.unbroken[step][0], delta=1e-4)
            self.assertEqual(scale, self.unbroken[step][1])

    def test_the_number_of_ranks_may_change(self):
        for ranks, last in (2, 2), (3, 4), (1, 6):
            self.assert_continues(train(self.folder, last, ranks)[0], last - 1, last)

    def test_version_1_still_opens(self):
        shutil.copytree(VERSION_1, self.folder)
        self.assert_continues(train(self.folder, 6)[0], 4, 6)

    def test_stored_checksums_still_pass_and_still_find_damage(self):
        shutil.copytree(WITH_CHECKSUMS, self.folder)
        for path in self.folder.glob("*.safetensors"):
            data = path.read_bytes()
            path.write_bytes(data[:-1] + bytes([data[-1] ^ 0x40]))
            self.assertIn(f"{path} is damaged", run(DRIVER, "train", self.folder, 6).stderr)
            path.write_bytes(data)
        self.assert_continues(train(self.folder, 6, ranks=3)[0], 4, 6)

    def test_another_tool_may_rewrite_the_files_and_keep_the_metadata(self):
        shutil.copytree(WITH_CHECKSUMS, self.folder)
        index = json.loads((self.folder / INDEX).read_text())
        (self.folder / INDEX).write_text(json.dumps(index, sort_keys=True))
        self.assertEqual(succeed(DRIVER, "train", self.folder, 3).stderr, "")
        original = next(WITH_CHECKSUMS.glob("model-00002*")).read_bytes()
        header = json.loads(original[8:-8])
        rewritten = SCRATCH / "rewritten.safetensors"
        for style in {"separators": (",", ":")}, {}, {"indent": "\t"}:
            text = json.dumps(header, **style).encode()
            rewritten.write_bytes(struct.pack("<Q", len(text)) + text + struct.pack("<2f", 3, 4))
            succeed(DRIVER, "copy", rewritten, SCRATCH / "copied")
            self.assertEqual(read_floats(SCRATCH / "copied", "layer.bias"), (3, 4))

    def test_the_weights_follow_hugging_faces_convention(self):
        train(self.folder, 3)
        index = json.loads((self.folder / INDEX).read_text())
        self.assertEqual(set(index["weight_map"]), {"layer.weight", "layer.bias"})
        self.assertEqual(index["metadata"]["total_size"], 4 * (6 + 2))
        for name in index["weight_map"]:
            pairs = zip(read_floats(self.folder, name), read_floats(VERSION_1, name), strict=True)
            for now, then in pairs:
                self.assertAlmostEqual(now, then, delta=1e-5)

    def test_names_stay_text(self):
        names = ['"},\\', "%s%n", "\n\x01\x7f", "é🙂\u2028", "../a/b", "", "*" * 5000]
        entries = (
            {"dtype": "F32", "shape": [1], "data_offsets": [at, at + 4]} for at in count(0, 4)
        )
        header = json.dumps(dict(zip(names, entries, strict=False))).encode()
        source = SCRATCH / "names.safetensors"
        values = struct.pack(f"<{len(names)}f", *range(len(names)))
        source.write_bytes(struct.pack("<Q", len(header)) + header + values)
        succeed(DRIVER, "copy", source, self.folder, ranks=2)
        for value, name in enumerate(names):
            self.assertEqual(read_floats(self.folder, name), (value,))

    def test_a_huge_file_is_refused_unread(self):
        self.folder.mkdir()
        for name in INDEX, "huge.safetensors":
            with open(self.folder / name, "wb") as sparse:
                sparse.write(struct.pack("<Q", 1 << 39))
                sparse.truncate(1 << 40)
            done = run(DRIVER, "copy", self.folder / name, SCRATCH / "never")
            self.assertRegex(done.stderr, f"{name}.* limit .* 100000000")

    def test_everything_is_flushed_before_the_index_and_removed_after(self):
        train(self.folder, 2)
        _, calls = train(self.folder, 4)
        commit = calls.index(("rename", INDEX))
        flush_folder = ("fsync", self.folder.name)
        for i, (call, name) in enumerate(calls):
            if call == "write":
                flushed = calls.index(("fsync", name), i, commit)
                self.assertTrue(INDEX in name or flush_folder in calls[flushed:commit])
            if call == "unlink":
                self.assertIn(flush_folder, calls[commit:i])
        self.assertEqual(sum(call == "unlink" and "-of-" in name for call, name in calls), 2)

    def test_a_kill_at_any_call_leaves_a_checkpoint(self):
        before = SCRATCH / "before"
        train(before, 2)
        shutil.copytree(before, self.folder)
        _, calls = train(self.folder, 4)
        for fatal in range(len(calls)):
            with self.subTest(call=calls[fatal]):
                shutil.rmtree(self.folder)
                shutil.copytree(before, self.folder)
                killed = run(DRIVER, "train", self.folder, 4, fatal + 1)
                self.assertEqual(killed.returncode, -signal.SIGKILL)
                committed = ("rename", INDEX) in calls[:fatal]
                self.assert_continues(train(self.folder, 6)[0], 5 if committed else 3, 6)
                self.assertEqual(len(list(self.folder.iterdir())), 3)

    def test_a_dry_run_writes_nothing(self):
        dry = {**os.environ, "GESTALT_DRY_RUN": "4", "GESTALT_DRY_RUN_DEVICE": "cpu"}
        kept = shutil.copytree(VERSION_1, SCRATCH / "kept")
        for arguments in (
            ("train", self.folder, 2),
            ("train", kept, 5),
            ("copy", kept, self.folder),
            ("copy", kept, self.folder / "one.safetensors"),
        ):
            done = run(DRIVER, *arguments, env=dry)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertFalse(self.folder.exists())
        self.assertEqual(sorted(os.listdir(kept)), sorted(os.listdir(VERSION_1)))


main()
