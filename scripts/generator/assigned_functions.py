"""Shows mkdocstrings the functions that the package defines by assignment.

It reads the source without running it, so it takes `reshape = _shapes.reshape` for a variable.
"""

from typing import Any

import griffe


def function_behind(member: Any) -> Any:
    """Follows assignments to a function. `_over(2, f)` is `f` without its first parameter."""
    if member.is_function:
        return member
    value: Any = member.value if member.is_attribute else None
    bound = 0
    if isinstance(value, griffe.ExprCall) and str(value.function) == "_over":
        value, bound = value.arguments[1], 1
    if not isinstance(value, griffe.ExprName | griffe.ExprAttribute):
        return None
    try:
        # In a class, `exp = exp` names the module's function.
        named = member.module[value.name] if isinstance(value, griffe.ExprName) else None
        named = named or member.modules_collection[value.canonical_path]
        function = function_behind(named.final_target if named.is_alias else named)
    except (KeyError, griffe.AliasResolutionError):
        return None
    return function and griffe.Function(
        member.name,
        parameters=griffe.Parameters(*list(function.parameters)[bound:]),
        returns=function.returns,
        docstring=function.docstring,
    )


def replace_assignments(owner: Any) -> None:
    for name, member in list(owner.members.items()):
        if member.is_alias:
            continue
        if member.is_module or member.is_class:
            replace_assignments(member)
        elif member.is_attribute and (function := function_behind(member)):
            owner.set_member(name, function)


class AssignedFunctions(griffe.Extension):
    def on_package(self, *, pkg: Any, **_: Any) -> None:
        replace_assignments(pkg)
