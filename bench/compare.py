#!/usr/bin/env python3
"""Runs workloads in Gestalt and in PyTorch, and prints each ratio against its floor and goal.

Exits with 1 if a floor is missed or a side fails. The python that runs this needs PyTorch, and for
`dispatch` and the plain models the gestalt package too.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WORKLOADS = "limits gpt2 resnet attention norm linear grouped dispatch memory loader".split()
# The models of models.py, each with its floor and goal against torch.compile.
PLAIN = {
    "gpt2": (1.15, 1.35),
    "vit_b16": (1.12, 1.35),
    "llama3_1b": (1.07, 1.2),
    "llama3_8b_quarter": (1.04, 1.15),
    "llama3_8b_sharded": (1.04, 1.15),
    "llama3_1b_fp8": (1.12, 1.3),
    "llama3_8b_quarter_fp8": (1.15, 1.35),
    "llama3_8b_sharded_fp8": (1.15, 1.35),
    "experts": (1.1, 1.4),
    "experts_op": (1.1, 1.4),
}
WORKLOADS += [f"plain_{name}" for name in PLAIN]
# Those of transformers_models.py, against the faster of PyTorch's two modes.
TRANSFORMERS = {"qwen3": (1.1, 1.4), "bert": (1.2, 1.6)}
WORKLOADS += TRANSFORMERS
LABELS = "side workload mode bmhk causal backend cols shape tensors op dtype batch ranks".split()
LABELS += ["workers"]

Row = dict[str, Any]


@dataclass
class Ratio:
    """`ours` over `theirs`, or for times the inverse, so that more is better unless `at_most`."""

    what: str
    against: str
    ours: float
    theirs: float | None
    floor: float | None = None
    goal: float | None = None
    is_time: bool = False
    at_most: bool = False

    @property
    def value(self) -> float:
        assert self.theirs is not None
        return self.theirs / self.ours if self.is_time else self.ours / self.theirs

    def reaches(self, mark: float | None) -> bool:
        return mark is None or (self.value <= mark if self.at_most else self.value >= mark)

    def verdict(self, mark: float | None) -> str:
        if mark is None:
            return ""
        return f"{'<=' if self.at_most else '>='} {mark:.3g} " + (
            "met" if self.reaches(mark) else "MISSED"
        )

    def cells(self) -> list[str]:
        known = [self.what, f"{self.ours:.4g}", self.against]
        if self.theirs is None:
            return [*known, "not run", "", "", ""]
        verdicts = [self.verdict(self.floor), self.verdict(self.goal)]
        return [*known, f"{self.theirs:.4g}", f"{self.value:.3f}", *verdicts]


class Results:
    """Rows from both sides. A later row replaces an earlier one with the same labels."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = list({str([row.get(key) for key in LABELS]): row for row in rows}.values())

    def select(self, side: str, workload: str, **labels: object) -> list[Row]:
        wanted = {"side": side, "workload": workload, **labels}
        return [row for row in self.rows if all(row.get(k) == v for k, v in wanted.items())]

    def ours(self, workload: str, **labels: object) -> list[Row]:
        return self.select("gestalt", workload, **labels)

    def theirs(self, workload: str, field: str, **labels: object) -> float | None:
        """The largest value that PyTorch has under these labels."""
        return max((row[field] for row in self.select("torch", workload, **labels)), default=None)


def limits(results: Results) -> Iterator[Ratio]:
    for workload, field in ("copy", "tb_per_s"), ("gemm_bf16", "tflops"):
        for row in results.ours(workload):
            yield Ratio(
                f"{workload} {field}", "PyTorch", row[field], results.theirs(workload, field)
            )


def gpt2(results: Results) -> Iterator[Ratio]:
    for row in results.ours("gpt2_124m"):
        name = f"gpt2 {row['mode']}"
        for mode, floor, goal in ("eager", 1.35, 1.8), ("compile", 1.0, 1.25):
            ms = results.theirs("gpt2_124m", "ms", mode=mode)
            yield Ratio(f"{name} ms", f"PyTorch {mode}", row["ms"], ms, floor, goal, is_time=True)
        peak = results.theirs("gpt2_124m", "peak_gib", mode="eager")
        yield Ratio(f"{name} GiB", "PyTorch eager", row["peak_gib"], peak, 0.7, 0.5, at_most=True)
        yield Ratio(f"{name} first step s", "the limit", row["first_step_s"], 5, 1, at_most=True)


