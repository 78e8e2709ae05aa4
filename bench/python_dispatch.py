#!/usr/bin/env python3
"""Times one small op from Python, as torch_peer.py's `dispatch` does. It needs the package."""

import json
import statistics
import time
from collections.abc import Callable

import numpy

import gestalt as flow


def step_us(step: Callable[[], object], steps: int = 2000, rounds: int = 5) -> float:
    for _ in range(5):
        step()
    times = []
    for _ in range(rounds):
        flow.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        flow.cuda.synchronize()
        times.append((time.perf_counter() - start) / steps * 1e6)
    return round(statistics.median(times), 4)


def report(kind: str, x: flow.Tensor, y: flow.Tensor) -> None:
    times = {"add_us": step_us(lambda: x + y), "matmul_us": step_us(lambda: x @ y)}
    numpy.testing.assert_allclose((x + y).numpy(), x.numpy() + y.numpy(), atol=1e-5)
    numpy.testing.assert_allclose((x @ y).numpy(), x.numpy() @ y.numpy(), atol=1e-5)
    print(json.dumps({"workload": "dispatch", "tensors": kind, **times}))


def main() -> None:
    device = "cuda" if flow.cuda.is_available() else "cpu"
    local = [flow.randn(8, 8, device=device) for _ in range(2)]
    report("python_local", *local)
    everywhere = flow.placement.all(device)
    report("python_global", *(t.to_global(everywhere, flow.sbp.split(0)) for t in local))


if __name__ == "__main__":
    main()
