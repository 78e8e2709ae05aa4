"""The public Python functions and methods that @python tags give a signature for."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from generator.headers import NOTICE, Api, Function, HeaderError

# For each C type: the Python argument's type, and what is passed on for it.
ARGUMENTS = {
    "gt_tensor": ("Tensor", "{}"),
    "const gt_tensor *": ("Sequence[Tensor]", "{}"),
    "int64_t": ("int", "{}"),
    "double": ("float", "{}"),
    "bool": ("bool", "{}"),
    "gt_dims": ("Ints", "{}"),
    "gt_shape": ("Ints", "{}"),
    "gt_dtype": ("DType", "dtype_code({})"),
    "gt_reduction": ("Reduction", "reduction_code({})"),
}
CONSTANTS = {
    "GT_NONE": "None",
    "GT_B": "sbp.broadcast",
    "GT_P": "sbp.partial_sum",
    "GT_S": "sbp.split",
    "gt_finalize": "the end of the program",
    "gt_to_local_with": "Tensor.to_local",
    "gradient_layout": "grad_sbp",
}
IMPORTS = {
    "collections.abc": ["Sequence"],
    "typing": ["TYPE_CHECKING"],
    "gestalt": ["_core"],
    "gestalt._types": ["DType", "Ints", "Reduction", "dtype_code", "reduction_code"],
    "gestalt._writing": ["update"],
}


@dataclass
class Call:
    """One @python tag. Without a signature, it names something that is written by hand."""

    function: Function
    owner: str  # "Tensor", "gestalt", "functional" and so on; "" for both of the first two
    name: str
    signature: str

    @property
    def full_names(self) -> list[str]:
        return [f"{owner}.{self.name}" for owner in ([self.owner] if self.owner else BOTH)]


BOTH = ["gestalt", "Tensor"]


def call_of(function: Function, tag: str) -> Call:
    path, bracket, rest = tag.partition("(")
    owner, _, name = path.rpartition(".")
    if bracket and owner not in ("", "functional", *BOTH):
        raise HeaderError(f"{function.name}: nothing can be generated in {owner}")
    return Call(function, owner, name, bracket + rest)


def python_names(api: Api) -> dict[str, str]:
    """What messages and docstrings call the C functions and constants."""
    named = {name: call_of(f, f.python[0]) for name, f in api.functions.items() if f.python}
    return {name: call.full_names[-1] for name, call in named.items()} | CONSTANTS


def docstring(text: str) -> str:
    paragraphs = [textwrap.fill(" ".join(each.split()), 90) for each in text.split("\n\n")]
    body = "\n\n".join(paragraphs).replace("\\", "\\\\")
    return textwrap.indent(f'"""{body}\n"""' if "\n" in body else f'"""{body}"""', "    ")


def translate(comment: str, arguments: dict[str, str], names: dict[str, str]) -> str:
    """An argument is renamed only between backticks, since `a` is also an English word."""

    def rename(text: str, table: dict[str, str]) -> str:
        return re.sub(r"\w+", lambda word: table.get(word[0], word[0]), text)

    return rename(re.sub(r"`[^`]*`", lambda code: rename(code[0], arguments), comment), names)


def definitions(call: Call, names: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The name and source of the function, and then of its in-place form if it has one."""
    function = call.function
    try:
        tree = ast.parse(f"def f{call.signature}: ...").body[0]
    except SyntaxError:
        raise HeaderError(f"{function.name}: {call.signature} is not a signature") from None
    assert isinstance(tree, ast.FunctionDef)
    arguments = [*tree.args.args, *tree.args.kwonlyargs]
    unset = [None] * (len(tree.args.args) - len(tree.args.defaults))
    defaults = [*unset, *tree.args.defaults, *tree.args.kw_defaults]
    parameters = [each for each in function.parameters if each.name != "count"]
    if len(arguments) != len(parameters) or not function.comment or function.result != "gt_tensor":
        raise HeaderError(
            f"{function.name}: to be generated, it must have a comment, give one tensor, and have "
            f"as many parameters as {call.signature}"
        )
    passed = []
    for argument, default, parameter in zip(arguments, defaults, parameters, strict=True):
        if parameter.type not in ARGUMENTS:
            raise HeaderError(f"{function.name}: a {parameter.type} needs a wrapper by hand")
        usual, form = ARGUMENTS[parameter.type]
        hint = ast.unparse(argument.annotation) if argument.annotation else usual
        optional = default and ast.unparse(default) == "None"
        argument.annotation = ast.Name(f"{hint} | None" if optional else hint)
        passed.append(form.format(argument.arg))
    signature = ast.unparse(tree.args).replace("=", " = ")
    renamed = {c.name: python.arg for c, python in zip(parameters, arguments, strict=True)}

    def define(name: str, text: str, value: str) -> tuple[str, str]:
        return name, f"def {name}({signature}) -> Tensor:\n{docstring(text)}\n    return {value}\n"

    text = translate(function.comment, renamed, names)
    yield define(call.name, text, f"_core.{function.short_name}({', '.join(passed)})")
    if function.inplace:
        signature = re.sub(r"^(\w+): Operand", r"\1: Tensor", signature)
        given = [each.arg for each in tree.args.args]
        given += [f"{each.arg}={each.arg}" for each in tree.args.kwonlyargs]
        text = f"As `{call.name}`, but writes the result into `{given[0]}`, and gives that."
        yield define(f"{call.name}_", text, f"update({call.name}, {', '.join(given)})")


def module(calls: list[Call], names: dict[str, str]) -> str:
    sources, exported, methods = [], [], []
    for call in calls:
        for name, source in definitions(call, names):
            sources.append(source)
            exported += [name] if name == call.name and call.owner != "Tensor" else []
            methods += [name] if call.owner in ("", "Tensor") else []
    if methods:
        sources.append(
            'class Methods(_core.TensorBase):\n    """The generated methods of a tensor."""\n\n'
            + "".join(f"    {name} = {name}\n" for name in methods)
        )
    body = "\n\n".join(sources)
    words = {"TYPE_CHECKING", *re.findall(r"\w+", re.sub(r'(?s)""".*?"""', "", body))}
    used = {origin: [n for n in listed if n in words] for origin, listed in IMPORTS.items()}
    imports = "".join(
        f"from {o} import {', '.join(listed)}\n" for o, listed in used.items() if listed
    )
    types = ", ".join(name for name in ("Operand", "Tensor") if name in words)
    listing = "".join(f'    "{name}",\n' for name in sorted(exported))
    return (
        f'"""{NOTICE}"""\n# fmt: off\n# ruff: noqa: E501, I001\n\n'
        f"from __future__ import annotations\n\n{imports}\n"
        f"if TYPE_CHECKING:\n    from gestalt._tensor import {types}\n\n"
        f"__all__ = [\n{listing}]\n\n\n{body}"
    )


def modules(api: Api) -> dict[str, str]:
    calls = [
        call_of(function, tag) for function in api.functions.values() for tag in function.python
    ]
    generated, names = [call for call in calls if call.signature], python_names(api)
    return {
        "python/gestalt/_ops.py": module([c for c in generated if c.owner != "functional"], names),
        "python/gestalt/nn/_ops.py": module(
            [c for c in generated if c.owner == "functional"], names
        ),
    }
