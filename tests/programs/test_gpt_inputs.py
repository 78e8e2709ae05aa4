"""gpt with awkward names, with a config.json as people save it, and with flags that changed."""

import json
import os
import struct
import subprocess
import unittest

from running import SCRATCH, command_for, main, run, succeed, write_text

TEXT = write_text()
COMMON = "--device cpu --autocast off --batch 2 --context 8 --json".split()


class Inputs(unittest.TestCase):
    def setUp(self):
        self.folder = SCRATCH / self._testMethodName

    def test_awkward_paths_leave_every_file_valid_json(self):
        name = os.fsdecode(b'"a\\ %s%n\n\x1b{"step": 9} \xff \xe2\x82')
        text, folder, profile = (SCRATCH / f"{kind}{name}" for kind in ("text", "run", "profile"))
        text.write_bytes(TEXT.read_bytes())
        flags = "--text", text, "--checkpoint", folder, "--resume", "--steps=9"
        environment = {**os.environ, "GESTALT_PROFILE": str(profile), "GESTALT_SUMMARY": "1"}
        for step in 1, 2:
            command = command_for("gpt", *COMMON, *flags, "--stop-after", step)
            done = subprocess.run(command, capture_output=True, env=environment, check=True)
            self.assertEqual(json.loads(done.stdout)["step"], step)
            self.assertIn(os.fsencode(text), done.stderr)
        self.assertIn("linear", {event["name"] for event in json.loads(profile.read_bytes())})
        index = json.loads((folder / "model.safetensors.index.json").read_bytes())
        data = (folder / index["weight_map"]["norm.bias"]).read_bytes()
        self.assertIn("norm.bias", json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]]))

    def test_resuming_warns_once_of_what_has_changed(self):
        def warnings(step, *changes):
            flags = f"--text {TEXT} --checkpoint {self.folder} --resume --steps 9 --stop-after"
            lines = succeed("gpt", *COMMON, *flags.split(), step, *changes).stderr.splitlines()
            return [line.split(",")[0][9:] for line in lines if line.startswith("warning: ")]

        self.assertEqual(warnings(1), [])
        self.assertEqual(warnings(2, "--zero=3", "--micro-batches=2", "--save-every=5"), [])
        other = SCRATCH / "other.txt"
        other.write_text("word " * 20)
        changes = f"--batch=3 --lr=1e-4 --steps=40 --autocast=bf16 --pack --seed=5 --text={other}"
        size = TEXT.stat().st_size
        expected = [
            "--steps was 9 and is now 40",
            "--warmup was 1 and is now 2",
            "--batch was 2 and is now 3",
            "--lr was 0.003 and is now 0.0001",
            "--autocast was off and is now bf16",
            "--pack was off and is now on",
            f"the number of tokens was {size} and is now {size + 100}",
            "--seed 5 is ignored",
        ]
        self.assertEqual(warnings(3, *changes.split()), expected)
        self.assertEqual(warnings(4, *changes.split()), ["--seed 5 is ignored"])

    def test_a_config_is_read_as_json(self):
        flags = *COMMON, "--text", TEXT, "--steps=1"
        succeed("gpt", *flags, "--checkpoint", self.folder)

        def train(text, encoding="utf-8"):
            (self.folder / "config.json").write_bytes(text.encode(encoding))
            return run("gpt", *flags, "--weights", self.folder)

        plain = '{"n_head": 2}'
        two_heads = train(plain).stdout
        self.assertNotIn(two_heads, ("", train("{}").stdout))
        for same in (
            '\ufeff{\r\n"n_head" : 2.0,\r\n"layer_norm_epsilon": 1E-5}',
            json.dumps({"other": {"n_head": 8}, "long": "x" * 70000, "n_head": 2}),
        ):
            self.assertEqual(train(same).stdout, two_heads)
        self.assertIn("config.json is not JSON in UTF-8", train(plain, "utf-16").stderr)
        self.assertIn("at line 2", train('{"n_head": 2,\n}').stderr)
        self.assertIn("n_head must be a whole number", train('{"n_head": 2.5}').stderr)

    def test_a_checkpoint_knows_its_number_of_heads(self):
        """The width of 128 suggests 4 heads, as the tiny model has, or else 2."""
        flags = *COMMON, "--text", TEXT, "--steps=1"
        first, second = self.folder / "first", self.folder / "second"
        succeed("gpt", *flags, "--checkpoint", first)
        (first / "config.json").write_text('{"n_head": 8}')
        done = succeed("gpt", *flags, "--weights", first, "--checkpoint", second)
        self.assertIn("trained with 4 heads, but config.json's 8 are used", done.stderr)

        found = succeed("gpt", *flags, "--weights", second)
        guessed = succeed("gpt", *flags, "--weights", *second.glob("model-*"))
        (second / "config.json").write_text('{"n_head": 8}')
        self.assertEqual(found.stdout, succeed("gpt", *flags, "--weights", second).stdout)
        self.assertNotIn("warning", found.stderr)
        self.assertNotEqual(guessed.stdout, found.stdout)
        self.assertIn("does not say how many heads it has, so 4 are assumed", guessed.stderr)

    def test_paragraphs_are_found_after_any_blank_line(self):
        path = SCRATCH / "paragraphs.txt"
        for gap, parts in (b"\r\r", True), (b"\n \t\n", True), (b"\r\n", False):
            with self.subTest(gap=gap):
                path.write_bytes(gap.join([b"on", b"e"] * 20))
                flags = *COMMON, "--text", path, "--steps=9", "--stop-after=1", "--checkpoint"
                whole, packed = (
                    json.loads(succeed("gpt", *flags, self.folder / f"{gap}{pack}", *pack).stdout)
                    for pack in ([], ["--pack"])
                )
                self.assertEqual(abs(whole["loss"] - packed["loss"]) > 1e-5, parts)


if __name__ == "__main__":
    main()
