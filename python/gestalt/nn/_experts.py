"""Mixtures of experts."""

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import DType, refuse
from gestalt.nn._fused import Activation, activation_code

__all__ = ["grouped_mm", "mixture_of_experts"]


def grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: DType | None = None,
) -> Tensor:
    """Multiplies each group of the rows of `mat_a` [M, K] by its matrix in `mat_b` [G, K, N].

    `offs` [G] has the row at which each group ends, and rows after the last give zeros. If `mat_b`
    is a matrix, the groups are its columns for `mat_a` [G, M, K], and its rows for `mat_a` [M, K].
    """
    refuse("grouped_mm", bias=bias is not None, out_dtype=out_dtype not in (None, mat_a.dtype))
    return _core.grouped_mm(mat_a, mat_b, offs)


def mixture_of_experts(
    input: Tensor,
    choices: Tensor,
    weights: Tensor,
    gate_up: Tensor,
    down: Tensor,
    *,
    activation: Activation = "silu",
) -> Tensor:
    """Gives each token the weighted sum of its chosen experts' `down(silu(gate(x)) * up(x))`.

    `input` is [..., width], and `choices` and `weights` are [..., k]. `gate_up` is
    [experts, 2 * hidden, width] with the gate's rows first, or [experts, 2, hidden, width].
    `down` is [experts, width, hidden]. No token is dropped.
    """
    return _core.mixture_of_experts(
        input, choices, weights, gate_up, down, activation=activation_code(activation)
    )
