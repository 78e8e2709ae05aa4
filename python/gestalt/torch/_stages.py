"""Pipeline stages for a PyTorch model. Gestalt's own stages do the work, on its own tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

import gestalt as flow
from gestalt._stages import Member, Stages, by_stages
from gestalt.torch._calls import Call
from gestalt.torch._masks import Mask
from gestalt.torch._tensor import GlobalTensor, first_global, mapped, refuse, to_global, wrap

# `transformers` collects these with hooks, and the last stage's pass would lack the earlier ones.
_COLLECTED = "output_router_logits", "output_hidden_states", "output_attentions"


class _Staged:
    """Stands in for a module's `_call_impl`, which runs its hooks and its `forward`."""

    def __init__(self, module: Any, member: Member) -> None:
        self.module, self.member = module, member
        member.fetches_constants = True  # layers of two kinds have two kinds of rotary angles

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        wrappers: dict[flow.Tensor, GlobalTensor] = {}

        def take(tensor: GlobalTensor) -> Any:
            if isinstance(tensor, Mask) and not tensor._is_made:
                return tensor.on_stage(self.member.stages.placements[self.member.stage])
            wrappers[tensor._global] = tensor
            return tensor._global

        def give(nest: Any) -> Any:
            return mapped(lambda t: wrappers[t] if t in wrappers else wrap(t), nest, flow.Tensor)

        def run(*given: Any) -> Any:
            positional, named = give(given)
            result = type(self.module)._call_impl(self.module, *positional, **named)
            return mapped(take, result, GlobalTensor)

        with flow.set_grad_enabled(torch.is_grad_enabled() and flow.is_grad_enabled()):
            return give(self.member.call(run, *mapped(take, (arguments, keywords), GlobalTensor)))


class Borrowing:
    """Stands in for the `forward` of a module whose tied weight lives on an earlier stage."""

    def __init__(self, module: Any, around: Callable[[Call], Call]) -> None:
        self.__wrapped__, self._around = module.forward, around

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._around(self.__wrapped__)(*arguments, **keywords)


def add_hook(module: Any, kind: str, method: Any) -> None:
    if kind == "around call":
        module._call_impl = _Staged(module, method.__self__)
    else:
        module.forward = Borrowing(module, method)


def drop(module: Any) -> None:
    if isinstance(module._call_impl, _Staged):
        del module._call_impl


def _stages_of(model: Any) -> Stages:
    for module in model.modules():
        if isinstance(module._call_impl, _Staged):
            return module._call_impl.member.stages
    if (parameter := first_global([*model.parameters()])) is None:
        raise ValueError("run_pipeline needs a model that has been passed to parallelize")
    return Stages([parameter.placement], [[]])


def run_pipeline(
    model: Any,
    micro_batches: Sequence[Any],
    loss: Callable[[Any, int], Any] | None = None,
    *,
    schedule: str = "1f1b",
    target_counts: Any = None,
    scaler: flow.amp.GradScaler | None = None,
) -> GlobalTensor:
    """`gestalt.run_pipeline` for a PyTorch model. With no stages, it accumulates gradients.

    A micro-batch is a mapping of keywords, a sequence of arguments, or one tensor. The model gives
    the mean loss, or a mapping that has it as "loss", or else `loss(output, micro_batch)` does.
    """
    stages = _stages_of(model)

    def call(number: int) -> Any:
        given = micro_batches[number]
        keywords = given if isinstance(given, Mapping) else {}
        for name in _COLLECTED if len(stages.placements) > 1 else ():
            if keywords.get(name, getattr(getattr(model, "config", None), name, False)):
                refuse(f"{name} in a pipeline", "only the last stage's layers would count")
        if isinstance(given, torch.Tensor | Mapping):
            return model(**given) if isinstance(given, Mapping) else model(given)
        return model(*given)

    def mean(output: Any, number: int) -> flow.Tensor:
        result = loss(output, number) if loss else output
        result = result.get("loss") if isinstance(result, Mapping) else result
        if not isinstance(result, GlobalTensor):
            raise TypeError("run_pipeline needs a loss. Give the model labels, or pass `loss`")
        return result._global

    if target_counts is not None:
        last = stages.placements[-1]
        whole = (flow.sbp.broadcast,) * last.ranks.ndim
        target_counts = to_global(target_counts, last, whole)._global
    with flow.set_grad_enabled(torch.is_grad_enabled() and flow.is_grad_enabled()):
        total = flow.pipeline_step(
            by_stages(stages, call, mean),
            stages.placements,
            len(micro_batches),
            schedule=schedule,
            target_counts=target_counts,
            scaler=scaler,
        )
    return wrap(total)
