"""What help(), editors and error messages tell a user about the package."""

import functools
import inspect
import re
from pathlib import Path

import pytest

import gestalt as flow

ROOT = Path(__file__).parents[2]


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("gestalt")


def public_modules(module=flow):
    yield module
    for name, child in vars(module).items():
        is_child = inspect.ismodule(child) and child.__name__ == f"{module.__name__}.{name}"
        if is_child and (not name.startswith("_") or name == "_C"):
            yield from public_modules(child)


def public_callables():
    """The name, the name that it is reached by, and the object."""
    for module in public_modules():
        for name, thing in vars(module).items():
            if name.startswith("_") or not (inspect.isroutine(thing) or inspect.isclass(thing)):
                continue
            # What a module only imports for its own use is not part of its interface.
            is_package = hasattr(module, "__path__")
            if is_ours(thing) and (is_package or thing.__module__ == module.__name__):
                yield name, f"{module.__name__}.{name}", thing
            elif is_ours(thing) and thing.__module__.startswith("gestalt.nn._"):
                yield name, f"{module.__name__}.{name}", thing


def with_members():
    for name, path, thing in public_callables():
        yield name, path, thing
        for member, found in inspect.getmembers_static(thing) if inspect.isclass(thing) else ():
            found = getattr(found, "fget", getattr(found, "__func__", found))
            if not member.startswith("_") and inspect.isfunction(found) and is_ours(found):
                yield member, f"{path}.{member}", found


EVERYTHING = list(with_members())


def test_everything_has_its_own_name_a_docstring_and_typed_arguments():
    assert len(EVERYTHING) > 400
    faults = []
    for name, path, thing in EVERYTHING:
        if thing.__name__ != name:
            faults.append(f"{path} is named {thing.__name__}")
        if not thing.__doc__ or thing.__doc__.startswith(f"{name}("):
            faults.append(f"{path} has no docstring")
        if thing in (flow.Error, flow.dtype, flow.memory_format, flow.Size):  # as their bases
            continue
        signature = inspect.signature(thing)
        parameters = list(signature.parameters.values())
        is_method = inspect.isfunction(thing) and "." in thing.__qualname__
        if any(each.annotation is each.empty for each in parameters[is_method:]):
            faults.append(f"{path}{signature} has an argument with no type")
        if inspect.isfunction(thing) and signature.return_annotation is signature.empty:
            faults.append(f"{path} does not say what it gives")
    assert not faults


def test_a_wrong_keyword_names_the_function():
    takes_anything = flow.Error, flow.dtype, flow.Size, flow.nn.Identity
    takes_anything += (flow.utils.checkpoint.checkpoint,)
    for name, path, thing in EVERYTHING:
        if thing in takes_anything or thing in (flow.nn.Module, flow.optim.Optimizer):
            continue
        if path.endswith((".Function", "Function.forward", "Function.apply")):
            continue  # a subclass decides what these take
        owners = [base.__name__ for base in getattr(thing, "__mro__", ())] or [name]
        with pytest.raises(TypeError, match="no_such") as raised:
            thing(no_such=1)
        assert any(owner in str(raised.value) for owner in owners), path


def test_creation_options_are_spelled_out():
    for thing in flow.zeros, flow.nn.Linear:
        assert {"dtype", "placement", "sbp"} <= inspect.signature(thing).parameters.keys()


def test_a_wrong_type_names_the_function():
    with pytest.raises(TypeError, match="^Tensor.cumsum: 'str'"):
        flow.ones(2).cumsum("rows")
    with pytest.raises(TypeError, match="^functional.linear: a tensor is needed"):
        flow.nn.functional.linear(flow.ones(2), [[1.0, 2.0]])


def test_each_python_name_of_the_headers_exists():
    table = (ROOT / "python/core/bindings.c").read_text().partition("python_names[]")[2]
    names = set(re.findall(r', "([\w.]+)"', table)) - {"None", "grad_sbp"}  # a keyword
    assert len(names) > 100
    roots = vars(flow) | {"gestalt": flow, "functional": flow.nn.functional}
    for name in names:
        first, *rest = name.split(".")
        functools.reduce(getattr, rest, roots[first])


@pytest.mark.parametrize(
    "mistake, advice",
    [
        (lambda: flow.ones(2).item(), "^Tensor.item: .* Use Tensor.numpy"),
        (lambda: flow.ones(2, 2) @ flow.ones(2, 2).half(), "Use Tensor.to or autocast"),
        (lambda: flow.ones(2).backward(), "^Tensor.backward: "),
        (lambda: flow.ones(2).clamp(), "both bounds are None"),
        (lambda: flow.ones(2, requires_grad=True).zero_(), "gestalt.set_grad_enabled"),
        (lambda: flow.ones(1).expand(2).zero_(), "Tensor.clone"),
    ],
)
def test_a_remedy_names_the_python_call(mistake, advice):
    with pytest.raises(flow.Error, match=advice) as raised:
        mistake()
    assert "gt_" not in str(raised.value).lower()


def test_a_files_name_is_not_taken_for_a_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(flow.Error, match="^gestalt.load: .*gt_mean"):
        flow.load("gt_mean")
