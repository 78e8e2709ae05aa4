"""Writes random programs, a line at a time, keeping the lines that PyTorch takes.

Rounding must not decide a result. So a program is of one kind: "exact" ones have kinks, infinities
and NaNs, and numbers that need no rounding; "smooth" ones have no kinks; "low" ones use autocast.
The lines keep clear of the differences that docs/coming-from.md lists.
"""

import random

import numpy as np
import torch
from program_runner import Words

KINDS = {"exact": ("float64", 1e-12), "smooth": ("float64", 1e-9), "low": ("float32", 2**-4)}
LINES, MOST_ELEMENTS = 24, 60


class TorchWords(Words):
    def __init__(self, dtype):
        super().__init__(torch, dtype)

    def moved(self, x):
        return x.clone(memory_format=torch.contiguous_format)

    def laid_like(self, value, x):
        return self.moved(value)

    def data(self, x):
        """Unlike PyTorch's `data`, this counts its writes, as Gestalt's does."""
        return x.detach()

    def low(self, function, x, weight):
        """Gestalt notices a write to an input even if autocast saved a copy, so this must too."""
        if weight.ndim != 2:
            raise IndexError("Gestalt takes only a matrix")
        return super().low(function, x, weight) + 0 * function(x, weight)


class Writer:
    def __init__(self, seed):
        self.random, self.kind = random.Random(seed), list(KINDS)[seed % len(KINDS)]
        self.lines, self.count = [], 0
        self.unwritable = set()  # expanded views, and views of those
        self.replay()

    def replay(self):
        self.words = TorchWords(KINDS[self.kind][0])
        self.names = self.words.names()
        for line in self.lines:
            self.run(line)

    def run(self, line):
        exec(line, self.names)
        for name in self.variables():
            # PyTorch brings a view's history up to date only when asked, and may refuse to.
            _ = self.names[name].grad_fn

    def attempt(self, line):
        try:
            self.run(line)
            for x in map(self.names.get, self.variables()):
                if not 0 < x.numel() <= MOST_ELEMENTS or x.nan_to_num(0, 0, 0).abs().max() > 200:
                    raise ValueError
            self.lines.append(line)
        except (RuntimeError, IndexError, ValueError):
            self.replay()

    def variables(self, letters="wv"):
        return [name for name in self.names if name[0] in letters and name[1:].isdigit()]

    def pick(self, *choices):
        return self.random.choice(choices)

    def variable(self):
        recent = self.variables()[-3:]
        name = self.pick(*self.variables(), *recent, *recent)
        return name, self.names[name]

    def fresh(self, letter="v"):
        self.count += 1
        return f"{letter}{self.count}"

    def values(self, shape):
        choices = [-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0] * 2
        if self.kind == "exact" and self.random.random() < 0.3:
            choices.append(self.pick(np.inf, -np.inf, np.nan))
        return np.reshape(self.random.choices(choices, k=int(np.prod(shape))), shape).tolist()

    def partner(self, x):
        """Something that broadcasts to x, and does not share its memory."""
        for name in self.random.sample(self.variables(), len(self.variables())):
            y = self.names[name]
            if y.shape == x.shape[x.ndim - y.ndim :] and self.random.random() < 0.6:
                shares = y.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
                return f"moved({name})" if shares else name
        return f"new({self.values(x.shape[self.pick(0, 0, 1) :])})"

    def index(self, x):
        def item(length):
            start, end = sorted(self.random.sample(range(length + 1), 2))
            return self.pick(":", f"{start}:{end}", f"{start}::2", f"{start - length}")

        items = [item(length) for length in x.shape]
        return ", ".join(items if set(items) - {":"} else [*items, "None"])

    def dim(self, x):
        return self.random.randrange(max(x.ndim, 1))

    def create(self):
        shape = self.pick((3, 4), (4, 3), (4,), (2, 3, 2), (1,), (5, 2), (3, 3))
        letter, word = self.pick(("w", "leaf"), ("v", "new"))
        return f"{self.fresh(letter)} = {word}({self.values(shape)})"

    def view(self):
        (name, x), new = self.variable(), self.fresh()
        forms = [f"{name}[{self.index(x)}]"] * 3 + [f"data({name})", f"{name}.detach()"]
        forms += [f"{name}.transpose(0, {self.dim(x)})", f"{name}.unsqueeze({self.dim(x)})"]
        forms += [f"{name}.squeeze()", f"{name}.expand(2, *{name}.shape)"]
        forms += [f"{name}.reshape({self.pick('-1', '2, -1', '-1, 3', '()')})"] * 3
        form = self.pick(*forms)
        if name in self.unwritable or "expand" in form:
            self.unwritable.add(new)
        return f"{new} = {form}"

    def expression(self, name, x):
        other, dim = self.partner(x), self.dim(x)
        forms = ["{x} + {y}", "{x} * {y}", "{y} - {x}", "{x} * -0.5", "{x} / 2", "moved({x})"]
        forms += ["{x}.sum({d})", "{x}.sum({d})", "{x}.cumsum({d})", "cat([{x}, {x} + 1], {d})"]
        if self.kind == "exact":
            forms += [
                "{x}.relu()",
                "{x}.clamp(-1, 1)",
                "{x}.data.amax({d})",
                "where({x} > 0, {x}, {y})",
            ]
            forms += ["{x}.sum({d}) / 0", "{x}.sum({d}) * inf", "{x}.masked_fill({x} < 0, -inf)"]
            forms += ["{x}.masked_fill({x} > 0, {y}.sum())"]
        if self.kind == "smooth":
            forms += ["{x}.tanh()", "{x}.mean({d})", "{x}.logsumexp({d})", "{x}.softmax({d})"]
            forms += ["({x} + (ones_like({x}) * -inf).triu(1)).softmax(-1)", "{x} @ {x}.T"]
            forms += ["{x}.var({d}, correction=0)"]
        if self.kind == "low":
            weight = self.pick(*self.variables("w"))
            forms += [f"low(F.linear, new({self.values(self.names[weight].shape)}), {weight})"] * 4
            forms += ["low(F.linear, {x}, {x})", f"low(F.linear, {{x}}, {weight})"]
        return self.pick(*forms).format(x=name, y=other, d=dim)

    def compute(self):
        """PyTorch gives a result its input's strides, which decide whether it can be reshaped."""
        name, x = self.variable()
        new, expression = self.fresh(), self.expression(name, x)
        line = f"{new} = {expression}"
        try:
            result = eval(expression, self.names)
        except (RuntimeError, IndexError):
            return ""
        if not result.is_contiguous():
            return f"{new} = moved({expression})"
        if result.requires_grad and self.random.random() < 0.15:
            line += f"; {new}.data = moved({new}.data * -2)"
        return line

    def write(self):
        name, x = self.variable()
        if name in self.unwritable:
            return ""
        index, other = self.index(x), self.partner(x)
        target = self.pick(name, name, f"data({name})")
        forms = [f"{target}.mul_(-2)", f"{target}.add_({other})", f"{target}.mul_({other})"]
        forms += [f"{target}.copy_({other})", f"{target}.fill_({other}.sum())"]
        forms += [f"{target}[{index}] = 0.5", f"{target}[{index}] += 1"]
        forms += [f"{target}[{index}] = {self.partner(eval(f'{name}[{index}]', self.names))}"]
        forms += [f"part({target}).mul_(2)"]
        if self.kind == "exact":
            forms += [f"{target}.clamp_(-1, 1)", f"{target}[{target} > 0] = -1"]
        return self.pick("", "", "with no_grad(): ") + self.pick(*forms)

    def differentiate(self):
        name, x = self.variable()
        weights = np.nan_to_num(self.values(x.shape), True, 1, 1, 1).tolist()
        loss = name if x.numel() == 1 else f"({name} * new({weights})).sum()"
        return f"backward({loss}, {self.pick(False, True)})"

    def change_gradient(self):
        name = self.pick(*self.variables("w"))
        mask = f"new({self.values(self.names[name].shape)})"
        forms = ["{g}.mul_(2)", "{g}.data = {g}.data * {m}", "{g} = {g} + {m}", "{g} = None"]
        forms += ["part({g}).mul_(-1)", "{g}.data[-1] = 1", "{g}[..., 0].zero_()"]
        line = self.pick(*forms).format(g=f"{name}.grad", m=mask)
        return line if self.names[name].grad is not None else ""

    def update(self):
        """As a step of training does, it first lets go of the results that have a history."""
        name = self.pick(*self.variables("w"))
        done = [v for v in self.variables("v") if self.names[v].requires_grad]
        lines = [f"see({v!r}, {v}); del {v}" for v in done]
        value = f"{name}.data * 0.5 + new({self.values(self.names[name].shape)})"
        step = self.pick(f"{name}.data = laid_like({value}, {name})", f"{name}.data -= 0.5")
        return "\n".join([*lines, step])

    def program(self):
        moves = [self.create, self.change_gradient, self.change_gradient, self.update]
        moves += [self.view, self.compute, self.write] * 5 + [self.differentiate] * 4
        self.attempt(f"{self.fresh('w')} = leaf({self.values((3, 4))})")
        while len(self.lines) < LINES:
            if line := self.pick(*moves)():
                self.attempt(line)
        self.lines += [f"see({name!r}, {name})" for name in self.variables()]
        self.lines += [f"see_gradient({name!r}, {name})" for name in self.variables("w")]
        self.replay()
        return "\n".join(self.lines), self.words.seen


def write_program(seed):
    writer = Writer(seed)
    (text, seen), (dtype, tolerance) = writer.program(), KINDS[writer.kind]
    return {"seed": seed, "text": text, "seen": seen, "dtype": dtype, "tolerance": tolerance}
