"""Runs the expressions of cases.def in PyTorch, and writes their results to pytorch.txt.

A line has a case's key, then a field for each size set and one for the dtypes, between bars.

A size set's field is "absent", "refused", or the results' dtypes, shapes and weighted sums in f64,
then those sums for the gradients. The last field has two characters for each pair of dtypes that
the case takes: the first result's dtype, and a checksum unless that is a float. "--" means that
PyTorch refuses the pair.
"""

import itertools
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from pytorch_ops import DTYPES, Random, namespace

FOLDER = Path(__file__).parent
MOST_ELEMENTS = 1024
WEIGHT_STREAM = 10
MOST_RESULTS = 3
SIZES = [(2, 5, 3, 7), (3, 2, 4, 8), (1, 1, 1, 1), (2, 0, 3, 7), (2, 5, 0, 7), (2, 5, 3, 0)]
REFUSALS = (RuntimeError, IndexError, TypeError, ValueError)


def noise(stream: int, index: int, limit: int) -> int:
    z = (stream * MOST_ELEMENTS + index + 1) * 0x9E3779B97F4A7C15 % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    return (z >> 33) % limit


def real_value(stream: int, index: int) -> float:
    return (2 * noise(stream, index, 64) - 63) / 32


def value_of(kind: str, dtype: torch.dtype, limit: int, stream: int, i: int) -> float:
    positive = kind.endswith("+") or kind == "fixed"
    if kind == "label" and i % 4 == 1:
        return -100
    if limit > 0:
        return noise(stream, i, limit)
    if dtype == torch.bool:
        return positive or noise(stream, i, 2)
    if dtype.is_floating_point and kind != "tied":
        return (noise(stream, i, 48) + 16) / 32 if positive else real_value(stream, i)
    if positive:
        return noise(stream, i, 3) + 1
    return noise(stream, i, 5) - (0 if dtype == torch.uint8 else 2)


def make_operands(
    text: str, sizes: tuple[int, ...], first: torch.dtype, rest: torch.dtype
) -> list[torch.Tensor] | None:
    """As problem_make in operands.c."""
    size = dict(zip("hmnk", sizes, strict=True)) | {str(i): i for i in range(10)}
    changed = {x for x, now, usual in zip("hmnk", sizes, SIZES[0], strict=True) if now != usual}
    resized = not changed
    operands: list[torch.Tensor] = []
    free = 0
    for kind, bound, letters in re.findall(r"([a-z+]+)(?:\((.)\))?\[(\w*)\]", text):
        dtype = torch.bool if kind == "bool" else torch.int64
        if kind not in ("bool", "whole", "whole+", "index", "label"):
            dtype = rest if free else first
            free += 1
            if not kind.startswith("any") and not dtype.is_floating_point:
                return None
        shape = [size[letter] for letter in letters]
        resized |= bool(changed & set(letters))
        limit = size[bound] if bound else -1
        if limit == 0 and math.prod(shape) > 0:
            return None
        values = [value_of(kind, dtype, limit, len(operands), i) for i in range(math.prod(shape))]
        tensor = torch.tensor(values, dtype=torch.float64).to(dtype).reshape(shape)
        operands.append(tensor.requires_grad_(dtype.is_floating_point and kind != "fixed"))
    fits = resized and (free > 1 or first == rest) and (free > 0 or first == torch.float64)
    return operands if fits else None


def weighted_sum(tensor: torch.Tensor, stream: int) -> torch.Tensor:
    weights = [real_value(WEIGHT_STREAM + stream, i) for i in range(tensor.numel())]
    return (tensor.double().flatten() * torch.tensor(weights, dtype=torch.float64)).sum()


def evaluate(expression: str, operands: list[torch.Tensor]) -> Iterator[tuple[int, torch.Tensor]]:
    more: list[Any] = [None] * (MOST_RESULTS - 1)
    names = namespace(more) | dict(zip("abcd", operands, strict=False))
    expression = expression.replace("{", "(").replace("}", ")")
    first = eval(re.sub(r"\.(\w+) = ", r"\1=", expression), names)
    return ((number, t) for number, t in enumerate([first, *more]) if t is not None)


def describe_values(expression: str, operands: list[torch.Tensor] | None) -> str:
    if operands is None:
        return "absent"
    leaves = [operand for operand in operands if operand.requires_grad]
    try:
        results = list(evaluate(expression, operands))
    except REFUSALS:
        return "refused"
    sums = [weighted_sum(result, number) for number, result in results]
    words = [
        f"{DTYPES[t.dtype]}[{','.join(map(str, t.shape))}] {total.item():.11g}"
        for (_, t), total in zip(results, sums, strict=True)
    ]
    loss = torch.stack(sums).sum()
    if loss.requires_grad:
        loss.backward()
    for leaf in leaves:
        total = 0 if leaf.grad is None else weighted_sum(leaf.grad, MOST_RESULTS).item()
        words.append(f"{total:.11g}")
    return " ".join(words)


def describe_dtype(expression: str, operands: list[torch.Tensor] | None) -> str:
    if operands is None:
        return ""
    try:
        number, result = next(evaluate(expression, operands))
    except REFUSALS:
        return "--"
    digit = chr(ord("1") + list(DTYPES).index(result.dtype))
    if result.is_floating_point():
        return digit + "."
    return digit + chr(ord("a") + round(32 * weighted_sum(result, number).item()) % 23)


def describe(text: str, expression: str) -> str:
    f64 = torch.float64
    try:
        fields = [describe_values(expression, make_operands(text, s, f64, f64)) for s in SIZES]
    except Random:
        return "random"
    if fields[0] == "refused":
        raise SystemExit(f"PyTorch refuses {expression} on {text}")
    pairs = itertools.product(DTYPES, DTYPES)
    cells = [describe_dtype(expression, make_operands(text, SIZES[0], *pair)) for pair in pairs]
    return "|".join([*fields, "".join(cells)])


def case_key(text: str) -> int:
    key = 2166136261
    for byte in "".join(text.split()).encode():
        key = (key ^ byte) * 16777619 % 2**32
    return key


def main() -> None:
    warnings.simplefilter("ignore")
    table = re.sub(r"/\*.*?\*/", "", (FOLDER / "cases.def").read_text(), flags=re.DOTALL)
    lines = [f"# Written by pytorch.py, with PyTorch {torch.__version__.split('+')[0]}."]
    for case in table.split("CASE(")[1:]:
        _, text, rest = case.split('"', 2)
        expression = " ".join(rest.strip()[1:-1].split())
        lines.append(f"{case_key(text + expression):08x} {describe(text, expression)}")
    (FOLDER / "pytorch.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
