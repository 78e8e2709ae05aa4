"""gpt with the texts and the weights that people have, and what it prints and exports."""

import bz2
import functools
import gzip
import json
import lzma
import os
import re
import shutil
import struct
import subprocess
import tarfile
import unittest

from running import SCRATCH, command_for, main, needs_library, run, succeed, write_text

TEXT = write_text()
DATA = TEXT.read_bytes()
COMMON = "--device cpu --autocast off --batch 2 --context 8 --sample-length 1".split()
QUICK = [*COMMON, "--steps=2", "--validation-batches=0", "--json"]


def rows(output):
    return [json.loads(line) for line in output.splitlines()]


def losses(*flags, ranks=1):
    return [row["loss"] for row in rows(succeed("gpt", *QUICK, *flags, ranks=ranks).stdout)]


def saved_as(name, data):
    path = SCRATCH / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@functools.cache
def plain_losses():
    return losses("--text", TEXT)


@functools.cache
def trained(model):
    """A checkpoint, and beside it the same model as it was exported."""
    saved, exported = SCRATCH / model / "saved", SCRATCH / model / "new/exported"
    losses("--text", TEXT, "--model", model, "--checkpoint", saved, "--export", exported)
    return saved, exported


class Texts(unittest.TestCase):
    def test_each_of_several_texts_is_trained_on(self):
        """The second is less than a tenth of the whole, and only it has a z."""
        first, second = saved_as("a.txt", b"a" * 400), saved_as("z.txt", b"z" * 40)
        flags = "--steps=30 --batch=16 --prompt=zzz --sample-length=4 --temperature=0".split()
        output = succeed("gpt", *COMMON, "--text", first, "--text", second, *flags).stdout
        self.assertIn(f"training on 396 8-bit tokens of {first} and 1 more", output)
        self.assertTrue(output.endswith("sample:\nzzzzzzz\n"), output)

    def test_a_folder_is_its_texts_in_order(self):
        parts = {"1.txt": DATA[:999], "2/a": b"\xef\xbb\xbf" + DATA[999:5000], "3.md": DATA[5000:]}
        for name, data in (parts | {"empty": b"", ".git/index": bytes(99)}).items():
            folder = saved_as(f"folder/{name}", data).parents[name.count("/")]
        (folder / "2/loop").symlink_to(folder)
        self.assertEqual(losses("--text", folder), plain_losses())
        saved_as("folder/photo.png", bytes(range(256)))
        self.assertIn("photo.png: it does not seem to be", run("gpt", "--text", folder).stderr)

    @needs_library("ARCHIVE")
    def test_compressed_texts(self):
        for module in gzip, bz2, lzma:
            packed = module.compress(DATA[:999]) + module.compress(DATA[999:])
            self.assertEqual(losses("--text", saved_as("packed", packed)), plain_losses())
            done = run("gpt", "--text", saved_as("packed", packed[:-200]))
            self.assertRegex(done.stderr, "cannot train on .*packed: .*Is it truncated")
        with tarfile.open(saved_as("archives/texts.tgz", b""), "w:gz") as archive:
            archive.add(TEXT, "texts/words.txt")
            archive.add(saved_as("fork", bytes(99)), "texts/._words.txt")
        self.assertEqual(losses("--text", SCRATCH / "archives"), plain_losses())
        wide = saved_as("wide.gz", gzip.compress(DATA.decode().encode("utf-16")))
        self.assertIn("seems to be UTF-16", run("gpt", "--text", wide).stderr)

    def test_a_pipe_serves_every_rank(self):
        for ranks in 1, 2:
            command = command_for("gpt", *QUICK, "--text=/dev/stdin", ranks=ranks)
            done = subprocess.run(command, input=DATA, capture_output=True, check=True)
            for row, expected in zip(rows(done.stdout), plain_losses(), strict=True):
                self.assertAlmostEqual(row["loss"], expected, delta=1e-5)
        done = subprocess.run(command, input=b"", capture_output=True, check=False)
        self.assertIn(b"/dev/stdin: it is empty", done.stderr)


