#!/usr/bin/env python3
"""Holds what dry runs predict against what a GPU measures, and against published runs.

    predictions.py measure [CASE...] > rows.jsonl    on a GPU, in about two minutes
    predictions.py compare rows.jsonl                anywhere
    predictions.py published                         anywhere

A case is a model of models.py, or a rehearsal of `gpt`. Words choose the cases that hold them.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
MODELS = "gpt2 vit_b16 llama3_1b llama3_8b_quarter experts experts_op".split()
# The ranks of the job, the one that is played, and the flags.
REHEARSALS = {
    "8b zero-3": (64, 0, "llama3-8b --batch 64 --zero 3 --gradient-dtype bf16"),
    "8b tp-4 zero-1": (8, 0, "llama3-8b --batch 4 --tp 4 --sp --zero 1"),
    "8b cp-2 zero-3": (16, 0, "llama3-8b --batch 8 --cp 2 --zero 3"),
    "70b tp-8 zero-3": (256, 0, "llama3-70b --batch 64 --tp 8 --sp --zero 3 --gradient-dtype bf16"),
    "70b tp-8 pp-4": (64, 0, "llama3-70b --batch 8 --tp 8 --sp --pp 4 --micro-batches 4 --zero 1"),
}
# NeMo on H100s, from NVIDIA's dgxc-benchmarking v25.04.01: the model, the seconds of a step, and
# the GPUs, batch, context, precision, tp, pp, virtual stages and cp. A micro-batch has one row.
PUBLISHED = [
    ("llama3-8b", 12.27, 8, 128, 8192, "bf16", 1, 1, 1, 2),
    ("llama3-8b", 9.33, 8, 128, 8192, "fp8", 1, 1, 1, 2),
    ("llama3-70b", 14.66, 64, 128, 8192, "bf16", 4, 4, 5, 2),
    ("gpt3-175b", 8.309, 128, 256, 2048, "bf16", 4, 8, 6, 1),
]


def run(command: list[str], **variables: object) -> str:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def run_case(case: str, kind: str, flags: argparse.Namespace) -> str:
    """`kind` is REHEARSE or DRY_RUN. A model on its own needs no rehearsal."""
    ranks, rank, words = REHEARSALS.get(case, (1, 0, ""))
    variables = {f"GESTALT_{kind}": ranks, f"GESTALT_{kind}_RANK": rank}
    variables["GESTALT_CLUSTER"] = flags.cluster
    if not words:
        checks = ["-O"] * (kind == "DRY_RUN")  # a dry run's loss does not fall
        command = [sys.executable, *checks, str(HERE / "models.py"), "gestalt", *case.split()]
        return run(command, **variables if checks else {})
    words += f" --steps {9 if kind == 'REHEARSE' else 3} --device cuda"
    words += " --report-every 0 --validation-batches 0"
    text = str(HERE.parent / "docs/api.md")
    return run([flags.gpt, "--text", text, "--model", *words.split()], **variables)


def peak_gib(output: str) -> float:
    return int(re.findall(r"peak cuda memory +(\d+)", output)[0]) / 2**30


def measure(flags: argparse.Namespace) -> None:
    for case in [*MODELS, *REHEARSALS]:
        if flags.words and not any(word in case for word in flags.words):
            continue
        output = run_case(case, "REHEARSE", flags)
        if case in REHEARSALS:
            # A step now and then also times some products' algorithms.
            ms = statistics.median(map(float, re.findall(r"([\d.]+) ms a step", output)[-5:]))
            peak = peak_gib(output)
        else:
            row = json.loads(output.splitlines()[0])
            ms, peak = row["ms"], row["peak_gib"]
        print(
            json.dumps({"case": case, "ms": round(ms, 2), "peak_gib": round(peak, 2)}), flush=True
        )


def compare(flags: argparse.Namespace) -> None:
    """A rehearsal has no other stages to wait for, so the pipeline's idling is left out."""
    print(f"{'':24}{'ms: measured':>14}{'predicted':>11}{'error':>8}{'peak GiB':>12}")
    for line in (line for path in flags.words for line in Path(path).read_text().splitlines()):
        row = json.loads(line)
        output = run_case(row["case"], "DRY_RUN", flags)
        time, _, _, idle = map(
            float, re.findall(r"^    step \d+(.*)", output, re.M)[-1].split()[:4]
        )
        ms, peak = time - idle, peak_gib(output)
        print(
            f"{row['case']:24}{row['ms']:14.1f}{ms:11.1f}{ms / row['ms'] - 1:+8.1%}"
            f"{row['peak_gib']:12.2f}{peak:11.2f}{peak / row['peak_gib'] - 1:+8.1%}"
        )


def published(flags: argparse.Namespace) -> None:
    """The second table has ZeRO 1 and no recomputation, which need more memory than an H100's."""
    for more in "", "--zero 1 --recompute none --memory 1024":
        errors = []
        for model, seconds, gpus, batch, context, autocast, tp, pp, stages, cp in PUBLISHED:
            words = (
                f"--model {model} --gpus {gpus} --batch {batch} --context {context} --tp {tp} "
                f"--pp {pp} --virtual-stages {stages} --cp {cp} --autocast {autocast} "
                f"--micro-batches {batch * tp * pp * cp // gpus} --top 1 --json {more}"
            )
            command = [sys.executable, "-m", "gestalt", "plan", "--cluster", flags.cluster]
            row = json.loads(run([*command, *words.split()]))
            errors.append(row["step_s"] / seconds - 1)
            print(
                f"{model:11} published {seconds:6.2f} s, predicted {row['step_s']:6.2f} s "
                f"({errors[-1]:+.1%}) in {row['peak_gib']:.0f} GiB: {row['flags']}"
            )
        print(f"mean error {sum(map(abs, errors)) / len(errors):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["measure", "compare", "published"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cluster", default="h100")
    parser.add_argument("--gpt", default="build/bin/gpt")
    given = parser.parse_intermixed_args()
    {"measure": measure, "compare": compare, "published": published}[given.action](given)
