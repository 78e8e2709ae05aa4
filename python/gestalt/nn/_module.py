"""Parameters, and the modules that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from gestalt import _core
from gestalt._modes import no_grad
from gestalt._tensor import Tensor
from gestalt._types import DeviceLike, DType, Flag, Placement, Sbps, refuse, warn
from gestalt._writing import restore


class Parameter(Tensor):
    """A leaf with a copy of the data, which a module that holds it counts among its own."""

    _is_parameter = True

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        leaf = _core.parameter(data) if requires_grad or data.is_floating_point() else data.clone()
        _core.swap(self, leaf.requires_grad_(requires_grad))


class IncompatibleKeys(NamedTuple):
    """The names that `load_state_dict` did not find, and those that it did not use."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _unique(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item


class Module:
    """Its parameters, buffers and submodules are its attributes, in the order they were set."""

    training = True
    _persistent: Mapping[str, bool] = {}  # for each buffer, whether state_dict has it
    forward: Callable[..., Any]

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.forward(*arguments, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name} is a parameter, so wrap its new value in nn.Parameter")
        if name in self._persistent and value is not None and _core.is_view(value):
            value = value.clone()  # a buffer must be writable, if only to be loaded
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that moves with the module and, if `persistent`, is saved with it."""
        self._persistent = {**self._persistent, name: persistent}
        setattr(self, name, tensor)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Sets the attribute `name` to a parameter."""
        if not isinstance(param, Parameter | None):
            warn(f"{name} is not an nn.Parameter, so it is neither trained, moved nor saved")
        setattr(self, name, param)

    def add_module(self, name: str, module: Module | None) -> None:
        """Sets the attribute `name` to a child module."""
        setattr(self, name, module)

    def _children(self) -> list[tuple[str, Module]]:
        return [(name, item) for name, item in vars(self).items() if isinstance(item, Module)]

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        yield prefix, self
        for name, child in self._children():
            yield from child._walk(f"{prefix}.{name}" if prefix else name)

    def _named_tensors(
        self, prefix: str = "", recurse: bool = True, saved: bool = False
    ) -> dict[str, Tensor]:
        """Parameters and buffers. One that is shared appears under each of its names."""
        return {
            f"{path}.{name}" if path else name: item
            for path, module in (self._walk(prefix) if recurse else [(prefix, self)])
            for name, item in vars(module).items()
            if isinstance(item, Parameter)
            or (
                item is not None
                and name in module._persistent
                and (module._persistent[name] or not saved)
            )
        }

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules that this one holds directly, with their names."""
        return _unique(self._children())

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all those inside it, with their dotted names."""
        return _unique(self._walk(prefix))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted name."""
        named = self._named_tensors(prefix, recurse).items()
        return _unique(pair for pair in named if isinstance(pair[1], Parameter))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its dotted name."""
        named = self._named_tensors(prefix, recurse).items()
        return _unique(pair for pair in named if not isinstance(pair[1], Parameter))

    def children(self) -> Iterator[Module]:
        """The modules that this one holds directly."""
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and all those inside it."""
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def state_dict(self, *, prefix: str = "") -> dict[str, Tensor]:
        """The parameters and buffers themselves, not copies."""
        return {prefix + name: t for name, t in self._named_tensors(saved=True).items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True
    ) -> IncompatibleKeys:
        """Keeps this module's layouts. A local tensor stands for the whole value."""
        own = self.state_dict()
        missing = [name for name in own if name not in state_dict]
        unexpected = [name for name in state_dict if name not in own]
        if strict and (missing or unexpected):
            raise _core.Error(f"load_state_dict: missing {missing}, unexpected {unexpected}")
        pairs = [(name, t, state_dict[name]) for name, t in own.items() if name in state_dict]
        for name, tensor, saved in pairs:
            if not isinstance(saved, Tensor):
                raise TypeError(f"load_state_dict: {name} is {type(saved)}, not a tensor")
            if tensor.shape != saved.shape:
                raise _core.Error(f"load_state_dict: {name} is {tensor.shape}, not {saved.shape}")
        for _, tensor, saved in pairs:
            restore(tensor, saved)
        return IncompatibleKeys(missing, unexpected)

    def _apply(self, convert: Callable[[Tensor], Tensor]) -> Self:
        """Each object stays the same, so tied weights stay tied."""
        with no_grad():
            for _, tensor in _unique(self._named_tensors().items()):
                if (converted := convert(tensor)) is not tensor:
                    tensor.data = converted
        return self

    def to_global(self, placement: Placement | None = None, sbp: Sbps | None = None) -> Self:
        """Gives every parameter and buffer this layout, in place."""
        return self._apply(lambda tensor: tensor.to_global(placement, sbp))

    def to_local(self) -> Self:
        """Replaces every parameter and buffer by this rank's part, in place."""
        return self._apply(Tensor.to_local)

    def to(
        self,
        *targets: DeviceLike | DType,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> Self:
        """Moves or converts the parameters and buffers in place. A dtype applies only to floats."""
        for target in targets:
            device, dtype = (device, target) if isinstance(target, DType) else (target, dtype)
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(f"a module can be converted only to a float dtype, not {dtype}")
        return self._apply(
            lambda t: t.to(device=device, dtype=dtype if t.is_floating_point() else None)
        )

    def cuda(self, device: DeviceLike = "cuda") -> Self:
        """Moves the parameters and buffers to this rank's GPU."""
        return self.to(device)

    def cpu(self) -> Self:
        """Moves the parameters and buffers to host memory."""
        return self.to("cpu")

    def half(self) -> Self:
        """Converts the float parameters and buffers to float16."""
        return self.to(DType.float16)

    def bfloat16(self) -> Self:
        """Converts the float parameters and buffers to bfloat16."""
        return self.to(DType.bfloat16)

    def float(self) -> Self:
        """Converts the float parameters and buffers to float32."""
        return self.to(DType.float32)

    def double(self) -> Self:
        """Converts the float parameters and buffers to float64."""
        return self.to(DType.float64)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module inside this one, and last on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: Flag = True) -> Self:
        """Sets `training` here and in every module inside, which dropout and batch norm read."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Thaws or freezes every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradient of every parameter."""
        refuse("zero_grad", set_to_none=not set_to_none)
        for parameter in self.parameters():
            parameter.grad = None

    def __repr__(self) -> str:
        lines = [f"({name}): {child}" for name, child in self._children()]
        lines += [f"{k}: {list(t.shape)}" for k, t in self._named_tensors(recurse=False).items()]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
        return f"{type(self).__name__}({body}" + ("\n)" if lines else ")")


class Graph:
    """OneFlow's static graph, which Gestalt lacks. Use `gestalt.capture`."""

    def __new__(cls, *arguments: object, **options: object) -> Self:
        raise NotImplementedError(
            "Gestalt has no nn.Graph. Write the step as an eager function, and wrap it in "
            "gestalt.capture to replay it as a CUDA graph"
        )
