"""Parameters, and the modules that hold them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from gestalt import _core
from gestalt._modes import no_grad
from gestalt._tensor import Tensor
from gestalt._types import (
    DeviceLike,
    DType,
    Flag,
    MemoryFormat,
    Placement,
    Sbps,
    check_format,
    refuse,
    warn,
)
from gestalt._writing import restore
from gestalt.nn._hooks import Hook, Hooks
from gestalt.nn._members import Members, members


class Parameter(Tensor):
    """A leaf with a copy of the data, which a module that holds it counts among its own."""

    _is_parameter = True

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        data = Tensor() if data is None else data
        leaf = _core.parameter(data) if requires_grad or data.is_floating_point() else data.clone()
        _core.swap(self, leaf.requires_grad_(requires_grad))


class Buffer(Tensor):
    """A copy of the data, which becomes a buffer of the module that it is assigned to."""

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        _core.swap(self, Tensor() if data is None else data.detach().clone())
        self.persistent = persistent


class IncompatibleKeys(NamedTuple):
    """The names that `load_state_dict` did not find, and those that it did not use."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _unique(named: Iterable[tuple[str, Any]], on: bool = True) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, item in named:
        if id(item) not in seen or not on:
            seen.add(id(item))
            yield name, item


def _inner_first(hooks: list[tuple[Hook, Module, str]]) -> list[tuple[Hook, Module, str]]:
    return sorted(hooks, key=lambda entry: -entry[2].count("."))


