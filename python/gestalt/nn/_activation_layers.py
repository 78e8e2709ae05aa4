"""The layers of the less common activations, of distances, and of the bilinear form."""

from typing import Unpack

from gestalt._creation import full
from gestalt._options import Options, takes_options
from gestalt._tensor import Tensor
from gestalt._types import DType
from gestalt.nn import functional as F
from gestalt.nn._function_layers import _Function
from gestalt.nn._layers import _Weighted
from gestalt.nn._module import Module, Parameter

__all__ = [
    "Bilinear",
    "CELU",
    "CosineSimilarity",
    "ELU",
    "GLU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "Mish",
    "PReLU",
    "PairwiseDistance",
    "RReLU",
    "ReLU6",
    "SELU",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanhshrink",
    "Threshold",
]


class LeakyReLU(_Function, function=F.leaky_relu):
    """Applies `functional.leaky_relu`."""

    negative_slope: float = 0.01
    inplace: bool = False


class RReLU(_Function, function=F.rrelu):
    """Applies `functional.rrelu`, with random slopes in training."""

    lower: float = 1 / 8
    upper: float = 1 / 3
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        """Keeps the shape."""
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class ELU(_Function, function=F.elu):
    """Applies `functional.elu`."""

    alpha: float = 1.0
    inplace: bool = False


class CELU(_Function, function=F.celu):
    """Applies `functional.celu`."""

    alpha: float = 1.0
    inplace: bool = False


class SELU(_Function, function=F.selu):
    """Applies `functional.selu`."""

    inplace: bool = False


class Mish(_Function, function=F.mish):
    """Applies `functional.mish`."""

    inplace: bool = False


class Hardtanh(_Function, function=F.hardtanh):
    """Applies `functional.hardtanh`."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False


class ReLU6(_Function, function=F.relu6):
    """Applies `functional.relu6`."""

    inplace: bool = False


class Hardsigmoid(_Function, function=F.hardsigmoid):
    """Applies `functional.hardsigmoid`."""

    inplace: bool = False


class Hardswish(_Function, function=F.hardswish):
    """Applies `functional.hardswish`."""

    inplace: bool = False


class Threshold(_Function, function=F.threshold):
    """Applies `functional.threshold`."""

    threshold: float
    value: float
    inplace: bool = False


class Softplus(_Function, function=F.softplus):
    """Applies `functional.softplus`."""

    beta: float = 1.0
    threshold: float = 20.0


class LogSigmoid(_Function, function=F.logsigmoid):
    """Applies `functional.logsigmoid`."""


class Softsign(_Function, function=F.softsign):
    """Applies `functional.softsign`."""


class Tanhshrink(_Function, function=F.tanhshrink):
    """Applies `functional.tanhshrink`."""


class Hardshrink(_Function, function=F.hardshrink):
    """Applies `functional.hardshrink`."""

    lambd: float = 0.5


class Softshrink(_Function, function=F.softshrink):
    """Applies `functional.softshrink`."""

    lambd: float = 0.5


class GLU(_Function, function=F.glu):
    """Applies `functional.glu`."""

    dim: int = -1


class Softmin(_Function, function=F.softmin):
    """Applies `functional.softmin`."""

    dim: int


class CosineSimilarity(_Function, function=F.cosine_similarity):
    """Applies `functional.cosine_similarity`."""

    dim: int = 1
    eps: float = 1e-8


class PairwiseDistance(_Function, function=F.pairwise_distance):
    """Applies `functional.pairwise_distance`."""

    p: float = 2.0
    eps: float = 1e-6
    keepdim: bool = False


class PReLU(Module):
    """`functional.prelu`, with one slope in all or one for each channel."""

    @takes_options
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, **options: Unpack[Options]
    ) -> None:
        self.num_parameters, self.init = num_parameters, init
        options["dtype"] = options.get("dtype") or DType.float32
        self.weight = Parameter(full(num_parameters, init, **options))

    def reset_parameters(self) -> None:
        """Sets every slope to `init`."""
        self.weight.data.fill_(self.init)

    def forward(self, input: Tensor) -> Tensor:
        """The channels are dimension 1."""
        return F.prelu(input, self.weight)


class Bilinear(_Weighted):
    """`functional.bilinear`, with a weight [out_features, in1_features, in2_features]."""

    @takes_options
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        **options: Unpack[Options],
    ) -> None:
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self._create((out_features, in1_features, in2_features), out_features, bias, options)

    def _fan_in(self) -> int:
        return self.in1_features

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        """From [..., in1_features] and [..., in2_features] to [..., out_features]."""
        return F.bilinear(input1, input2, self.weight, self.bias)