def plain(results: Results) -> Iterator[Ratio]:
    for name, (floor, goal) in PLAIN.items():
        for row in results.ours(name):
            peer = name.removesuffix("_op")
            ms, gib = (results.theirs(peer, field, mode="compile") for field in ("ms", "peak_gib"))
            yield Ratio(
                f"plain {name} ms", "PyTorch compile", row["ms"], ms, floor, goal, is_time=True
            )
            most = 1.1 if name.endswith("_fp8") else 1
            yield Ratio(
                f"plain {name} GiB",
                "PyTorch compile",
                row["peak_gib"],
                gib,
                most,
                0.85,
                at_most=True,
            )
            yield Ratio(
                f"plain {name} first step s", "the limit", row["first_step_s"], 5, 1, at_most=True
            )


def transformers(results: Results) -> Iterator[Ratio]:
    for name, (floor, goal) in TRANSFORMERS.items():
        for row in results.ours(name):
            ms = min((each["ms"] for each in results.select("torch", name)), default=None)
            gib = results.theirs(name, "peak_gib", mode="compile")
            yield Ratio(f"{name} ms", "the faster mode", row["ms"], ms, floor, goal, is_time=True)
            yield Ratio(
                f"{name} GiB", "PyTorch compile", row["peak_gib"], gib, 1, 0.85, at_most=True
            )


def resnet(results: Results) -> Iterator[Ratio]:
    """The marks are for one rank."""
    marks = {("f32", "eager"): (3, 5), ("f32", "graph"): (1.1, 1.5), ("bf16", "graph"): (1.2, 1.5)}
    for row in results.ours("resnet50"):
        mode, ms, ranks = row["mode"], row["ms"], row["ranks"]
        same = {"batch": row["batch"], "ranks": ranks}
        name = f"resnet {row['precision']} {mode}, {ranks} x {row['batch']} images, ms"
        floor, goal = marks.get((row["precision"], mode) if ranks == 1 else ("", ""), (None, None))
        theirs = results.theirs("resnet50", "ms", mode=mode, **same)
        yield Ratio(name, f"PyTorch {mode}", ms, theirs, floor, goal, is_time=True)
        compiled = results.theirs("resnet50", "ms", mode="compile+graph", **same)
        if mode == "graph" and compiled:
            yield Ratio(name, "PyTorch compile", ms, compiled, goal=1.25, is_time=True)


def attention(results: Results) -> Iterator[Ratio]:
    marks: dict[str, list[tuple[str, dict[str, str], float | None, float | None]]] = {
        "auto": [("the faster back end", {}, 0.95, 1.1)],
        "own": [
            ("FlashAttention-2", {"backend": "FLASH_ATTENTION"}, 0.85, None),
            ("cuDNN", {"backend": "CUDNN_ATTENTION"}, None, 1.0),
        ],
        "varlen": [("PyTorch", {}, 1.0, 2.0)],
    }
    for row in results.ours("attention"):
        same = {"bmhk": row.get("bmhk"), "causal": row["causal"]}
        form = f"{row.get('bmhk', 'packed')}{' causal' if row['causal'] else ''}"
        for against, backend, floor, goal in marks[row["backend"]]:
            for direction in "forward", "backward":
                field = f"{direction}_tflops"
                theirs = results.theirs("attention", field, **same, **backend)
                name = f"attention {row['backend']} {form} {direction} TFLOP/s"
                yield Ratio(name, against, row[field], theirs, floor, goal)


