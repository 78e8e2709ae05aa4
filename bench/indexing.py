#!/usr/bin/env python3
"""Times sorts, indexing, scatters, group norm and interpolation on a GPU, beside PyTorch's.

Both libraries evaluate each expression on the same inputs, and their results and gradients must
agree. A row's ratio is Gestalt's time over PyTorch's. It needs the package and PyTorch.
"""

import argparse
import math
import sys
import time
from typing import Any, NamedTuple

import torch

import gestalt as flow

Shape = tuple[int, ...]


class Index(NamedTuple):
    """Positions below `bound`. Along `distinct` none repeats, as PyTorch needs for a write."""

    shape: Shape
    bound: int
    distinct: int | None = None


Needs = dict[str, Shape | Index]


def indexed(x: Shape, dim: int, index: Shape, values: Shape) -> Needs:
    return {"x": x, "i": Index(index, x[dim]), "once": Index(index, x[dim], dim), "v": values}


ROWS = indexed((1 << 16, 1024), 0, (1 << 16,), (1 << 16, 1024))
LINES = indexed((8192, 4096), 1, (8192, 4096), (8192, 4096))
COLUMNS = indexed((4096, 8192), 0, (4096, 8192), (4096, 8192))
FLAT = indexed((1 << 25,), 0, (1 << 24,), (1 << 24,))
PAIRS: Needs = {"x": (8192, 8192), "i": Index((1 << 24,), 8192), "j": Index((1 << 24,), 8192)}
IMAGES: Needs = {"x": (32, 256, 64, 64), "w": (256,), "b": (256,)}
PIXELS: Needs = IMAGES | {"x": (32, 64, 64, 256)}
SORTED = [
    (1 << 25,),
    (64, 1 << 17),
    (1024, 50257),
    (8192, 4096),
    (1 << 15, 1000),
    (1 << 18, 128),
    (1 << 19, 64),
    (1 << 22, 8),
]
LAST = "x.permute(0, 3, 1, 2)"
CASES: list[tuple[str, Needs]] = [("x.sort().values", {"x": shape}) for shape in SORTED]
CASES += [
    ("x.sort(0).values", COLUMNS),
    ("x[i]", ROWS),
    ("x[i]", FLAT),
    ("x[i, j]", PAIRS),
    ("x[x > 0]", LINES),
    ("(x > 0).nonzero()", LINES),
    ("x.index_put_((once,), v)", ROWS),
    ("x.index_add_(0, i, v)", ROWS),
    ("x.scatter(1, once, v)", LINES),
    ("x.scatter_(1, once, v)", LINES),
    ("x.scatter(0, once, v)", COLUMNS),
    ("x.scatter(0, once, v)", FLAT),
    ("x.scatter_add(1, i, v)", LINES),
    ("x.scatter_reduce(1, i, v, 'amax')", LINES),
    ("F.group_norm(x, 32, w, b)", IMAGES),
    (f"F.group_norm({LAST}, 32, w, b)", PIXELS),
    ("F.interpolate(x, scale_factor=2)", IMAGES),
    (f"F.interpolate({LAST}, scale_factor=2)", PIXELS),
    ("F.interpolate(x, scale_factor=2, mode='bilinear')", IMAGES),
    (f"F.interpolate({LAST}, scale_factor=2, mode='bilinear')", PIXELS),
]
# Of the difference's norm over the result's. PyTorch rounds after each of its atomic additions.
TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2}
ROUND_SECONDS = 0.004


def make(need: Shape | Index, dtype: str, options: argparse.Namespace) -> torch.Tensor:
    def shrunk(size: int) -> int:
        return size if not options.small else size // 65536 * 32 or min(size, 32)

    shape = [shrunk(size) for size in (need.shape if isinstance(need, Index) else need)]
    if not isinstance(need, Index):
        return torch.randn(shape, device=options.device, dtype=getattr(torch, dtype))
    if need.distinct is None:
        return torch.randint(shrunk(need.bound), shape, device=options.device)
    length, shape[need.distinct] = shape[need.distinct], shrunk(need.bound)
    order = torch.rand(shape, device=options.device).argsort(need.distinct)
    return order.narrow(need.distinct, 0, length).contiguous()


class Side:
    """One library's copy of a case."""

    def __init__(self, library: Any, code: Any, inputs: dict[str, torch.Tensor], trains: bool):
        self.library, self.code, self.trains = library, code, trains
        self.on_gpu = inputs["x"].is_cuda
        self.names = {name: library.from_dlpack(t).clone() for name, t in inputs.items()}
        self.leaves = [t for t in self.names.values() if trains and t.is_floating_point()]
        self.names["F"] = library.nn.functional
        if trains:
            # Equal elements then get equal gradients, whichever of them a sort puts first.
            self.upstream = eval(code, self.names).sin()
            for leaf in self.leaves:
                leaf.requires_grad_()

    def step(self) -> list[Any]:
        results = [eval(self.code, self.names)]
        if self.trains:
            results[0].backward(self.upstream)
            for leaf in self.leaves:
                results.append(leaf.grad)
                leaf.grad = None
        if self.library is flow:
            flow.evaluate(*results)
        return results

    def wait(self) -> None:
        if self.on_gpu:
            self.library.cuda.synchronize()

    def seconds(self, steps: int) -> float:
        self.wait()
        start = time.perf_counter()
        for _ in range(steps):
            self.step()
        self.wait()
        return (time.perf_counter() - start) / steps

    def microseconds(self, rounds: int) -> float:
        steps = math.ceil(ROUND_SECONDS / self.seconds(1))
        return min(self.seconds(steps) for _ in range(rounds)) * 1e6


def agree(ours: Side, theirs: Side, tolerance: float) -> bool:
    mine = [result.detach().clone() for result in ours.step()]
    ours.wait()
    for got, wanted in zip(map(torch.from_dlpack, mine), theirs.step(), strict=True):
        if got.shape != wanted.shape or got.dtype != wanted.dtype:
            return False
        if not wanted.is_floating_point():
            return bool(torch.equal(got, wanted))
        if not (got.float() - wanted.float()).norm() <= tolerance * wanted.float().norm():
            return False
    return True


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the expressions that hold one of these")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="tiny inputs, to try the script")
    options = parser.parse_args()
    print("| expression | x | dtype | with backward | Gestalt µs | PyTorch µs | ratio |")
    print("|---|---|---|---|---|---|---|")
    all_agree, rounds = True, 1 if options.small else 3
    for source, needs in CASES:
        if options.words and not any(word in source for word in options.words):
            continue
        code = compile(source, "case", "eval")
        for dtype, tolerance in TOLERANCES.items():
            inputs = {n: make(needs[n], dtype, options) for n in code.co_names if n in needs}
            for trains in (False,) if "_(" in source or "nonzero" in source else (False, True):
                sides = [Side(library, code, inputs, trains) for library in (flow, torch)]
                right = agree(sides[0], sides[1], tolerance)
                all_agree &= right
                ours, theirs = (side.microseconds(rounds) for side in sides)
                row = f"`{source}`", list(inputs["x"].shape), dtype, "yes" if trains else "no"
                ratio = f"{ours / theirs:.2f}" + ("" if right else ", but the results DIFFER")
                cells = *row, f"{ours:.0f}", f"{theirs:.0f}", ratio
                print("|", " | ".join(map(str, cells)), "|", flush=True)
    return all_agree


if __name__ == "__main__":
    sys.exit(not main())
