#!/usr/bin/env python3
"""Keeps the API reference and the list of exported symbols in step with the public headers.

api.py update [ROOT]   rewrites docs/api.md, and adds new functions to cmake/exports.txt
api.py check [ROOT]    fails if either is out of date

Both fail if a listed function has left the headers, since programs that call it would break.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

REFERENCE = "docs/api.md"
SYMBOLS = "cmake/exports.txt"

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
# A comment that begins a line stands outside every declaration.
OUTER_COMMENT = re.compile(r"^/\*(.*?)\*/\n", re.DOTALL | re.MULTILINE)
FUNCTION = re.compile(r"^(?!typedef)\w[\w *]*?\b(gt_\w+)\((?!\*)", re.MULTILINE)
SCAFFOLDING = re.compile(r"^(#include .*|#define GESTALT_\w*H|#ifndef .*|#endif|GT_\w+_DECLS)$")
PRIVATE_MACRO = re.compile(r"^(#define \w+(?:\(.*?\))?) .*GT_PRIVATE_.*$", re.MULTILINE)


def prose(comment: str) -> str:
    text = re.sub(r"^ \* ?", "", comment.strip(), flags=re.MULTILINE)
    pieces = text.split("`")
    for at in range(0, len(pieces), 2):
        escaped = re.sub(r"([*<\\])", r"\\\1", pieces[at])
        escaped = re.sub(r"^([-+>#]) ", r"\\\1 ", escaped, flags=re.MULTILINE)
        escaped = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", escaped)
        pieces[at] = re.sub(r"\b((?:gt|GT)_\w+(?:\([^()\\]*\))?)", r"`\1`", escaped)
    return "`".join(pieces)


def code(source: str) -> Iterator[str]:
    kept = "\n".join(line for line in source.splitlines() if not SCAFFOLDING.match(line))
    kept = re.sub(r" GT_PRINTF\(.*?\)|\n +GT_PRINTF\(.*?\)", "", PRIVATE_MACRO.sub(r"\1", kept))
    # A comment speaks of the lines that follow it, up to a blank one.
    blocks = re.split(r"\n\n+(?=\S)", kept.strip())
    for block in filter(None, blocks):
        yield f"```c\n{block}\n```"


def paragraphs(header: str) -> Iterator[str]:
    """The header's comments as prose, and its declarations as code."""
    body = header[: header.rfind("\nGT_END_DECLS")] if "\nGT_END_DECLS" in header else header
    body = re.sub(r"^#ifdef .*?^#endif\n", "", body, flags=re.DOTALL | re.MULTILINE)
    for at, piece in enumerate(OUTER_COMMENT.split(body)):
        yield from [prose(piece)] if at % 2 else code(piece)


def reference(introduction: str, headers: dict[str, str]) -> str:
    contents = ["| header | subject |", "|---|---|"]
    sections = []
    for name, header in headers.items():
        parts = list(paragraphs(header))
        subject = " ".join(parts[0].split()).split(". ")[0].rstrip(".")
        contents.append(f"| [{name}](#{name.replace('.', '')}) | {subject} |")
        sections += [f"## {name}", *parts]
    top = ["# C API reference", "<!-- Made from include/ by `scripts/api.py update`. -->"]
    return "\n\n".join([*top, *paragraphs(introduction), "\n".join(contents), *sections]) + "\n"


def main() -> int:
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in ("update", "check"):
        sys.exit(__doc__)
    root = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(__file__).resolve().parent.parent
    headers = {path.name: path.read_text() for path in sorted(root.glob("include/gestalt/*.h"))}
    declared = set(FUNCTION.findall(COMMENT.sub("", "".join(headers.values()))))
    if vanished := sorted(set((root / SYMBOLS).read_text().split()) - declared):
        sys.exit(
            f"{SYMBOLS} lists functions that no header declares: {', '.join(vanished)}. "
            "Restore them, or raise the major version and take them off the list."
        )

    wanted = {
        SYMBOLS: "".join(f"{name}\n" for name in sorted(declared)),
        REFERENCE: reference((root / "include/gestalt.h").read_text(), headers),
    }
    for name, text in wanted.items():
        path = root / name
        if sys.argv[1] == "update":
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{name} is out of date. Run: scripts/api.py update")
    print(f"The reference and the list of symbols have all {len(declared)} functions.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
