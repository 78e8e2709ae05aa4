#!/usr/bin/env python3
"""Times sorts, indexing, scatters, group norm and interpolation on a GPU, beside PyTorch's.

It needs the package and PyTorch. A row's ratio is Gestalt's time over PyTorch's.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import gestalt as flow

# What each expression needs: the shapes of its floats, and for an index also its bound.
ROWS = {"x": (1 << 16, 1024), "i": ((1 << 16,), 1 << 16), "v": (1 << 16, 1024)}
LINES = {"x": (8192, 4096), "i": ((8192, 4096), 4096), "v": (8192, 4096)}
COLUMNS = {"x": (4096, 8192), "i": ((4096, 8192), 4096), "v": (4096, 8192)}
FLAT = {"x": (1 << 25,), "i": ((1 << 24,), 1 << 25), "v": (1 << 24,)}
PAIRS = {"x": (8192, 8192), "i": ((1 << 24,), 8192), "j": ((1 << 24,), 8192)}
IMAGES = {"x": (32, 256, 64, 64), "w": (256,)}
PIXELS = {"x": (32, 64, 64, 256), "w": (256,)}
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
CASES: list[tuple[str, dict[str, Any]]] = [
    *(("x.sort().values", {"x": shape}) for shape in SORTED),
    ("x.sort(0).values", {"x": (4096, 8192)}),
    ("x[i]", ROWS),
    ("x[i]", FLAT),
    ("x[i, j]", PAIRS),
    ("x[x > 0]", LINES),
    ("(x > 0).nonzero()", LINES),
    ("x.index_put_((i,), v)", ROWS),
    ("x.index_add_(0, i, v)", ROWS),
    ("x.scatter(1, i, v)", LINES),
    ("x.scatter_(1, i, v)", LINES),
    ("x.scatter(0, i, v)", COLUMNS),
    ("x.scatter(0, i, v)", FLAT),
    ("x.scatter_add(1, i, v)", LINES),
    ("x.scatter_reduce(1, i, v, 'amax')", LINES),
    ("F.group_norm(x, 32, w, w)", IMAGES),
    (f"F.group_norm({LAST}, 32, w, w)", PIXELS),
    ("F.interpolate(x, scale_factor=2)", IMAGES),
    (f"F.interpolate({LAST}, scale_factor=2)", PIXELS),
    ("F.interpolate(x, scale_factor=2, mode='bilinear')", IMAGES),
    (f"F.interpolate({LAST}, scale_factor=2, mode='bilinear')", PIXELS),
]


def microseconds(library: Any, step: Callable[[], object], steps: int = 10) -> float:
    times = []
    for _ in range(4):
        library.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        library.cuda.synchronize()
        times.append((time.perf_counter() - start) / steps * 1e6)
    return statistics.median(times[1:])


def measure(library: Any, source: str, needs: dict[str, Any], dtype: str, trains: bool) -> float:
    names = {"F": library.nn.functional}
    for name, shape in needs.items():
        if isinstance(shape[0], tuple):
            names[name] = library.randint(shape[1], shape[0], device="cuda")
        else:
            values = library.randn(shape, device="cuda", dtype=getattr(library, dtype))
            names[name] = values.requires_grad_(trains)
    code = compile(source, "case", "eval")
    upstream = eval(code, names).detach().clone()

    def step() -> None:
        result = eval(code, names)
        if trains:
            result.backward(upstream)
            for name in needs:
                if names[name].requires_grad:
                    names[name].grad = None

    return microseconds(library, step)


def main() -> None:
    print("| expression | x | dtype | with backward | Gestalt µs | PyTorch µs | ratio |")
    for source, needs in CASES:
        for dtype in "float32", "bfloat16":
            for trains in (False,) if "_(" in source or "nonzero" in source else (False, True):
                ours, theirs = (
                    measure(each, source, needs, dtype, trains) for each in (flow, torch)
                )
                torch.cuda.empty_cache()
                row = f"`{source}`", list(needs["x"]), dtype, "yes" if trains else "no"
                figures = f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"
                print("|", " | ".join(map(str, (*row, *figures))), "|", flush=True)


if __name__ == "__main__":
    main()
