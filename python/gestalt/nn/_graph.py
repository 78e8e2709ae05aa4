"""OneFlow's `nn.Graph`: a step that is described by a class, and replayed by `capture`."""

from __future__ import annotations

import functools
import glob
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from gestalt import _around_backward, _core
from gestalt._autocast import autocast
from gestalt._capture import capture
from gestalt._modes import no_grad, set_grad_enabled
from gestalt._nests import map_leaves, map_tensors, tensors_in, with_tensors
from gestalt._tensor import Tensor
from gestalt._types import DType, Native, refuse
from gestalt.amp import GradScaler
from gestalt.nn._module import Module
from gestalt.optim import Optimizer

_MOST_RECORDINGS = 8  # each has the memory of a step


class GraphConfig:
    """A graph's settings, which are fixed once it is in use."""

    def __init__(self) -> None:
        self._amp: DType | None = None
        self._zero, self._micro_batches, self._captures, self._is_fixed = 0, 1, True, False

    def __setattr__(self, name: str, value: object) -> None:
        if vars(self).get("_is_fixed"):
            raise _core.Error("a graph cannot be changed once it is in use. Make another")
        super().__setattr__(name, value)

    def enable_amp(self, mode: bool = True, *, dtype: DType = DType.float16) -> None:
        """Runs `build` under autocast to `dtype`."""
        self._amp = dtype if mode else None

    def enable_zero(
        self,
        mode: bool = True,
        *,
        stage: int = 2,
        shard_min_size: int = 1024,
        shard_restore_level: int = 1,
    ) -> None:
        """Shards global modules over mesh axis 0, as `parallelize` does, whatever their sizes."""
        if stage not in (1, 2, 3):
            raise ValueError(f"the stage of ZeRO is 1, 2 or 3, not {stage}")
        self._zero = stage if mode else 0

    def set_gradient_accumulation_steps(self, value: int) -> None:
        """Cuts the inputs into this many micro-batches, whose gradients are averaged.

        Their outputs are joined along dimension 0, so a loss becomes a vector.
        """
        if value < 1:
            raise ValueError(f"there must be at least 1 step, not {value}")
        self._micro_batches = value

    def enable_capture(self, mode: bool = True) -> None:
        """With False, `build` runs at every call, and may do what a captured step may not."""
        self._captures = mode

    def allow_fuse_model_update_ops(self, mode: bool = True) -> None:
        """Changes nothing, since an optimiser's step is always fused."""

    def allow_fuse_add_to_output(self, mode: bool = True) -> None:
        """Changes nothing, since fusion is not a setting of one graph."""

    def allow_fuse_cast_scale(self, mode: bool = True) -> None:
        """Changes nothing, since fusion is not a setting of one graph."""


def _form(leaf: object) -> object:
    """What must stay the same for a recording to apply."""
    if isinstance(leaf, Tensor):
        return leaf.shape, leaf.dtype, _core.layout_of(leaf)
    if not isinstance(leaf, int | float | str | DType | None):
        raise TypeError(
            f"a graph takes and gives tensors, numbers, strings and None, in lists, tuples and "
            f"dictionaries, but not {type(leaf).__name__}"
        )
    return leaf


def _forms(nest: Any) -> str:
    return repr(map_leaves(_form, nest))


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()


@no_grad()
def _overwrite(nest: Any, source: Any) -> None:
    for tensor, value in zip(tensors_in(nest), tensors_in(source), strict=True):
        tensor.copy_(value)


def _record(step: Callable[[Any], Any], example: Any) -> Callable[[Any], Any]:
    """Captures `step`, with inputs and outputs in tensors that outlive the capture."""
    inputs, outputs = map_tensors(_copy, example), list[Any]()

    @capture
    def captured() -> None:
        results = step(inputs)
        forms = _forms(results)
        if not outputs:
            outputs.extend([map_tensors(_copy, results), forms])
        elif forms == outputs[1]:
            _overwrite(outputs[0], results)
        else:
            raise _core.Error("`build` must make the same calls every time, but its outputs differ")

    def replay(given: Any) -> Any:
        _overwrite(inputs, given)
        try:
            captured()
        except _core.Error as error:
            error.add_note("To run an nn.Graph without capturing it: config.enable_capture(False)")
            raise
        return map_tensors(_copy, outputs[0])

    return replay


