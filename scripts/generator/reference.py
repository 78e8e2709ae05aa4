"""The reference page: each header's comments as prose, and its declarations as code."""

import re
from collections.abc import Iterator

from generator.headers import NOTICE, Api, split_comment

# A comment that begins a line stands outside every declaration.
OUTER_COMMENT = re.compile(r"^/\*(.*?)\*/\n", re.DOTALL | re.MULTILINE)
SCAFFOLDING = re.compile(r"^(#include .*|#define GESTALT_\w*H|#ifndef .*|#endif|GT_\w+_DECLS)$")
PRIVATE_MACRO = re.compile(r"^(#define \w+(?:\(.*?\))?) .*GT_PRIVATE_.*$", re.MULTILINE)


def describe_tag(tag: str) -> str:
    word, _, value = tag.partition(" ")
    if word == "op":
        return f"Autocast: {value}."
    if word == "inplace":
        return "With `_` after its name, the method works in place."
    if tag == "fp8":
        return "It has an FP8 form."
    if "." in value.partition("(")[0]:
        return f"Python: `{value}`."
    return f"Python: `gestalt.{value}`, and the method of that name."


def prose(comment: str) -> str:
    text, tags = split_comment(comment)
    pieces = text.split("`")
    for at in range(0, len(pieces), 2):
        escaped = re.sub(r"([*<\\])", r"\\\1", pieces[at])
        escaped = re.sub(r"^([-+>#]) ", r"\\\1 ", escaped, flags=re.MULTILINE)
        escaped = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", escaped)
        pieces[at] = re.sub(r"\b((?:gt|GT)_\w+(?:\([^()\\]*\))?)", r"`\1`", escaped)
    return "\n".join(filter(None, ["`".join(pieces), " ".join(map(describe_tag, tags))]))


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


def page(introduction: str, api: Api) -> str:
    contents = ["| header | subject |", "|---|---|"]
    sections = []
    for name, header in api.headers.items():
        parts = list(paragraphs(header))
        subject = " ".join(parts[0].split()).split(". ")[0].rstrip(".")
        contents.append(f"| [{name}](#{name.replace('.', '')}) | {subject} |")
        sections += [f"## {name}", *parts]
    top = ["# C API reference", f"<!-- {NOTICE} -->"]
    return "\n\n".join([*top, *paragraphs(introduction), "\n".join(contents), *sections]) + "\n"