class Weights(unittest.TestCase):
    def test_an_export_is_the_model_of_its_checkpoint(self):
        for model in "tiny", "llama-tiny":
            saved, exported = trained(model)
            again = SCRATCH / model / "again"
            flags = "--weights", saved, "--export", again, "--device=cpu", "--zero=3", "--tp=2"
            succeed("gpt", *flags, ranks=4 if model == "tiny" else 2)
            for name in "model.safetensors", "config.json", "tokenizer.json":
                self.assertTrue((again / name).read_bytes() == (exported / name).read_bytes(), name)
            own, theirs = (losses("--text", TEXT, "--weights", path) for path in (saved, exported))
            self.assertEqual(own, theirs)
            self.assertNotEqual(own[0], losses("--text", TEXT, "--model", model)[0])

    def test_a_variant_with_the_names_of_a_compiled_model(self):
        source = trained("tiny")[1]
        data = (source / "model.safetensors").read_bytes()
        end = 8 + struct.unpack_from("<Q", data)[0]
        tensors = {k: v for k, v in json.loads(data[8:end]).items() if k != "__metadata__"}
        header = json.dumps({f"_orig_mod.{name}": v for name, v in tensors.items()}).encode()
        renamed = struct.pack("<Q", len(header)) + header + data[end:]
        folder = saved_as("variant/model.fp16.safetensors", renamed).parent
        shutil.copy(source / "config.json", folder)
        saved_as("variant/chat_template.jinja", b"{{ messages }}")
        flags = "--text", TEXT, "--weights"
        tuned = losses(*flags, folder, "--export", SCRATCH / "tuned")
        self.assertEqual(tuned, losses(*flags, source))
        self.assertEqual((SCRATCH / "tuned/chat_template.jinja").read_text(), "{{ messages }}")
        saved_as("variant/model.bf16.safetensors", renamed)
        self.assertIn("has both model.", run("gpt", *flags, folder).stderr)

    def test_a_model_of_tokens_is_not_fed_bytes(self):
        folder = SCRATCH / "of-tokens"
        flags = "--text", TEXT, "--steps=1", "--batch=1", "--context=4", "--device=cpu"
        succeed("gpt", *flags, "--vocabulary=300", "--export", folder)
        command = f"`gestalt tokenize --model {folder} --data {TEXT} --out tokens.bin`"
        self.assertIn(command, run("gpt", *flags, "--weights", folder).stderr)
        self.assertIn("gestalt generate", run("gpt", "--weights", folder, "--prompt=a").stderr)
        succeed("gpt", *flags, "--weights", folder, "--vocabulary=300")

    def test_an_export_that_would_lose_something_is_refused_before_training(self):
        saved, exported = trained("tiny")
        for flags, words in (
            (f"--weights {exported}/model.safetensors --export {exported}/", "is also the folder"),
            (f"--checkpoint {SCRATCH}/both --export {SCRATCH}/both", "is also the folder"),
            (f"--export {saved}", "already holds a checkpoint"),
            (f"--export {TEXT}/below", "cannot write to"),
        ):
            done = run("gpt", *QUICK, "--text", TEXT, *flags.split())
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(words, done.stderr)

    def test_sampling_without_training(self):
        prompt = "a prompt that is longer than the context"
        flags = *COMMON, "--prompt", prompt, "--sample-length=9", "--weights", trained("tiny")[0]
        first, same, other = (succeed("gpt", *flags, f"--seed={n}").stdout for n in (1, 1, 2))
        self.assertRegex(first, rf"(?s)\A{prompt}.{{5,9}}\n\Z")
        self.assertTrue(first == same != other)


