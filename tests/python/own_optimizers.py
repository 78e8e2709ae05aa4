"""Optimisers as a user writes them, for PyTorch or for Gestalt."""


def define(library):
    class Lamb(library.optim.Optimizer):
        """It keeps a number, a local scalar, a row and a tensor like the parameter."""

        def __init__(self, params, lr=0.05, beta=0.8):
            super().__init__(params, {"lr": lr, "beta": beta})

        @library.no_grad()
        def step(self, closure=None):
            for group in self.param_groups:
                for p in (p for p in group["params"] if p.grad is not None):
                    state = self.state[p]
                    if not state:
                        state.update(count=0, step=library.tensor(0.0))
                        state.update(mean=library.zeros_like(p), rows=p.grad.square().sum(0))
                    state["count"] += 1
                    state["step"] += 1
                    state["mean"].mul_(group["beta"]).add_(p.grad, alpha=1 - group["beta"])
                    state["rows"].lerp_(p.grad.square().sum(0), 1 / state["count"])
                    update = state["mean"] / (state["rows"].sqrt() + 0.1)
                    rate = group["lr"] / state["step"].item() ** 0.5
                    p.data.add_(update * (p.norm() / (update.norm() + 1)), alpha=-rate)

    class Averaged(library.optim.AdamW):
        """It changes the gradients, and keeps state beside the library's, which it also reads."""

        def __init__(self, params, lr=0.05):
            super().__init__(params, lr=lr, weight_decay=0.1)

        @library.no_grad()
        def step(self, closure=None):
            parameters = [p for group in self.param_groups for p in group["params"]]
            for p in parameters:
                p.grad.clamp_(-0.1, 0.1)
            super().step()
            for p in parameters:
                state = self.state[p]
                state["sum"] = state.get("sum", 0) + state["exp_avg"]
                p.sub_(state["sum"] * 0.01)

    return Lamb, Averaged
