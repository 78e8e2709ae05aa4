"""Starts the programs for a test, which runs as TEST.py BIN_FOLDER cpu|cuda MPIEXEC [NAME...]."""

import atexit
import os
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BIN, DEVICE, MPIEXEC = Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3]
EXIT_SKIPPED = 77
# The models are tiny, and threads that wait for a busy core would slow them severalfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")

_scratch = tempfile.TemporaryDirectory()
atexit.register(_scratch.cleanup)
SCRATCH = Path(_scratch.name)


def command_for(program, *arguments, ranks=1):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    return [*launcher, BIN / program, *map(str, arguments)]


def run(program, *arguments, ranks=1, env=None):
    command = command_for(program, *arguments, ranks=ranks)
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env, check=False
    )


def succeed(program, *arguments, ranks=1):
    done = run(program, *arguments, ranks=ranks)
    assert done.returncode == 0, f"{done.args} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def write_text():
    """Short paragraphs of a few words, so that a model soon learns to spell them."""
    words = "every rank holds one shard of the tensor and sums its part with others".split()
    generator = random.Random(0)
    paragraphs = (" ".join(generator.choices(words, k=generator.randint(1, 6))) for _ in range(999))
    path = SCRATCH / "words.txt"
    path.write_text(".\n\n".join(paragraphs))
    return path


def needs_library(name):
    present = f"GESTALT_WITH_{name}" in (BIN.parent / "formats.txt").read_text()
    return unittest.skipUnless(present, f"this build lacks the library for GESTALT_{name}")


def has_gpu():
    return "cuda" in succeed("autocast").stdout


def main():
    if DEVICE == "cuda" and not has_gpu():
        print("skipped: this test needs a GPU and a build with CUDA")
        sys.exit(EXIT_SKIPPED)
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[4:]])