class Reports(unittest.TestCase):
    def shown_steps(self, *flags, **launch):
        output = succeed("gpt", *COMMON, "--text", TEXT, *flags, **launch).stdout
        line = r"step +(\d+)/\d+ +loss \S+ +\d+ tokens/s  lr \S+  grad norm \S+  0:\d\d:\d\d left"
        return [int(step) for step in re.findall(line, output)]

    def test_lines_come_by_time(self):
        self.assertEqual(self.shown_steps("--steps=4", "--report-every=0"), [1, 2, 3, 4])
        self.assertEqual(self.shown_steps("--steps=4", "--report-every=inf"), [1, 4])
        steps = self.shown_steps("--steps=40", "--report-every=0.03", "--pp=2", ranks=2)
        self.assertEqual((steps[0], steps[-1]), (1, 40))

    def test_validating_leaves_the_training_as_it_was(self):
        flags = *QUICK, "--text", TEXT, "--steps=5", "--validation-batches=1", "--dropout=0.1"
        plain, checked = succeed("gpt", *flags), succeed("gpt", *flags, "--validate-every=2")
        self.assertEqual(checked.stderr.count("validation loss"), 3)
        scaled = rows(succeed("gpt", *flags, "--autocast=f16", "--zero=2", ranks=2).stdout)
        for a, b, c in zip(rows(plain.stdout), rows(checked.stdout), scaled, strict=True):
            self.assertEqual(list(a), ["step", "loss", "lr", "grad_norm", "seconds_left"])
            self.assertEqual(list(a.values())[:4], list(b.values())[:4])
            self.assertAlmostEqual(c["grad_norm"] / a["grad_norm"], 1, delta=0.02)
        self.assertEqual((scaled[0]["lr"], scaled[-1]["seconds_left"]), (0.003, 0))

    def test_nothing_is_made_up_without_other_ranks(self):
        flags = *COMMON, "--text", TEXT, "--steps=2", "--export", SCRATCH / "unreal"
        for variable in "GESTALT_DRY_RUN", "GESTALT_REHEARSE":
            environment = {**os.environ, variable: "4"}
            output = run("gpt", *flags, env=environment).stdout
            self.assertIn("played up to step 2", output)
            self.assertNotRegex(output, "loss|sample|exported")
            self.assertEqual("tokens/s" in output, variable == "GESTALT_REHEARSE")
            lines = rows(run("gpt", *flags, "--json", env=environment).stdout)
            self.assertEqual([list(row) for row in lines], [["step", "lr"]] * 2)
        self.assertFalse((SCRATCH / "unreal").exists())

    def test_a_rehearsal_of_any_rank_gives_its_speed(self):
        last = {**os.environ, "GESTALT_REHEARSE": "4", "GESTALT_REHEARSE_RANK": "3"}
        done = run("gpt", *COMMON, "--text", TEXT, "--steps=2", "--pp=2", env=last)
        self.assertIn("ms a step", done.stdout)

    def test_llama_3_fits_its_clusters(self):
        flags = "--zero 3 --batch 64 --gradient-dtype bf16 --steps 2 --validation-batches 0"
        for ranks, model in (256, "llama3-70b --tp 8 --sp"), (64, "llama3-8b"):
            dry = {**os.environ, "GESTALT_DRY_RUN": str(ranks), "GESTALT_DRY_RUN_DEVICE": "cuda"}
            done = run(
                "gpt", *f"--text {TEXT} {flags} --show-plan --model {model}".split(), env=dry
            )
            peak = int(re.search(r"peak cuda memory +(\d+)", done.stderr)[1])
            self.assertLess(peak, 75 * 2**30)
            self.assertRegex(done.stdout, r"head.weight +\[128256, \d+\] +f32 +\[S\(0\), B\] +3: ")

    def test_zero_bubble_idles_less_than_1f1b_in_the_same_memory(self):
        def dry_run(flags, ranks, rank):
            dry = {"GESTALT_DRY_RUN": str(ranks), "GESTALT_DRY_RUN_RANK": str(rank)}
            dry |= {"GESTALT_DRY_RUN_DEVICE": "cuda", "GESTALT_CLUSTER": "h100"}
            flags += " --batch 8 --micro-batches 8 --pp 4 --steps 2 --validation-batches 0"
            report = run("gpt", "--text", TEXT, *flags.split(), env=os.environ | dry).stderr
            idle = float(re.search(r"^ +step 2(.*)", report, re.M)[1].split()[3])
            return int(re.search(r"peak cuda memory +(\d+)", report)[1]), idle

        for ranks, model in (4, "llama3-8b"), (32, "llama3-70b --tp 8 --sp"):
            peak, idle = dry_run(f"--model {model}", ranks, 0)
            for rank in 0, ranks // 2, ranks - 1:
                found = dry_run(f"--model {model} --schedule zero-bubble", ranks, rank)
                self.assertLess(found[0], 1.01 * peak)
                self.assertTrue(rank > 0 or found[1] < idle)

    def test_the_version_and_the_nearest_flag(self):
        for program in "gpt", "resnet":
            self.assertRegex(
                succeed(program, "--version").stdout, rf"\A{program} .* \d+\.\d+\.\d+\n"
            )
        meant = {"--step": "steps", "--wieghts=x": "weights", "--batch-size": "batch", "-lr": "lr"}
        for typed, flag in (meant | {"--vocab": "vocabulary"}).items():
            self.assertIn(f"Did you mean --{flag}?", run("gpt", typed).stderr)
        self.assertIn("Did you mean --images?", run("resnet", "--image").stderr)
        self.assertNotIn("Did you mean", run("gpt", "--quickly").stderr)


if __name__ == "__main__":
    main()
