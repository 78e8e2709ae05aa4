"""Batch norm over the local batches of all ranks."""

from typing import Any

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import Placement, refuse
from gestalt.nn import functional as F
from gestalt.nn._layers import _BatchNorm, _InstanceNorm
from gestalt.nn._module import Module
from gestalt.sbp import broadcast, partial_sum, split


class SyncBatchNorm(_BatchNorm):
    """Batch norm for DistributedDataParallel. Any batch norm does the same for a global tensor."""

    _dimensions = 2, 3, 4, 5

    def forward(self, input: Tensor) -> Tensor:
        """In training every rank calls it, and the statistics are those of all their batches."""
        if input.is_global or not self.training or _core.world_size() == 1:
            return super().forward(input)
        self._check(input)
        everywhere = Placement.all(input.device.type)
        own = [self.running_mean, self.running_var] if self.track_running_stats else [None, None]
        mean, variance = (t if t is None else t.to_global(everywhere, broadcast) for t in own)
        # The ranks' parameters are averaged, so each gets its share of the whole gradient.
        weight, bias = (
            t if t is None else (t / _core.world_size()).to_global(everywhere, partial_sum)
            for t in (self.weight, self.bias)
        )
        batch = input.to_global(everywhere, split(0))
        output = F.batch_norm(batch, mean, variance, weight, bias, True, self.momentum, self.eps)
        output = output.to_global(sbp=split(0)).to_local()
        if output.shape != input.shape:
            raise ValueError("SyncBatchNorm needs batches of one size on all ranks")
        for buffer, value in zip(own, (mean, variance), strict=True):
            if buffer is not None and value is not None:
                buffer.copy_(value.to_local())
        return output

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: None = None) -> Any:
        """Gives `module` with its batch norms replaced. They keep their very tensors."""
        refuse("convert_sync_batchnorm", process_group=process_group is not None)
        if isinstance(module, _BatchNorm) and not isinstance(module, _InstanceNorm):
            made = object.__new__(cls)
            vars(made).update(vars(module))
            return made
        for name, child in module._children():
            setattr(module, name, cls.convert_sync_batchnorm(child))
        return module
