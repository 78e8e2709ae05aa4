"""The experts of a `transformers` model, as one op."""

from typing import Any

import torch

import gestalt as flow
from gestalt.torch._calls import carried

_ACTIVATIONS = {"SiLU": "silu", "SiLUActivation": "silu", "silu": "silu", "ReLU": "relu"}
_ACTIVATIONS |= {"GELUActivation": "gelu", "GELUTanh": "gelu_tanh"}
_mixture = carried("mixture_of_experts", flow.nn.functional.mixture_of_experts)


def are_experts(module: Any) -> bool:
    """`transformers` gives such a module attributes that say what it computes."""
    return hasattr(module, "is_concatenated")


def _activation(module: Any) -> str | None:
    """None if the op cannot serve. The module then keeps its own code, and its `grouped_mm`."""
    is_gated = module.has_gate and module._apply_gate.__name__ == "_default_apply_gate"
    has_more = module.has_bias or getattr(module, "has_post_expert_norm", False)
    if not is_gated or has_more or not module.is_concatenated or not hasattr(module, "act_fn"):
        return None
    return _ACTIVATIONS.get(getattr(module.act_fn, "__name__", type(module.act_fn).__name__))


class Mixture:
    """Stands in for the module's `forward`."""

    def __init__(self, module: Any) -> None:
        self.__wrapped__, self._module = module.forward, module

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if activation := _activation(self._module):
            return self._mixed(activation, *arguments, **keywords)
        return self.__wrapped__(*arguments, **keywords)

    def _mixed(
        self, activation: str, hidden_states: Any, top_k_index: Any, top_k_weights: Any
    ) -> Any:
        matrices = self._module.gate_up_proj, self._module.down_proj
        if self._module.is_transposed:
            matrices = tuple(torch.transpose(each, 1, 2) for each in matrices)
        routed = hidden_states, top_k_index, top_k_weights
        return _mixture(*routed, *matrices, activation=activation).to(hidden_states.dtype)
