"""gpt trains alike under any mix of parallelism, from any kind of file, and across a restart."""

import functools
import json
import os
import signal
import struct
import subprocess
import unittest
from pathlib import Path

from running import DEVICE, SCRATCH, command_for, main, run, succeed, write_text

TEXT = write_text()
COMMON = f"--device {DEVICE} --batch 6 --context 4 --seed 7 --lr 3e-4 --autocast off --json"
TOLERANCE = 1e-4
needs_8_ranks = unittest.skipIf(DEVICE == "cuda", "at most 4 ranks share a GPU")
any_device_would_do = unittest.skipIf(DEVICE == "cuda", "it does not depend on the device")


def read_losses(lines):
    return {row["step"]: row["loss"] for row in map(json.loads, lines)}


@functools.cache
def losses(flags="", ranks=1, data=f"--text {TEXT}"):
    done = succeed("gpt", *f"{COMMON} {data} --steps 20 {flags}".split(), ranks=ranks)
    return read_losses(done.stdout.splitlines())


class Comparing(unittest.TestCase):
    def assert_close(self, actual, expected):
        self.assertEqual(list(actual), list(expected))
        self.assertLess(max(abs(actual[step] - expected[step]) for step in expected), TOLERANCE)


class Mixes(Comparing):
    @needs_8_ranks
    def test_data_tensor_and_pipeline_parallel(self):
        self.assert_close(losses("--dp 2 --tp 2 --pp 2", 8), losses())

    def test_zero_3(self):
        self.assert_close(losses("--dp 4 --zero 3", 4), losses())

    def test_zero_3_with_tensor_parallel(self):
        self.assert_close(losses("--dp 2 --tp 2 --zero 3", 4), losses())

    def test_sequence_parallel_stages_with_uneven_micro_batches(self):
        flags = "--tp 2 --sp --pp 2 --micro-batches 4 --pack --graph"
        self.assert_close(losses(flags, 4), losses("--pack"))

    @any_device_would_do
    def test_the_warm_up_matters(self):
        self.assertGreater(losses("--warmup 19")[5], losses()[5] + 0.1)


class TokenFiles(Comparing):
    @any_device_would_do
    def test_every_format_gives_the_losses_of_the_same_bytes(self):
        tokens = TEXT.read_bytes()
        header = struct.Struct("<3i1012x")
        formats = [
            (b"", "H"),
            (b"", "I"),
            (header.pack(20240520, 1, len(tokens)), "H"),
            (header.pack(20240801, 7, len(tokens)), "I"),
        ]
        for number, (start, kind) in enumerate(formats):
            path = SCRATCH / f"{number}.bin"
            path.write_bytes(start + struct.pack(f"<{len(tokens)}{kind}", *tokens))
            with self.subTest(header=bool(start), kind=kind):
                self.assert_close(losses("--vocabulary 256", data=f"--tokens {path}"), losses())


def descendants(process):
    for children in Path(f"/proc/{process}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            yield child
            yield from descendants(child)


class Restarts(Comparing):
    def test_ten_steps_then_ten_on_another_layout(self):
        saving = f"--checkpoint {SCRATCH / 'moved'}"
        first = losses(f"{saving} --dp 2 --stop-after 10", 2)
        second = losses(f"{saving} --tp 2 --pp 2 --resume", 4)
        self.assertEqual(len(first), 10)
        self.assert_close(first | second, losses())
        self.assertEqual(losses(f"{saving} --resume"), {})

        again = run("gpt", *f"{COMMON} --text {TEXT} {saving}".split())
        self.assertEqual(again.returncode, 1)
        self.assertRegex(again.stderr, "moved already holds a checkpoint. Add --resume")

    def test_a_llama_goes_on_under_another_mix(self):
        flags = "--model llama-tiny --steps 4 --pack"
        saving = f"{flags} --checkpoint {SCRATCH / 'llama'}"
        first = "--cp 2 --pp 2 --schedule interleaved --recompute --zero 3 --stop-after 1"
        second = "--tp 2 --sp --pp 2 --schedule zero-bubble --graph --resume"
        both = losses(f"{saving} {first}", 4) | losses(f"{saving} {second}", 4)
        self.assert_close(both, losses(flags))

    def test_sharded_state_and_dropout_go_on_where_they_were(self):
        flags = "--dropout 0.1 --micro-batches 2"
        saving = f"{flags} --checkpoint {SCRATCH / 'sharded'} --resume --save-every 3"
        first = losses(f"{saving} --dp 3 --zero 3 --graph --stop-after 7", 3)
        second = losses(f"{saving} --pp 2 --graph", 2)
        self.assert_close(first | second, losses(flags))

    @any_device_would_do
    def test_a_checkpoint_serves_as_weights(self):
        losses(f"--checkpoint {SCRATCH / 'trained'}")
        tuned = losses(f"--weights {SCRATCH / 'trained'} --context 3 --pp 2", 2)
        self.assertLess(tuned[1], losses()[1] - 0.5)

    @any_device_would_do
    def test_the_config_beside_the_weights_is_followed_or_refused(self):
        folder = SCRATCH / "configured"
        flags = f"{COMMON} --text {TEXT} --steps 1".split()
        succeed("gpt", *flags, "--checkpoint", folder)

        def train(path=folder, **settings):
            if settings:
                (folder / "config.json").write_text(json.dumps(settings, indent=2))
            return run("gpt", *flags, "--weights", path)

        own = train().stdout
        self.assertEqual(train(n_head=4, activation_function="gelu_new").stdout, own)
        other = train(n_head=2, layer_norm_epsilon=1e-5).stdout
        self.assertIn("loss", other)
        self.assertNotEqual(other, own)
        self.assertEqual(train(folder / "model.safetensors.index.json").stdout, other)
        for key, value in (
            ("n_head", 3),
            ("n_head", None),
            ("activation_function", "relu"),
            ("tie_word_embeddings", False),
        ):
            self.assertRegex(train(**{key: value}).stderr, f"gestalt: .*{key}")

    @any_device_would_do
    def test_divergence_leaves_the_last_good_checkpoint(self):
        flags = f"{COMMON} --text {TEXT} --checkpoint {SCRATCH / 'good'} --resume".split()
        succeed("gpt", *flags, "--stop-after=2")
        flags.remove("--json")
        done = run("gpt", *flags, "--lr=1e30", "--stop-after=9")
        self.assertIn("diverged: the loss at step 9", done.stderr)
        done = succeed("gpt", *flags, "--json", "--stop-after=3")
        self.assertEqual(list(read_losses(done.stdout.splitlines())), [3])

    @any_device_would_do
    def test_a_signal_to_one_rank_saves_and_stops_all(self):
        flags = f"{COMMON} --text {TEXT} --steps 1000000 --checkpoint {SCRATCH / 'signal'} --resume"
        seen = {}
        for number in signal.SIGUSR1, signal.SIGTERM:
            command = command_for("gpt", *flags.split(), "--pp=2", ranks=2)
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
            ) as job:
                first = job.stdout.readline()
                os.kill(max(descendants(job.pid)), number)
                steps = read_losses([first, *job.stdout])
            self.assertEqual(job.returncode, 0)
            self.assertEqual(min(steps), len(seen) + 1)
            seen |= steps


if __name__ == "__main__":
    main()