def norm(results: Results) -> Iterator[Ratio]:
    copy = max((row["tb_per_s"] for row in results.rows if row["workload"] == "copy"), default=None)
    for row in results.ours("layer_norm"):
        for direction in "forward", "backward":
            field = f"{direction}_tb_per_s"
            name = f"layer norm {row['cols']} {direction} TB/s"
            theirs = results.theirs("layer_norm", field, cols=row["cols"])
            yield Ratio(name, "PyTorch", row[field], theirs, floor=1.2)
            yield Ratio(name, "a copy", row[field], copy, floor=0.85, goal=0.92)
    for row in results.ours("rms_norm"):
        name = f"RMS norm {row['cols']} written by hand, ms"
        yield Ratio(name, "ours", row["by_hand_ms"], row["built_in_ms"], 1.3, 1.05, at_most=True)


def linear(results: Results) -> Iterator[Ratio]:
    workload = "linear_weight_and_bias_grad"
    for row in results.ours(workload):
        name, us = f"dw and db {row['shape']} us", row["with_bias_us"]
        theirs = results.theirs(workload, "with_bias_us", shape=row["shape"])
        yield Ratio(name, "PyTorch", us, theirs, floor=1.03, is_time=True)
        bare = row["gemm_only_us"]
        bare = min(bare, results.theirs(workload, "gemm_only_us", shape=row["shape"]) or bare)
        yield Ratio(name, "the faster bare GEMM", us, bare, goal=1.02, at_most=True)


def grouped(results: Results) -> Iterator[Ratio]:
    for row in results.ours("grouped_mm"):
        name, ms = "grouped product with both gradients, ms", row["ms"]
        yield Ratio(name, "PyTorch", ms, results.theirs("grouped_mm", "ms"), 1.05, is_time=True)
        yield Ratio(name, "our dense product", ms, row["dense_ms"], goal=0.85, is_time=True)


def dispatch(results: Results) -> Iterator[Ratio]:
    for row in results.ours("dispatch", tensors="global"):
        for op in "add", "matmul":
            name, field = f"global {op} us", f"{op}_us"
            dtensor = results.theirs("dispatch", field, tensors="dtensor")
            yield Ratio(name, "DTensor", row[field], dtensor, floor=4, is_time=True)
            for local in results.ours("dispatch", tensors="local"):
                yield Ratio(name, "our local op", row[field], local[field], 1.2, at_most=True)
    for row in results.ours("dispatch", tensors="python_global"):
        for op in "add", "matmul":
            name, field = f"global {op} from Python us", f"{op}_us"
            theirs = results.theirs("dispatch", field, tensors="local")
            yield Ratio(name, "PyTorch's local op", row[field], theirs, 1.0, 2.0, is_time=True)


def memory(results: Results) -> Iterator[Ratio]:
    copies = [row["tb_per_s"] for row in results.ours("copy") + results.ours("memory", op="copy")]
    for row in results.ours("memory"):
        name = f"{row['op']} {row['dtype']} TB/s"
        yield Ratio(name, "the fastest copy", row["tb_per_s"], max(copies), floor=0.8)


def loader(results: Results) -> Iterator[Ratio]:
    for row in results.ours("swin_loader"):
        name = f"Swin loader, {row['workers']} workers, ms a batch"
        theirs = results.theirs("swin_loader", "ms_per_batch", workers=row["workers"])
        yield Ratio(name, "PyTorch", row["ms_per_batch"], theirs, 2, 4, is_time=True)


