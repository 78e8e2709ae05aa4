"""A layout plan as text."""

import json
import pathlib
import re
from collections.abc import Mapping

from gestalt._files import Path
from gestalt._types import Sbp, Sbps
from gestalt.sbp import broadcast, partial_sum, split

_NAMED = {"B": broadcast, "P": partial_sum} | {f"S({dim})": split(dim) for dim in range(-8, 8)}
_NAMES = {sbp: name for name, sbp in _NAMED.items()}


class LayoutPlan(dict[str, tuple[Sbp, ...]]):
    """A plan for `parallelize`, which prints as JSON with a line for each pattern."""

    def __init__(self, plan: Mapping[str, Sbps] | None = None) -> None:
        for pattern, sbps in (plan or {}).items():
            self[pattern] = (sbps,) if isinstance(sbps, Sbp) else tuple(sbps)

    def __str__(self) -> str:
        lines = (
            f"  {json.dumps(pattern)}: {json.dumps([_NAMES[each] for each in sbps])}"
            for pattern, sbps in self.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}"

    def save(self, path: Path) -> None:
        """Writes the text. Unlike `gestalt.save`, it is for one rank to call."""
        pathlib.Path(path).write_text(f"{self}\n", "utf-8")

    @staticmethod
    def load(path: Path) -> "LayoutPlan":
        """Reads what `save` wrote, or what has been written by hand in that form."""
        try:
            rows = json.loads(pathlib.Path(path).read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is not JSON: {error}") from None
        if not isinstance(rows, dict):
            raise ValueError(f"{path} must hold a JSON object, from patterns to lists of SBPs")
        plan = LayoutPlan()
        for pattern, given in rows.items():
            names = [re.sub(r"\s", "", str(n)) for n in given] if isinstance(given, list) else []
            if not names or not all(name in _NAMED for name in names):
                example = '["S(0)", "B"]'
                raise ValueError(f"{path}: {pattern!r} needs a list such as {example}, not {given}")
            plan[pattern] = tuple(_NAMED[name] for name in names)
        return plan
