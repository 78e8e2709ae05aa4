"""Special functions, under the names of `torch.special`."""

from gestalt import _core
from gestalt._tensor import Operand, Tensor

digamma = Tensor.digamma
erf = Tensor.erf
erfc = Tensor.erfc
erfinv = Tensor.erfinv
exp2 = Tensor.exp2
expm1 = Tensor.expm1
log1p = Tensor.log1p
log_softmax = Tensor.log_softmax
logit = Tensor.logit
logsumexp = Tensor.logsumexp
round = Tensor.round
sinc = Tensor.sinc
softmax = Tensor.softmax
xlogy = Tensor.xlogy


def expit(input: Tensor) -> Tensor:
    """The same as `sigmoid`."""
    return _core.sigmoid(input)


def gammaln(input: Tensor) -> Tensor:
    """The same as `lgamma`."""
    return _core.lgamma(input)


def psi(input: Tensor) -> Tensor:
    """The same as `digamma`."""
    return _core.digamma(input)


def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function."""
    return _core.ndtr(input)


def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    return _core.ndtri(input)


def xlog1py(input: Operand, other: Operand) -> Tensor:
    """`input * log1p(other)`, which is 0 where `input` is 0, unless `other` is NaN."""
    return _core.xlog1py(input, other)
