#!/usr/bin/env python3
"""Compares Gestalt with PyTorch on the samples that PyTorch tests its own ops with.

Results, gradients and the arguments' final values must be PyTorch's, or else PyTorch's in f64.
Under mpirun every tensor gets a random layout, and PYTHONHASHSEED must be set, since the order of
some samples depends on it. The exit status is 1 if a sample is wrong, or is refused for a reason
that is not listed here. It needs PyTorch and expecttest.
"""

import argparse
import contextlib
import functools
import itertools
import os
import random
import re
import sys
import warnings
from collections import Counter

import torch
from torch.testing._internal.common_methods_invocations import op_db

import gestalt as flow

RANK, RANKS = flow.env.get_rank(), flow.env.get_world_size()
OUR_DTYPES = {getattr(torch, dtype.name): dtype for dtype in flow.dtype}
CLOSE = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 3e-2}

# The database calls these with their arguments in an order of its own.
OUR_CALLS = {
    "where": lambda x, condition, y: flow.where(condition, x, y),
    "einsum": lambda operands, equation: flow.einsum(equation, operands),
    "embedding": lambda table, ids, **rest: flow.nn.functional.embedding(ids, table, **rest),
    "embedding_bag": lambda table, ids, **rest: flow.nn.functional.embedding_bag(
        ids, table, **rest
    ),
    "normal.in_place": lambda x, *moments: x.detach().clone().normal_(*moments),
    "normal.number_mean": lambda *arguments, layout=None, **rest: flow.normal(*arguments, **rest),
    "zero_": lambda x: x.clone().zero_(),
}
# Only the shapes and dtypes of their results can be compared.
DRAWN = re.compile(r"^(new_)?empty|^rand|dropout|rrelu|^(normal|uniform|bernoulli|multinomial)$")
# PyTorch does not say which of several equal elements they choose, so then only values count.
CHOOSERS = {"topk", "kthvalue", "mode", "msort"}
# Parts of the messages of the refusals that docs/ops.md lists.
LIMITS = re.compile(
    "it takes floats|only the nearest modes take integers|no singular values|not 'nuc'"
    r"|epsilon must be 0 or more|momentum must be from 0 to 1|x must be \[N, C"
    "|needs a whole start and step|0 to 8 dimensions|one input must be a tensor"
)


def is_half(x, *_, **__):
    return x.element_size() == 2


def fits_no_integer(x, *_, **__):
    return x.is_floating_point() and not bool((x.abs() < 2**31).all())


def has_nan(x, *_, **__):
    return bool(x.isnan().any())


# The samples that meet a difference which docs/ops.md states.
DIFFERENCES = {
    **dict.fromkeys(["any", "all"], lambda x, *_, **__: x.dtype == torch.uint8),
    **dict.fromkeys(["byte", "char", "short", "int", "long"], fits_no_integer),
    "cross_entropy": is_half,
    "rms_norm": lambda *_, **options: "eps" not in options,
    "hardsigmoid": lambda x, **_: x.dtype == torch.float64,
    "digamma": lambda x: bool(((x < 0) & (x == x.floor())).any()),
    "scaled_dot_product_attention": is_half,
    **dict.fromkeys(
        ["index_reduce", "scatter_reduce"], lambda *_, include_self=True: not include_self
    ),
    **dict.fromkeys("elu celu selu hardshrink softshrink hardtanh relu6".split(), has_nan),
}


def mapped(function, item):
    """Rebuilds nested arguments or results. A shape becomes a plain tuple."""
    if isinstance(item, dict):
        return {key: mapped(function, each) for key, each in item.items()}
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(mapped(function, e) for e in item)
    return function(item)


def leaves(item):
    found = []
    mapped(found.append, item)
    return found


def our_function(op):
    for name in op.name, *(alias.name for alias in op.aliases):
        for found in flow, flow.Tensor:
            for part in name.split("."):
                found = getattr(found, part, None)
            if callable(found := getattr(found, "fget", found)):
                return OUR_CALLS.get(op.full_name.removeprefix("nn.functional."), found)
    return None


