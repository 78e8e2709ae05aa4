#!/usr/bin/env python3
"""Checks that each folder includes only itself, include/ and the folders that its row names.

check_includes.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

BELOW_ENGINE = {"runtime", "kernels", "comm", "fusion", "placement", "sbp", "autocast"}
MAY_INCLUDE = {
    "include": set(),
    "runtime": set(),
    "kernels": {"runtime"},
    "comm": {"runtime", "kernels"},
    "fusion": {"runtime", "kernels", "comm"},
    "placement": {"runtime", "comm"},
    "sbp": {"runtime", "kernels", "comm", "fusion", "placement"},
    "autocast": {"runtime"},
    "engine": BELOW_ENGINE,
    "ops": BELOW_ENGINE - {"comm"} | {"engine"},
    "nn": BELOW_ENGINE - {"comm"} | {"engine", "ops"},
    "data": {"runtime"},
    "python": set(),
    "examples": set(),
    "bench": {"examples"},  # for the GPT, which uses the public API alone
}
UNCHECKED = {"tests"}
# So that a program needs no headers of MPI or CUDA.
PUBLIC_MAY_INCLUDE = {"stdbool.h", "stddef.h", "stdint.h"}

SUFFIXES = {".c", ".h", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(root: Path, source: Path, header: str) -> str | None:
    """The top folder that holds a header, or None if it is not one of the project's."""
    for base in source.parent, root, root / "include":
        path = Path(os.path.normpath(base / header))
        if path.is_file() and path.is_relative_to(root):
            return path.relative_to(root).parts[0]
    return None


def faults_in(root: Path, source: Path) -> Iterator[str]:
    name = source.relative_to(root)
    own = name.parts[0]
    if own not in MAY_INCLUDE:
        yield f"{name}: {own}/ has no row in scripts/check_includes.py"
        return
    allowed = MAY_INCLUDE[own] | {own, "include"}
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        folder = folder_of(root, source, match[1])
        if folder and folder not in allowed:
            listed = ", ".join(f"{each}/" for each in sorted(allowed))
            yield f"{name}:{number}: {own}/ may not include {match[1]}, but only {listed}"
        elif not folder and own == "include" and match[1] not in PUBLIC_MAY_INCLUDE:
            yield f"{name}:{number}: a public header may not include {match[1]}"


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent).resolve()
    folders = [
        folder
        for folder in sorted(root.iterdir())
        if folder.name not in UNCHECKED and not folder.name.startswith((".", "build"))
    ]
    sources = [path for folder in folders for path in folder.rglob("*") if path.suffix in SUFFIXES]
    faults = [fault for source in sources for fault in faults_in(root, source)]
    print("\n".join(faults) or f"The includes of {len(sources)} files are in order.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