def print_table(table: list[list[str]]) -> None:
    table = [["workload", "Gestalt", "against", "that", "ratio", "floor", "goal"], *table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for cells in table:
        print("| " + " | ".join(map(str.ljust, cells, widths)) + " |")


def commands(arguments: argparse.Namespace) -> Iterator[tuple[str, list[str]]]:
    """Each workload gets a process of its own in Gestalt, whose first step is then a cold one."""
    whole = {f"plain_{name}": name for name in PLAIN} | {name: name for name in TRANSFORMERS}
    names = [name for name in arguments.workloads if name not in whole]
    for model in (model for name, model in whole.items() if name in arguments.workloads):
        file = "transformers_models.py" if model in TRANSFORMERS else "models.py"
        script = [sys.executable, str(HERE / file)]
        words = model.replace("_sharded", " --one-of 8").replace("_fp8", " --fp8").split()
        if "gestalt" in arguments.sides:
            yield "gestalt", [*script, "gestalt", *words]
        if model.endswith("_op"):  # it is compared with PyTorch's run of the plain model
            continue
        if "eager" in arguments.sides:
            yield "torch", [*script, "torch", *words]
        if "compile" in arguments.sides:
            yield "torch", [*script, "torch", "--compile", *words]
    peer = [sys.executable, str(HERE / "torch_peer.py")]
    images = ["--images", str(arguments.images)] if "loader" in names else []
    if "gestalt" in arguments.sides:
        needs_copy = {"norm", "memory"} & set(names) and "limits" not in names
        for name in ["limits", *names] if needs_copy else names:
            yield "gestalt", [str(arguments.bench), name, *images]
        if "dispatch" in names:
            yield "gestalt", [sys.executable, str(HERE / "python_dispatch.py")]
    if "eager" in arguments.sides and (shared := [name for name in names if name != "memory"]):
        yield "torch", [*peer, *shared, *images]
    if "compile" in arguments.sides and (models := [n for n in names if n in ("gpt2", "resnet")]):
        yield "torch", [*peer, "--compile", *models]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=" ".join(WORKLOADS))
    parser.add_argument("--bench", type=Path, default=HERE.parent / "build/bin/bench")
    parser.add_argument(
        "--sides",
        type=lambda text: text.split(","),
        default="gestalt,eager,compile",
        help="which to run (%(default)s); compile is for whole models, and takes minutes",
    )
    parser.add_argument(
        "--launcher",
        type=shlex.split,
        default=[],
        help='starts both sides, as in "mpirun -n 8", to time resnet with data parallelism',
    )
    parser.add_argument(
        "--images", type=Path, help="the folder for loader; by default photos.py writes one"
    )
    parser.add_argument(
        "--rows", type=Path, help="adds the new rows to this file, and compares all that it holds"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"{unknown.pop()} is not one of {', '.join(WORKLOADS)}")
    if unknown := set(arguments.sides) - {"gestalt", "eager", "compile"}:
        parser.error(f"--sides takes gestalt, eager and compile, not {unknown.pop()}")
    if arguments.launcher and set(arguments.workloads) != {"resnet"}:
        parser.error("--launcher is for resnet alone")
    if not arguments.workloads and not (arguments.rows and arguments.rows.exists()):
        parser.error("name a workload, or a file of earlier rows with --rows")
    if arguments.workloads and "gestalt" in arguments.sides and not arguments.bench.is_file():
        parser.error(f"{arguments.bench} does not exist. Build it, or name it with --bench")
    arguments.bench = arguments.bench.resolve()
    return arguments


def main(scratch: Path) -> int:
    arguments = parse_arguments()
    if "loader" in arguments.workloads and not arguments.images:
        arguments.images = scratch
        if subprocess.run([sys.executable, HERE / "photos.py", scratch], check=False).returncode:
            return 1
    kept = arguments.rows
    lines = kept.read_text().splitlines() if kept and kept.exists() else []
    failed = False
    for side, command in commands(arguments):
        launched = [*arguments.launcher, *command]
        # Each row is kept as it comes, so a run that is cut short loses none.
        with subprocess.Popen(launched, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or []:
                print(line, end="", file=sys.stderr)
                if line.startswith("{"):
                    lines.append(json.dumps({"side": side, **json.loads(line)}))
                if kept:
                    kept.write_text("".join(f"{row}\n" for row in lines))
        if process.returncode:
            print(f"{' '.join(command)} exited with {process.returncode}", file=sys.stderr)
            failed = True

    results = Results([json.loads(line) for line in lines])
    topics = [limits, plain, transformers, gpt2, resnet, attention, norm, linear, grouped]
    topics += [dispatch, memory, loader]
    ratios = [ratio for topic in topics for ratio in topic(results)]
    print_table([ratio.cells() for ratio in ratios])
    return int(failed or any(r.theirs is not None and not r.reaches(r.floor) for r in ratios))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