class Module:
    """Its parameters, buffers and submodules are its attributes, in the order they were set."""

    training = True
    _persistent: Mapping[str, bool] = {}  # for each buffer, whether state_dict has it
    _own_hooks: Hooks | None = None
    _ignored_keys: tuple[str, ...] = ()  # what PyTorch's layer saves, and this one does not keep
    forward: Callable[..., Any]

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self._own_hooks:
            return self._own_hooks.call(self, arguments, options)
        return self.forward(*arguments, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name} is a parameter, so wrap its new value in nn.Parameter")
        if isinstance(value, Buffer) and name not in self._persistent:
            self._persistent = {**self._persistent, name: value.persistent}
        if name in self._persistent and value is not None and _core.is_view(value):
            value = value.clone()  # a buffer must be writable, if only to be loaded
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in self._persistent:
            self._persistent = {k: saved for k, saved in self._persistent.items() if k != name}

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that moves with the module and, if `persistent`, is saved with it."""
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"the buffer {name} must be a tensor, not {type(tensor).__name__}")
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

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as `add_module`."""
        self.add_module(name, module)

    @members
    def _modules(self) -> Members:
        return Members(self, lambda _, item: isinstance(item, Module), self.add_module)

    @members
    def _parameters(self) -> Members:
        return Members(self, lambda _, item: isinstance(item, Parameter), self.register_parameter)

    @members
    def _buffers(self) -> Members:
        def add(name: str, tensor: Tensor | None) -> None:
            self.register_buffer(name, tensor, self._persistent.get(name, True))

        return Members(self, lambda name, _: name in self._persistent, add)

    def _find(self, target: str, kind: Any, noun: str) -> Any:
        found = functools.reduce(getattr, target.split(".") if target else [], self)
        if not isinstance(found, kind):
            raise AttributeError(f"{target!r} is not a {noun}, but {type(found).__name__}")
        return found

    def get_submodule(self, target: str) -> Any:
        """The module with this dotted name. The empty name is this module's."""
        return self._find(target, Module, "module")

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts `module` under a dotted name. With `strict`, one must be there already."""
        path, _, name = target.rpartition(".")
        if not name or not isinstance(module, Module):
            raise ValueError("set_submodule needs a name and a module")
        parent = self.get_submodule(path)
        if strict or getattr(parent, name, None) is not None:
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        parameter: Parameter = self._find(target, Parameter, "parameter")
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with this dotted name."""
        path, _, name = target.rpartition(".")
        buffer: Tensor | None = self.get_submodule(path)._buffers.get(name)
        if buffer is None:
            raise AttributeError(f"{target!r} is not a buffer")
        return buffer

    def _add_hook(self, occasion: str, hook: Callable[..., Any], **how: bool) -> Hook:
        self._own_hooks = self._own_hooks or Hooks()
        return self._own_hooks.add(occasion, hook, **how)

    def _hooks_inside(self, occasion: str, prefix: str = "") -> list[tuple[Hook, Module, str]]:
        """Each with its module, and with what the names of that module's tensors begin."""
        return [
            (hook, module, f"{prefix}{path}." if path else prefix)
            for path, module in self._walk()
            for hook in (module._own_hooks.on(occasion) if module._own_hooks else ())
        ]

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Calls `hook(module, args)` before `forward`. It may give other arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may give both.
        """
        return self._add_hook("before forward", hook, prepend=prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> Hook:
        """Calls `hook(module, args, output)` after `forward`. It may give another output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it is
        called after an exception too.
        """
        return self._add_hook(
            "after forward", hook, prepend=prepend, with_kwargs=with_kwargs, always_call=always_call
        )

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> Hook:
        """Calls `hook(module, grad_output)` before the module's part of a backward pass.

        `grad_output` is a tuple with an entry for each output, and the hook may give another.
        """
        return self._add_hook("before backward", hook, prepend=prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Hook:
        """Calls `hook(module, grad_input, grad_output)` once the inputs' gradients are known.

        `grad_input` has an entry for each positional argument, and the hook may give another.
        """
        return self._add_hook("after backward", hook, prepend=prepend)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Calls `hook(module, prefix, keep_vars)` before a state_dict is made."""
        return self._add_hook("before saving", hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Calls `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict."""
        return self._add_hook("after saving", hook)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Lets `hook` edit a copy of what `load_state_dict` was given, before anything is loaded.

        Its arguments are `module, state_dict, prefix, local_metadata, strict, missing_keys,
        unexpected_keys, error_msgs`.
        """
        return self._add_hook("before loading", hook)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        """Calls `hook(module, incompatible_keys)` once `load_state_dict` has loaded."""
        return self._add_hook("after loading", hook)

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

    def named_modules(
        self, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all those inside it, with their dotted names."""
        return _unique(self._walk(prefix), remove_duplicate)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names, by default each once."""
        named = self._named_tensors(prefix, recurse).items()
        return _unique((p for p in named if isinstance(p[1], Parameter)), remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names, by default each once."""
        named = self._named_tensors(prefix, recurse).items()
        return _unique((p for p in named if not isinstance(p[1], Parameter)), remove_duplicate)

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

    def state_dict(
        self,
        *,
        destination: dict[str, Tensor] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Tensor]:
        """The parameters and buffers themselves, not copies, whatever `keep_vars` says."""
        for hook, module, start in self._hooks_inside("before saving", prefix):
            hook.function(module, start, keep_vars)
        state = {} if destination is None else destination
        state.update((prefix + name, t) for name, t in self._named_tensors(saved=True).items())
        for hook, module, start in _inner_first(self._hooks_inside("after saving", prefix)):
            hook.function(module, state, start, {})
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Keeps this module's layouts. A local tensor stands for the whole value.

        With `assign`, each tensor takes the dtype, device and layout of the one that is given.
        """
        given, errors = dict(state_dict), list[str]()
        missing, unexpected = keys = IncompatibleKeys([], [])
        hooks = self._hooks_inside("before loading")
        for hook, module, start in hooks:
            hook.function(module, given, start, {}, strict, missing, unexpected, errors)
        # A hook for loading undoes what a hook for saving did, and so gives the plain names.
        own = self._named_tensors(saved=True) if hooks else self.state_dict()
        ignored = {
            f"{path}.{name}" if path else name
            for path, module in self._walk()
            for name in module._ignored_keys
        }
        missing += [name for name in own if name not in given]
        unexpected += [name for name in given if name not in own]
        if strict and (missing or not ignored.issuperset(unexpected)):
            errors.append(f"missing {missing}, unexpected {unexpected}")
        if errors:
            raise _core.Error(f"load_state_dict: {'; '.join(errors)}")
        pairs = [(name, t, given[name]) for name, t in own.items() if name in given]
        for name, tensor, saved in pairs:
            if not isinstance(saved, Tensor):
                raise TypeError(f"load_state_dict: {name} is {type(saved)}, not a tensor")
            if tensor.shape != saved.shape:
                raise _core.Error(f"load_state_dict: {name} is {tensor.shape}, not {saved.shape}")
        for _, tensor, saved in pairs:
            if assign:
                tensor.data = saved.detach()
            else:
                restore(tensor, saved)
        for hook, module, _ in _inner_first(self._hooks_inside("after loading")):
            hook.function(module, keys)
        return keys

    def _apply(self, convert: Callable[[Tensor], Tensor]) -> Self:
        """Each object stays the same, so tied weights stay tied."""
        tensors = [tensor for _, tensor in _unique(self._named_tensors().items())]
        with no_grad():
            for tensor in tensors:
                if (converted := convert(tensor)) is not tensor:
                    tensor.data = converted
        _core.set_gather_order(tensors)
        return self

    def to_global(self, placement: Placement | None = None, sbp: Sbps | None = None) -> Self:
        """Gives every parameter and buffer this layout, in place."""
        return self._apply(lambda tensor: tensor.to_global(placement, sbp))

    def to_local(self) -> Self:
        """Replaces every parameter and buffer by this rank's part, in place."""
        return self._apply(Tensor.to_local)

    def to(
        self,
        *targets: DeviceLike | DType | Tensor,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> Self:
        """Moves or converts the parameters and buffers in place. A dtype applies only to floats."""
        check_format(memory_format)
        for target in targets:
            if isinstance(target, Tensor):
                device, dtype = target.device, target.dtype
            else:
                device, dtype = (device, target) if isinstance(target, DType) else (target, dtype)
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(f"a module can be converted only to a float dtype, not {dtype}")
        return self._apply(
            lambda t: t.to(device=device, dtype=dtype if t.is_floating_point() else None)
        )

    def to_empty(self, *, device: DeviceLike) -> Self:
        """The same as `to(device)`, since a meta tensor's values are known."""
        return self.to(device)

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

    def type(self, dst_type: DType) -> Self:
        """Converts every parameter and buffer, even those that are not floats."""
        return self._apply(lambda tensor: tensor.to(dtype=dst_type))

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

    def extra_repr(self) -> str:
        """What a subclass adds to its printed form."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        lines += [f"({name}): {child}" for name, child in self._children()]
        lines += [f"{k}: {list(t.shape)}" for k, t in self._named_tensors(recurse=False).items()]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
        return f"{type(self).__name__}({body}" + ("\n)" if lines else ")")
