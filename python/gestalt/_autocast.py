"""The scope of mixed precision."""

from collections.abc import Iterable
from contextlib import ContextDecorator
from typing import Any, Literal

from gestalt import _core
from gestalt._tensor import Tensor, unwrapped
from gestalt._types import DType, device, dtype_code, refuse

_SCALINGS = "tensor", "block"


def _has_weights(item: Any) -> bool:
    return hasattr(item, "parameters") or isinstance(unwrapped(item), Tensor)


class autocast(ContextDecorator):
    """Mixed precision, inside a `with` block or a decorated function.

    The default dtype is float16 on cuda and bfloat16 on cpu, and float32 switches it off.

    With `fp8`, the dtype is bfloat16 and linear layers multiply in FP8, apart from the modules or
    weights in `fp8_except`. Each operand has one scale, or with `fp8_scaling="block"` one for
    every 128 elements.
    """

    def __init__(
        self,
        device_type: str,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
        *,
        fp8: bool = False,
        fp8_except: Iterable[Any] = (),
        fp8_scaling: Literal["tensor", "block"] = "tensor",
    ) -> None:
        refuse("autocast", cache_enabled=cache_enabled is False)
        self._device, self._dtype = device(device_type).code, dtype_code(dtype)
        self._enabled = enabled and dtype != DType.float32
        if fp8 and self._enabled and dtype not in (None, DType.bfloat16):
            raise ValueError(f"autocast: fp8 needs the dtype bfloat16, not {dtype}")
        if fp8_scaling not in _SCALINGS:
            raise ValueError(f'autocast: fp8_scaling is "tensor" or "block", not {fp8_scaling!r}')
        self._fp8, self._scaling = fp8, _SCALINGS.index(fp8_scaling)
        is_one = _has_weights(fp8_except) or isinstance(fp8_except, str)
        self._exempt = [fp8_except] if is_one else list(fp8_except)
        if stray := [each for each in self._exempt if not _has_weights(each)]:
            raise TypeError(f"autocast: fp8_except takes modules and weights, not {stray[0]!r}")

    def __enter__(self) -> None:
        if self._enabled and self._fp8:
            groups = (e.parameters() if hasattr(e, "parameters") else [e] for e in self._exempt)
            weights = [unwrapped(weight) for group in groups for weight in group]
            _core.autocast_begin_fp8(self._device, weights, scaling=self._scaling)
        elif self._enabled:
            _core.autocast_begin(self._device, self._dtype)
        else:
            _core.autocast_begin_disabled(self._device)

    def __exit__(self, *exception: object) -> None:
        _core.autocast_end()