class Importer:
    """Turns PyTorch's arguments into Gestalt's."""

    def __init__(self, device, seed):
        self.device, self.choices = device, random.Random(seed)

    def local(self, tensor):
        dense = tensor.detach().clone(memory_format=torch.contiguous_format)
        return flow.from_dlpack(dense).to(self.device, copy=True)

    def tensor(self, tensor):
        if RANKS == 1:
            return self.local(tensor)
        everywhere = flow.placement.all(self.device)
        choice = self.choices.randrange(-1 if tensor.dtype == torch.bool else -2, tensor.ndim)
        if choice == -2:
            return self.local(self.term(tensor)).to_global(everywhere, flow.sbp.partial_sum)
        whole = self.local(tensor).to_global(everywhere, flow.sbp.broadcast)
        return whole if choice == -1 else whole.to_global(sbp=flow.sbp.split(choice)).clone()

    def term(self, tensor):
        """Two ranks hold half each, so the sum is exact in any order."""
        half = tensor / 2 if tensor.is_floating_point() else tensor // 2
        rest = torch.where(tensor.isfinite() & (tensor != 0), tensor - half, tensor)
        turn = (RANK + self.choices.randrange(RANKS)) % RANKS
        return half if turn == 0 else rest if turn == 1 else torch.full_like(tensor, -0.0)

    def __call__(self, item):
        if isinstance(item, torch.Tensor):
            return self.tensor(item).requires_grad_(item.requires_grad)
        if isinstance(item, torch.nn.PairwiseDistance):
            return flow.nn.functional.pairwise_distance
        if isinstance(item, torch.device) or (isinstance(item, str) and item == "cpu"):
            return self.device
        return OUR_DTYPES[item] if isinstance(item, torch.dtype) else item


def exported(item):
    if not isinstance(item, flow.Tensor):
        return item
    exact = item.detach().float() if item.dtype == flow.bfloat16 else item.detach()
    return torch.tensor(exact.numpy().copy()).to(getattr(torch, item.dtype.name))


def upstream_for(result):
    steps = torch.arange(result.numel(), dtype=torch.float64).reshape(result.shape)
    return ((steps * 7 + 3) % 17 - 8) / 8 + 1 / 16  # exact in every dtype, and never 0


def outcome(function, arguments, differentiate):
    """The results, the arguments afterwards, and their gradients, with a name for each."""
    results = leaves(function(*arguments[0], **arguments[1]))
    differentiate(results)
    tensors = [t for t in leaves(arguments) if isinstance(t, torch.Tensor | flow.Tensor)]
    found = {f"result {i}": result for i, result in enumerate(results)}
    for i, tensor in enumerate(tensors):
        found[f"argument {i}"] = tensor
        if tensor.requires_grad and tensor.is_leaf:
            found[f"gradient {i}"] = tensor.grad
    return found


def pytorchs_outcome(op, arguments, in_f64=False):
    def fresh(item):
        if not isinstance(item, torch.Tensor):
            return item
        copy = item.detach().to(torch.float64 if in_f64 and item.dtype in CLOSE else item.dtype)
        return copy.clone().requires_grad_(item.requires_grad)

    def differentiate(results):
        for result in results:
            if getattr(result, "requires_grad", False):
                result.backward(upstream_for(result).to(result.dtype), retain_graph=True)

    stable = {"stable": True} if op.name in ("sort", "argsort") else {}
    return outcome(functools.partial(op, **stable), mapped(fresh, arguments), differentiate)


def our_outcome(function, arguments, importer, theirs):
    def differentiate(results):
        for i, result in enumerate(results):
            wanted = theirs.get(f"result {i}")
            if getattr(wanted, "requires_grad", False) and result.requires_grad:
                make = importer.tensor if result.is_global else importer.local
                result.backward(make(upstream_for(wanted).to(wanted.dtype)), retain_graph=True)

    return mapped(exported, outcome(function, mapped(importer, arguments), differentiate))


def are_close(got, wanted):
    """For each element. A sum in 16 bits errs by a share of its largest term."""
    if got.dtype not in CLOSE:
        return got == wanted
    wanted = wanted.detach().to(got.dtype).double()
    largest = wanted.nan_to_num(0, 0, 0).abs().max().item() if got.numel() and is_half(got) else 1
    tolerance = CLOSE[got.dtype]
    return got.double().isclose(wanted, tolerance, tolerance * max(largest, 1), equal_nan=True)


