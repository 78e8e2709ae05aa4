"""The extension gestalt._core: a Python function for each C function that the package calls.

A C parameter becomes a positional argument. A pointer and its count are one list, a small struct is
its fields, and an options struct is its fields as keywords. A `gt_tensor *` at the end is a further
result, and anywhere else it is both an argument and a further result.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from generator.headers import NOTICE, Api, Function, HeaderError, Variable
from generator.package import python_names

MOST_ARGUMENTS, MOST_RESULTS = 32, 6  # as in binding.h


@dataclass(frozen=True)
class Kind:
    """How a value crosses the border: its enumerator in core.h, and its types in Python."""

    name: str
    member: str
    takes: str
    gives: str


TENSOR = Kind("TENSOR", "tensor", "Operand | None", "Tensor")
INTEGER = Kind("INTEGER", "integer", "int", "int")
FLAG = Kind("FLAG", "integer", "bool", "bool")
REAL = Kind("REAL", "real", "float", "float")
TEXT = Kind("TEXT", "text", "str | bytes", "str")
ADDRESS = Kind("ADDRESS", "address", "int", "int")
SHAPE = Kind("SHAPE", "shape", "Ints | None", "tuple[int, ...]")
LAYOUT = Kind("LAYOUT", "layout", "Layout", "Layout")
OBJECT = Kind("OBJECT", "object", "Any", "Any")
LISTS = {
    "const gt_tensor *": Kind("TENSORS", "list", "Iterable[Tensor | None]", ""),
    "const gt_named_tensor *": Kind("NAMED_TENSORS", "list", "Iterable[tuple[str, Tensor]]", ""),
}
KINDS = {
    **dict.fromkeys(["int", "int64_t", "uint64_t", "size_t"], INTEGER),
    **dict.fromkeys(["gt_shape", "gt_dims", "const int64_t *", "int64_t[2]"], SHAPE),
    **dict.fromkeys(["gt_placement", "void *", "const void *", "int64_t *"], ADDRESS),
    "gt_tensor": TENSOR,
    "bool": FLAG,
    "double": REAL,
    "const char *": TEXT,
    "gt_layout": LAYOUT,
    "PyObject *": OBJECT,
}


@dataclass
class Binding:
    function: Function
    arguments: list[tuple[str, Kind]] = field(default_factory=list)
    positional: int = 0
    results: list[Kind] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)


def kind_of(api: Api, c_type: str) -> Kind | None:
    handle = re.fullmatch(r"(?:const )?(gt_\w+) \*", c_type)
    if handle and handle[1] not in api.structs and handle[1] not in api.enums:
        return ADDRESS
    return INTEGER if c_type in api.enums else KINDS.get(c_type)


def take(api: Api, binding: Binding, given: Variable) -> str:
    """Adds the arguments for a C value, and gives the expression that makes it from them."""
    kind = kind_of(api, given.type)
    if not kind and given.type in api.structs:
        members = ", ".join(take(api, binding, member) for member in api.structs[given.type])
        return f"({given.type}){{{members}}}"
    if not kind:
        raise HeaderError(f"{binding.function.name}: Python cannot pass a {given.type}")
    value = f"in[{len(binding.arguments)}].{kind.member}"
    binding.arguments.append((given.name, kind))
    if given.type == "int64_t[2]":
        return f"{{{value}.dims[0], {value}.dims[1]}}"
    if kind is INTEGER and given.type != "int64_t":
        return f"({given.type}){value}"
    return f"{value}.dims" if given.type == "const int64_t *" else value


def take_options(api: Api, binding: Binding, struct: str) -> str:
    usable = [each for each in api.structs[struct][1:] if kind_of(api, each.type)]
    members = "".join(f",\n      .{each.name} = {take(api, binding, each)}" for each in usable)
    return f"GT_OPTIONS({struct}{members})" if usable else "NULL"


def give(api: Api, binding: Binding, c_type: str, expression: str) -> None:
    if not (kind := kind_of(api, c_type)):
        raise HeaderError(f"{binding.function.name}: Python cannot take a {c_type}")
    cast = {INTEGER: "(int64_t)", ADDRESS: "(void *)"}.get(kind, "")
    binding.statements.append(f"out[{len(binding.results)}].{kind.member} = {cast}{expression};")
    binding.results.append(kind)


def bind(api: Api, function: Function) -> Binding:
    binding, passed, outputs = Binding(function), [], []
    left = list(function.parameters)
    while left:
        given = left.pop(0)
        struct = given.type.removeprefix("const ").removesuffix(" *")
        if struct.endswith("_options"):
            passed.append(take_options(api, binding, struct))
            continue
        if given.type in LISTS and left and left.pop(0).name.endswith("count"):
            value = f"in[{len(binding.arguments)}].list"
            passed.append(f"{value}.items, {value}.count")
            binding.arguments.append((given.name, LISTS[given.type]))
        elif given.type == "gt_tensor *":
            is_input = any(later.type != "gt_tensor *" for later in left)
            first = take(api, binding, Variable("gt_tensor", given.name)) if is_input else "GT_NONE"
            binding.statements.append(f"gt_tensor {given.name} = {first};")
            passed.append(f"&{given.name}")
            outputs.append(given.name)
            if not is_input:
                continue
        elif given.type == "...":
            passed.insert(-1, '"%s"')
        else:
            passed.append(take(api, binding, given))
        binding.positional = len(binding.arguments)
    call = f"{function.name}({', '.join(passed)})"
    if function.result == "void":
        binding.statements.append(f"{call};")
    elif function.result in api.structs and not kind_of(api, function.result):
        binding.statements.append(f"{function.result} result = {call};")
        for member in api.structs[function.result]:
            give(api, binding, member.type, f"result.{member.name}")
    else:
        give(api, binding, function.result, call)
    for name in outputs:
        give(api, binding, "gt_tensor", name)
    if len(binding.arguments) >= MOST_ARGUMENTS or len(binding.results) > MOST_RESULTS:
        raise HeaderError(f"{function.name}: it has more values than binding.h makes room for")
    return binding


def used_by_package(root: Path, api: Api, glue: Api, generated: dict[str, str]) -> list[Binding]:
    """A function of glue.h stands in for the C function of the same name."""
    written = {str(p.relative_to(root)): p.read_text() for p in root.glob("python/gestalt/**/*.py")}
    used = set(re.findall(r"\b_core\.([a-z]\w*)", "".join((written | generated).values())))
    known = {f.short_name: f for f in [*api.functions.values(), *glue.functions.values()]}
    if unknown := sorted(used - known.keys()):
        raise HeaderError(f"the package calls _core.{unknown[0]}, which no header declares")
    return [bind(api, known[name]) for name in sorted(used)]


def definition(binding: Binding) -> str:
    body = "".join(f"  {statement}\n" for statement in binding.statements)
    return f"CALL({binding.function.short_name}) {{\n{body}}}\n\n"


def row(binding: Binding) -> str:
    arguments = ", ".join(f'{{"{name}", {kind.name}}}' for name, kind in binding.arguments)
    results = ", ".join(kind.name for kind in binding.results)
    return (
        f'  {{BOUND({binding.function.short_name}), "{binding.function.name}", '
        f"{binding.positional}, {{{results or 'NOTHING'}}}, ARGUMENTS({arguments or '{0}'})}},\n"
    )


def source(api: Api, bindings: list[Binding]) -> str:
    names = "".join(f'  {{"{c}", "{python}"}},\n' for c, python in python_names(api).items())
    return (
        f'/* {NOTICE} */\n#include "python/core/binding.h"\n#include "python/core/glue.h"\n\n'
        f"/* clang-format off */\n{''.join(map(definition, bindings))}"
        f"binding bindings[] = {{\n{''.join(map(row, bindings))}  {{{{0}}}}}};\n\n"
        f"const python_name python_names[] = {{\n{names}  {{0}}}};\n"
    )


STUB = f'''"""{NOTICE}"""
# fmt: off
# ruff: noqa: E501

from collections.abc import Iterable
from typing import Any

from gestalt._tensor import Operand, Tensor
from gestalt._types import Ints, Layout

__version__: str

class Error(RuntimeError): ...

class TensorBase:
    def __hash__(self) -> int: ...
    def __invert__(self) -> Tensor: ...
'''
ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul".split()
OPERATORS = [*ARITHMETIC, *(f"r{name}" for name in ARITHMETIC[:-1]), *"lt le gt ge eq ne".split()]


def declaration(binding: Binding) -> str:
    typed = [f"{name}: {kind.takes}" for name, kind in binding.arguments]
    listed = [*typed[: binding.positional], "/"] if binding.positional else []
    if keywords := typed[binding.positional :]:
        listed += ["*", *(f"{each.removesuffix(' | None')} | None = None" for each in keywords)]
    gives = [kind.gives for kind in binding.results] or ["None"]
    result = gives[0] if len(gives) == 1 else f"tuple[{', '.join(gives)}]"
    return f"def {binding.function.short_name}({', '.join(listed)}) -> {result}: ...\n"


def stub(bindings: list[Binding]) -> str:
    operators = [
        f"    def __{name}__(self, other: Operand, /) -> Tensor: ..."
        + ("  # type: ignore[override]\n" if name in ("eq", "ne") else "\n")
        for name in OPERATORS
    ]
    return STUB + "".join(operators) + "\n" + "".join(map(declaration, bindings))
