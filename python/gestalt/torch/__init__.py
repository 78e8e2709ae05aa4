"""Runs unmodified PyTorch models on global tensors. This is the only part that needs PyTorch."""

from gestalt.torch import _autograd as _autograd, _table as _table
from gestalt.torch._models import (
    parallelize as parallelize,
    tensor_parallel_plan as tensor_parallel_plan,
)
from gestalt.torch._stages import run_pipeline as run_pipeline
from gestalt.torch._tensor import (
    GlobalTensor as GlobalTensor,
    to_global as to_global,
    whole as whole,
)
