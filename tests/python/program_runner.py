"""Runs the random programs that test_random_programs.py wrote, and compares what they see.

program_runner.py DEVICE FILE. Under mpirun, each program runs on local tensors and then on random
layouts. Both must see what PyTorch saw.
"""

import pickle
import random
import sys
from pathlib import Path

import numpy as np


class Words:
    """What a program calls, besides the methods of tensors. These are for local tensors."""

    def __init__(self, library, dtype, device="cpu"):
        self.library, self.dtype, self.device, self.seen = library, dtype, device, []
        self.no_grad, self.F = library.no_grad, library.nn.functional
        self.ones_like, self.where, self.cat = library.ones_like, library.where, library.cat
        self.inf, self.nan = np.inf, np.nan

    def new(self, values):
        dtype = getattr(self.library, self.dtype)
        return self.library.tensor(values, dtype=dtype, device=self.device)

    def leaf(self, values):
        return self.library.nn.Parameter(self.new(values))

    def moved(self, x):
        """A copy, in another layout if there are layouts."""
        return x.clone()

    def laid_like(self, value, x):
        return value.clone()

    def part(self, x):
        return x

    def data(self, x):
        return x.data

    def low(self, function, *tensors):
        with self.library.autocast(self.device, self.library.bfloat16):
            return function(*tensors).float()

    def backward(self, loss, more_follow):
        loss.backward(retain_graph=True)

    def see(self, name, x):
        self.seen.append((name, np.array(x.tolist()), x.requires_grad))

    def see_gradient(self, name, x):
        self.see(f"{name}.grad", self.library.zeros_like(x.data) if x.grad is None else x.grad)

    def names(self):
        return {name: getattr(self, name) for name in dir(self) if not name.startswith("_")}


class GlobalWords(Words):
    def __init__(self, library, dtype, device, seed):
        super().__init__(library, dtype, device)
        self._random = random.Random(seed)
        ranks = list(range(library.env.get_world_size()))
        meshes = [ranks, ranks, ranks[::-1], ranks[1:] or ranks]
        if len(ranks) % 2 == 0:
            meshes += [np.reshape(ranks, (2, -1))] * 2
        self._placement = library.placement(device, self._random.choice(meshes))

    def _sbp(self, ndim):
        sbp = self.library.sbp
        choices = [sbp.broadcast, sbp.partial_sum, *map(sbp.split, range(ndim))]
        return self._random.choices(choices, k=self._placement.ranks.ndim)

    def new(self, values):
        """It is split on the way, so that every part of a partial sum holds something."""
        ndim, dtype = np.ndim(values), getattr(self.library, self.dtype)
        where = {"placement": self._placement, "sbp": self._sbp(ndim)}
        return self.moved(self.library.tensor(values, dtype=dtype, **where))

    def leaf(self, values):
        if self.dtype != "float32" or self._random.random() < 0.5:
            return super().leaf(values)
        module = self.library.nn.Module()
        module.w = self.library.nn.Parameter(Words.new(self, values))
        self.library.parallelize(module, self._placement, zero=self._random.randint(1, 3))
        return module.w

    def moved(self, x):
        return x.to_global(sbp=self._sbp(x.ndim))

    def laid_like(self, value, x):
        return value.to_global(sbp=x.sbp)

    def part(self, x):
        return x.to_local()

    def backward(self, loss, more_follow):
        loss.backward(retain_graph=True, more_follow=more_follow)


def difference(words, program):
    try:
        exec(program["text"], words.names())
    except (RuntimeError, ValueError) as error:
        return f"it was refused: {error}"
    for (name, got, needs), (_, wanted, should) in zip(words.seen, program["seen"], strict=True):
        allowed = program["tolerance"] * np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        if got.shape != wanted.shape or not np.allclose(got, wanted, 0, allowed, equal_nan=True):
            return f"{name} is {got.tolist()}, not {wanted.tolist()}"
        if needs != should:
            return f"{name}.requires_grad is {needs}"
    return None


def main():
    import gestalt as flow

    device, failures = sys.argv[1], []
    programs = pickle.loads(Path(sys.argv[2]).read_bytes())
    for program in programs:
        settings = flow, program["dtype"], device
        runs = {"one rank": Words(*settings), "layouts": GlobalWords(*settings, program["seed"])}
        for where, words in runs.items():
            if why := difference(words, program):
                failures.append(f"seed {program['seed']}, on {where}: {why}\n{program['text']}\n")
                break
    if flow.env.get_rank() == 0:
        print(*sorted(failures, key=len)[:5], sep="\n")
        print(f"{len(programs) - len(failures)} of {len(programs)} programs agree", flush=True)
    flow.comm.barrier()
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