def flaw(name, ours, theirs, exact, has_values):
    got, wanted = ours[name], theirs[name]
    if name.startswith("gradient") and (got is None or wanted is None):
        zeros = torch.zeros_like(theirs[name.replace("gradient", "argument")])
        got, wanted = (zeros if each is None else each for each in (got, wanted))
    if not isinstance(got, torch.Tensor) or not isinstance(wanted, torch.Tensor):
        return None if type(got) is type(wanted) and got == wanted else f"{got!r}, not {wanted!r}"
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype} {list(got.shape)}, not {wanted.dtype} {list(wanted.shape)}"
    right = are_close(got, wanted)
    if has_values and not right.all():
        right |= are_close(got, exact()[name])
    if has_values and not right.all():
        return f"{got[~right][:3].tolist()}, not {wanted[~right][:3].tolist()}"
    return None


def judge(op, function, arguments, importer):
    """Gives "right", "skipped", a documented "different" or "refused", or a complaint."""
    dtypes = {getattr(item, "dtype", item) for item in leaves(arguments) if has_dtype(item)}
    if not dtypes <= OUR_DTYPES.keys():
        return "skipped"
    try:
        theirs = pytorchs_outcome(op, arguments)
    except (RuntimeError, ValueError, TypeError, IndexError):
        return "skipped"
    try:
        ours = our_outcome(function, arguments, importer, theirs)
    except Exception as error:
        return "refused" if LIMITS.search(str(error)) else f"{type(error).__name__}: {error}"
    if ours.keys() != theirs.keys():
        return f"it gives {list(ours)}, not {list(theirs)}"
    name, first = op.name.split(".")[-1], arguments[0][0]
    is_drawn = DRAWN.search(name) or arguments[1].get("dropout_p")
    has_ties = name in CHOOSERS and first.unique().numel() < first.numel()
    exact = functools.cache(lambda: pytorchs_outcome(op, arguments, in_f64=True))
    for item in theirs:
        has_values = not is_drawn and not (has_ties and item != "result 0")
        if found := flaw(item, ours, theirs, exact, has_values):
            is_known = name in DIFFERENCES and DIFFERENCES[name](*arguments[0], **arguments[1])
            return "different" if is_known else f"{item} is {found}"
    return "right"


def has_dtype(item):
    return isinstance(item, torch.Tensor | torch.dtype)


def samples_of(op, dtype, options):
    """With a limit, those that are kept are spread over the first few hundred."""
    if not op.supports_dtype(dtype, "cpu"):
        return []
    torch.manual_seed(0)
    trains = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    source = op.reference_inputs if options.reference else op.sample_inputs
    found = []
    with contextlib.suppress(ValueError):  # some go on to ask for gradients of integers
        for sample in itertools.islice(source("cpu", dtype, trains), options.samples and 200):
            found.append(((sample.input, *sample.args), sample.kwargs))
    found = [sample for sample in found if op.name[:3] != "__r" or torch.is_tensor(sample[0][0])]
    return found[:: -(-len(found) // options.samples) or 1] if options.samples else found


def described(item):
    return f"{item.dtype}{list(item.shape)}" if isinstance(item, torch.Tensor) else item


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="by default, all that Gestalt has")
    parser.add_argument("--dtypes", default="float32", help="with commas between, or all")
    parser.add_argument("--samples", type=int, help="the most for each op and dtype")
    parser.add_argument("--reference", action="store_true", help="adds large and extreme values")
    parser.add_argument("--seed", default="0", help="of the layouts")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if RANKS > 1 and "PYTHONHASHSEED" not in os.environ:
        parser.error("set PYTHONHASHSEED, so that all ranks get the same samples")
    names = [d.name for d in flow.dtype] if options.dtypes == "all" else options.dtypes.split(",")
    totals, whole, absent = Counter(), 0, 0
    for op in (op for op in op_db if op.name in options.ops or not options.ops):
        function, verdicts = our_function(op), Counter()
        absent += function is None
        for name in names if function else []:
            for number, arguments in enumerate(samples_of(op, getattr(torch, name), options)):
                importer = Importer(options.device, f"{options.seed} {op.full_name} {number}")
                verdict = judge(op, function, arguments, importer)
                if " " in verdict and RANK == 0:
                    print(op.full_name, str(mapped(described, arguments))[:200], verdict)
                verdicts["wrong" if " " in verdict else verdict] += 1
        whole += verdicts["right"] > 0 and not verdicts["wrong"] + verdicts["refused"]
        totals += verdicts
    if RANK == 0:
        kinds = "right", "different", "refused", "skipped", "wrong"
        counts = ", ".join(f"{totals[kind]} {kind}" for kind in kinds)
        print(f"{whole} whole ops, {absent} absent; samples: {counts}")
    return totals["wrong"] > 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    sys.exit(main())