def _micro_batch(tensor: Tensor, index: int, count: int) -> Tensor:
    if count == 1 or not tensor.ndim:
        return tensor
    if len(tensor) % count:
        raise ValueError(f"{count} steps of accumulation do not divide a batch of {len(tensor)}")
    rows = tensor.narrow(0, index * len(tensor) // count, len(tensor) // count)
    return rows.to_global(sbp=tensor.sbp) if tensor.is_global else rows


def _join(*parts: Tensor) -> Tensor:
    return _core.concat(parts, 0) if parts[0].ndim else _core.stack(parts, 0)


class Graph(Native):
    """A subclass sets its modules as attributes, and defines `build`. A call then runs one step.

    With an optimiser, `build` calls `backward`, and the graph does the rest of the step. It is
    captured once for each form of its inputs, so `build` must keep to the rules of `capture`.
    Modules train or evaluate as they did at the first call. Outputs are copies with no history.
    """

    def __init__(self) -> None:
        self.config = GraphConfig()
        self._optimizers: list[Optimizer] = []
        self._schedulers: list[Any] = []
        self._scaler = GradScaler(enabled=False)
        self._modes: list[tuple[Module, bool]] | None = None
        self._recordings: dict[str, Callable[[Any], Any]] = {}  # the latest used is last

    def build(self, *inputs: Any) -> Any:
        """The step, from the arguments of a call to its results."""
        raise NotImplementedError("a subclass of nn.Graph must define `build`, the step to capture")

    def add_optimizer(
        self, optim: Optimizer, *, lr_sch: Any = None, is_sparse: bool = False
    ) -> None:
        """Has each call step `optim`, drop the gradients, and then step the scheduler `lr_sch`."""
        refuse("add_optimizer", is_sparse=is_sparse)
        self.config._is_fixed = False  # which is refused if it is fixed
        self._optimizers.append(optim)
        self._schedulers += [] if lr_sch is None else [lr_sch]

    def set_grad_scaler(self, grad_scaler: GradScaler) -> None:
        """Has the graph scale the loss, and skip a step whose gradients overflow."""
        self.config._is_fixed = False
        self._scaler = grad_scaler

    @property
    def training(self) -> bool:
        """Whether the graph has an optimiser."""
        return bool(self._optimizers)

    def _modules(self) -> dict[str, Module]:
        return {name: item for name, item in vars(self).items() if isinstance(item, Module)}

    def _root(self) -> Module:
        root = Module()
        for number, module in enumerate(self._modules().values()):
            root.add_module(str(number), module)
        return root

    def _fix(self) -> None:
        """Applies the settings, before the optimisers first see the parameters."""
        from gestalt._plan import parallelize

        if "config" not in vars(self):
            raise _core.Error("a subclass of nn.Graph must call super().__init__()")
        if self.config._is_fixed:
            return
        tensors = (root := self._root())._named_tensors() if self.config._zero else {}
        if places := {tensor.placement for tensor in tensors.values() if tensor.is_global}:
            if len(places) > 1 or any(tensor.is_local for tensor in tensors.values()):
                raise NotImplementedError("enable_zero needs all the modules on one placement")
            plan = {glob.escape(name): tensor.sbp for name, tensor in tensors.items()}
            parallelize(root, places.pop(), plan, zero=self.config._zero)
        self.config._is_fixed = True

    @contextmanager
    def _settings(self, inputs: Any) -> Iterator[None]:
        root = self._root()
        present = [(module, module.training) for module in root.modules()]
        self._modes = self._modes or present
        with ExitStack() as stack:
            stack.enter_context(set_grad_enabled(self.training))
            for device in {t.device.type for t in [*root.parameters(), *tensors_in(inputs)]}:
                if self.config._amp:
                    stack.enter_context(autocast(device, self.config._amp))
            for module, mode in present:
                stack.callback(setattr, module, "training", mode)
            for module, mode in self._modes:
                module.training = mode
            yield

    def _drop_gradients(self) -> None:
        for optimizer in self._optimizers:
            optimizer.zero_grad()

    def _step(self, inputs: Any) -> Any:
        count, results = self.config._micro_batches, []

        def scale(loss: Tensor) -> Tensor:
            return self._scaler.scale(loss / count if count > 1 else loss)

        for index in range(count):
            cut = functools.partial(_micro_batch, index=index, count=count)
            arguments, options = map_tensors(cut, inputs)
            with self._settings(inputs), _around_backward.adjusted(scale, index < count - 1):
                results.append(map_tensors(Tensor.detach, self.build(*arguments, **options)))
        if count > 1:
            outputs = with_tensors(results[0], [*map(_join, *map(tensors_in, results))])
        else:
            outputs = map_tensors(_copy, results[0])  # the step may write to what they view
        for optimizer in self._optimizers:
            self._scaler.step(optimizer)
        self._scaler.update()
        self._drop_gradients()
        if self.training:
            self._root().zero_grad()  # of parameters that no optimiser has
        return outputs

    def _recording(self, inputs: Any) -> Callable[[Any], Any]:
        # With no cycle, the collector cannot destroy a capture in the middle of another.
        me, forms, kept = weakref.proxy(self), _forms(inputs), self._recordings
        kept[forms] = kept.pop(forms) if forms in kept else _record(lambda x: me._step(x), inputs)
        if len(kept) > _MOST_RECORDINGS:
            del kept[next(iter(kept))]
        return kept[forms]

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self._fix()
        self._drop_gradients()
        inputs = arguments, options
        outputs = self._recording(inputs)(inputs) if self.config._captures else self._step(inputs)
        for scheduler in self._schedulers:
            scheduler.step()
        return outputs

    def _parts(self) -> dict[str, Any]:
        self._fix()
        parts: dict[str, Any] = self._modules() | {"_scaler": self._scaler}
        parts |= {f"_optimizers.{i}": each for i, each in enumerate(self._optimizers)}
        return parts | {f"_schedulers.{i}": each for i, each in enumerate(self._schedulers)}

    def state_dict(self) -> dict[str, Tensor]:
        """The state of the modules, optimisers, schedulers and scaler, flat so `save` takes it."""
        parts = self._parts().items()
        return {f"{name}.{key}": t for name, part in parts for key, t in part.state_dict().items()}

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True) -> None:
        """Takes what `state_dict` gave. Without `strict`, a part with no state is left alone."""
        if strict and (odd := sorted(self.state_dict().keys() ^ state_dict.keys())):
            raise _core.Error(f"load_state_dict: {odd} are missing or unexpected")
        for name, part in self._parts().items():
            start = f"{name}."
            if own := {k[len(start) :]: t for k, t in state_dict.items() if k.startswith(start)}:
                part.load_state_dict(own, *[strict] * isinstance(part, Module))
