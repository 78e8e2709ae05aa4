"""What gpt cannot use gets one message, which names the file or the flag."""

import gzip
import os
import struct
import unittest

from running import SCRATCH, main, run, succeed, write_text

TEXT = write_text()


class Refusals(unittest.TestCase):
    def assert_refused(self, arguments, *words, ranks=1, env=None):
        with self.subTest(arguments=arguments, ranks=ranks):
            done = run("gpt", "--json", *arguments.split(), ranks=ranks, env=env)
            messages = [line for line in done.stderr.splitlines() if line.startswith("gestalt:")]
            self.assertEqual((done.returncode, len(messages)), (1, 1), done.stderr)
            for word in words:
                self.assertIn(word, messages[0])

    def test_files(self):
        (SCRATCH / "empty").write_text("")
        (SCRATCH / "short").write_text("x" * 17)
        for name, cause in ("missing", "No such"), ("empty", "is empty"), ("short", "too short"):
            self.assert_refused(f"--text {SCRATCH / name} --context 8", f"{SCRATCH / name}", cause)
        (SCRATCH / "packed").write_bytes(b"%PDF-" + TEXT.read_bytes())
        self.assert_refused(f"--text {SCRATCH}/packed", "packed", "format is PDF")
        self.assert_refused(f"--tokens {SCRATCH}", f"{SCRATCH}", "not a regular file")
        self.assert_refused(f"--text {SCRATCH}/missing", "missing", "No such", ranks=3)

    def test_a_remedy_names_flags_and_leaves_the_path_alone(self):
        path = SCRATCH / "the option text (2)"
        path.write_text("An even text.\n")
        self.assertIn(
            f"gestalt: {path} seems to be a text, and --tokens reads binary numbers. Use --text, "
            "or if it does hold those, give --token-bits (rank 0 of 2)\n",
            run("gpt", "--tokens", path, ranks=2).stderr,
        )

    def test_the_shortest_file_and_context_are_enough(self):
        (SCRATCH / "least").write_text("abcd")
        flags = "--context 1 --steps 1 --batch 1 --pack --json --device cpu".split()
        done = succeed("gpt", "--text", SCRATCH / "least", *flags, ranks=2)
        self.assertRegex(done.stdout, r'\A\{"step": 1, "loss": [\d.]+, .*\}\n\Z')

    def test_flags_that_do_not_fit_the_ranks(self):
        self.assert_refused(f"--text {TEXT} --dp 2", "--dp 2", "mpirun -n 2")
        self.assert_refused(f"--text {TEXT} --tp 2", "--tp 2", "which is 3", ranks=3)
        self.assert_refused(f"--text {TEXT} --dp 2 --tp 2", "--dp 2", "--tp 2", ranks=2)
        self.assert_refused(f"--text {TEXT} --pp 2", "--pp 2", "which is 1")
        self.assert_refused(f"--text {TEXT} --cp 2", "--cp 2", "which is 1")

    def test_flags_that_do_not_fit_each_other(self):
        self.assert_refused(f"--text {TEXT} --batch 2 --micro-batches 3", "--micro-batches", "2")
        self.assert_refused(f"--text {TEXT} --tokens {TEXT}", "one of --text FILE and --tokens")
        self.assert_refused(f"--tokens {TEXT} --pack", "--pack", "--tokens")
        self.assert_refused(f"--text {TEXT} --token-bits 16", "--token-bits")
        self.assert_refused(f"--text {TEXT} --keep-products", "needs --recompute")
        self.assert_refused(f"--text {TEXT} --gradient-dtype bf16", "needs --zero")
        self.assert_refused(f"--text {TEXT} --keep-gathered --zero 2", "needs --zero 3")
        self.assert_refused("--prompt Once", "--weights")
        self.assert_refused(f"--tokens {TEXT} --prompt Once", "a model of bytes")
        for flag in "--resume", "--save-every 2", "--stop-after 2":
            self.assert_refused(f"--text {TEXT} {flag}", flag.split()[0], "--checkpoint")

    def test_token_files(self):
        header = struct.Struct("<3i1012x")
        tokens = struct.pack("<40H", *range(300, 340))
        cases = [
            (tokens + b"x", "", "no whole number"),
            (b"\x93NUMPY\x01\x00" + tokens, "", "is a .npy file"),
            (struct.pack("<40q", *range(300, 340)), "", "64-bit tokens"),
            (b"An even text.\n" * 9, "", "seems to be a text"),
            ("Нечётный.\r\n".encode() * 9, "", "Use --text"),
            (("text " * 9).encode("utf-16"), "", "seems to be a text"),
            (gzip.compress(tokens), "", "format is gzip"),
            (b"text" * 9, "--token-bits 16 --vocabulary 9", "Raise --vocabulary"),
            (tokens[:8], "", "has 4 tokens"),
            (tokens, "--vocabulary 300", "Raise --vocabulary"),
            (b"\xff" * 160, "--token-bits 32 --vocabulary 9", "token 4294967295"),
            (header.pack(20240520, 1, 41) + tokens, "", "should have 41 tokens"),
            (header.pack(20240520, 1, 40)[:99], "", "ends within its header"),
            (header.pack(20240520, 2, 40) + tokens, "", "version 2"),
            (header.pack(20240520, 1, 40) + tokens, "--token-bits 32", "has 16-bit tokens"),
        ]
        path = SCRATCH / "tokens.bin"
        for data, flags, cause in cases:
            path.write_bytes(data)
            self.assert_refused(f"--tokens {path} --context 8 {flags}", f"{path}", cause)

    def test_values(self):
        bad = {
            "--steps": ["0", "ten", "1.5", "99999999999999999999"],
            "--batch": ["-1"],
            "--context": ["0"],
            "--dp": ["0"],
            "--tp": ["0"],
            "--pp": ["0", "97"],
            "--virtual-stages": ["129"],
            "--schedule": ["gpipe"],
            "--micro-batches": ["0"],
            "--zero": ["4"],
            "--warmup": ["-1"],
            "--vocabulary": ["0"],
            "--token-bits": ["8"],
            "--save-every": ["0"],
            "--stop-after": ["0"],
            "--seed": ["-1"],
            "--lr": ["0", "nan", "inf", "1e-3x"],
            "--dropout": ["1", "-0.1", ""],
            "--temperature": ["-1", "nan"],
            "--report-every": ["-1", "soon"],
            "--validate-every": ["0"],
            "--model": ["huge", "tiny|gpt2"],
            "--device": ["gpu"],
            "--autocast": ["f32", "bf"],
        }
        for flag, values in bad.items():
            for value in values:
                self.assert_refused(f"--text {TEXT} {flag}={value}", flag, "must be")

    def test_missing_and_unknown_flags(self):
        self.assert_refused("", "--text")
        self.assert_refused("--text", "--text needs a value")
        self.assert_refused("--steps --pack", "--steps needs a value")
        self.assert_refused(f"--text {TEXT} --step 3", "'--step'")
        for word in "--ste=3", "--pa", "--resume=yes", "--", "-", "-hx", "-steps", "stray":
            self.assert_refused(f"--text {TEXT} {word}", f"'{word}' is not a flag")
        self.assert_refused("--text=--odd", "--odd", "No such")
        self.assert_refused("--text -odd", "-odd", "No such")

    def test_a_gpu_that_is_not_there(self):
        hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
        self.assert_refused(f"--text {TEXT} --device cuda", "--device cuda", env=hidden)

    def test_divergence(self):
        flags = "--lr 1e30 --steps 9 --batch 1 --context 4 --device cpu"
        self.assert_refused(f"--text {TEXT} {flags}", "diverged", "--lr")

    def test_help_is_printed_once(self):
        self.assertEqual(succeed("gpt", "--help", ranks=2).stdout.count("usage:"), 1)
        self.assertIn("usage:", succeed("gpt", "--steps", 3, "-h", "--never-read").stdout)


if __name__ == "__main__":
    main()
