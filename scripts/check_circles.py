#!/usr/bin/env python3
"""Checks that no more than four source files of the library call each other in a circle.

check_circles.py BUILD_FOLDER

A file calls another if its object file needs a symbol that the other's defines. So a call through a
hook does not count, and neither do the files that this build leaves out.
"""

import json
import shlex
import subprocess
import sys
from collections import deque
from pathlib import Path

MOST_FILES = 4
FREE_FOLDER = "ops/"  # one op's gradient is written with the others
OBJECTS = "CMakeFiles/gestalt_objects.dir/"

# For each file, the files that it calls, each with one of the symbols that it needs from there.
Calls = dict[str, dict[str, str]]


def object_files(build: Path) -> dict[str, Path]:
    """By source file. The folder itself may still hold the objects of files that have moved."""
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words[words.index("-o") + 1]
        if output.startswith(OBJECTS):
            found[output.removeprefix(OBJECTS).removesuffix(".o")] = build / output
    return found


def read_calls(objects: dict[str, Path]) -> Calls:
    defined_in: dict[str, str] = {}
    needs: dict[str, list[str]] = {name: [] for name in objects}
    for name, path in objects.items():
        table = subprocess.check_output(["nm", "--extern-only", "--portability", path], text=True)
        for symbol, kind, *_ in map(str.split, table.splitlines()):
            if kind == "U":
                needs[name].append(symbol)
            elif kind not in "VvWw":  # weak symbols are C++ templates, which each user defines
                defined_in[symbol] = name
    return {
        name: {defined_in[symbol]: symbol for symbol in symbols if symbol in defined_in}
        for name, symbols in needs.items()
    }


def reached_from(start: str, calls: Calls) -> set[str]:
    reached, waiting = {start}, deque([start])
    while waiting:
        new = calls[waiting.popleft()].keys() - reached
        reached |= new
        waiting += new
    return reached


def circles_in(calls: Calls) -> list[list[str]]:
    """The largest groups in which every file leads to every other."""
    reached = {name: reached_from(name, calls) for name in calls}
    groups = {frozenset(b for b in reached[a] if a in reached[b]) for a in calls}
    return sorted(sorted(group) for group in groups)


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1])
    objects = object_files(build) if (build / "compile_commands.json").is_file() else {}
    if not objects or not all(path.is_file() for path in objects.values()):
        sys.exit(f"{build} does not hold a whole build of the library. Run scripts/test first")
    calls = read_calls(objects)
    faults = [
        circle
        for circle in circles_in(calls)
        if len(circle) > MOST_FILES and not all(name.startswith(FREE_FOLDER) for name in circle)
    ]
    for circle in faults:
        print(f"These {len(circle)} files call each other in a circle. At most {MOST_FILES} may:")
        for name in circle:
            links = (f"{other} ({calls[name][other]})" for other in circle if other in calls[name])
            print(f"  {name} calls {', '.join(links)}")
    if not faults:
        print(f"Of {len(calls)} files, no more than {MOST_FILES} call each other in a circle.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
