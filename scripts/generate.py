#!/usr/bin/env python3
"""Writes everything that follows from the public headers. docs/architecture.md explains their tags.

    generate.py update [ROOT]   rewrites the generated files
    generate.py check [ROOT]    fails if any of them is out of date

Both fail if an exported function has left the headers, since programs that call it would break.
"""

import sys
from pathlib import Path

from generator import bindings, package, reference
from generator.headers import NOTICE, Api, HeaderError, read_api

SYMBOLS = "cmake/exports.txt"


def symbols(root: Path, api: Api) -> str:
    if vanished := sorted(set((root / SYMBOLS).read_text().split()) - api.functions.keys()):
        raise HeaderError(
            f"{SYMBOLS} lists functions that no header declares: {', '.join(vanished)}. "
            "Restore them, or raise the major version and take them off the list."
        )
    return "".join(f"{name}\n" for name in sorted(api.functions))


def policies(api: Api) -> str:
    ops = [function for function in api.functions.values() if function.policy]
    rows = [
        f'{{"{op.short_name}", GT_AUTOCAST_{op.policy.upper()}{", true" * op.has_fp8}}},\n'
        for op in ops
    ]
    return f"/* {NOTICE} */\n" + "".join(rows)


def generate(root: Path) -> dict[str, str]:
    api = read_api(sorted(root.glob("include/gestalt/*.h")))
    glue = read_api([root / "python/core/glue.h"])
    modules = package.modules(api)
    bound = bindings.used_by_package(root, api, glue, modules)
    return modules | {
        SYMBOLS: symbols(root, api),
        "autocast/policies.def": policies(api),
        "docs/api.md": reference.page((root / "include/gestalt.h").read_text(), api),
        "python/core/bindings.c": bindings.source(api, bound),
        "python/gestalt/_core.pyi": bindings.stub(bound),
    }


def main() -> None:
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in ("update", "check"):
        sys.exit(__doc__)
    root = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(__file__).resolve().parent.parent
    try:
        files = generate(root)
    except HeaderError as error:
        sys.exit(str(error))
    for name, text in files.items():
        path = root / name
        if path.exists() and path.read_text() == text:
            continue
        if sys.argv[1] == "check":
            sys.exit(f"{name} is out of date. Run: scripts/generate.py update")
        path.write_text(text)
    print(f"The {len(files)} generated files are up to date.")


if __name__ == "__main__":
    main()
