"""Reads the functions, structs and tags of C headers."""

import re
from dataclasses import dataclass, field
from pathlib import Path

NOTICE = "Written by scripts/generate.py from the public headers. Do not edit it."
POLICIES = "low", "follow", "keep", "full"

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
FUNCTION = re.compile(
    r"^(?:/\*(?P<comment>(?:(?!\*/).)*)\*/\n)?"
    r"(?!typedef)(?P<result>\w[\w *]*?)\b(?P<name>(?:gt|glue)_\w+)\((?P<parameters>[^*;][^;]*?)\)"
    r"(?:\s+GT_PRINTF\([^)]*\))?;",
    re.DOTALL | re.MULTILINE,
)
STRUCT = re.compile(r"^typedef struct (\w+) \{(.*?)\}", re.DOTALL | re.MULTILINE)
ENUM = re.compile(r"^typedef enum (\w+)", re.MULTILINE)
TAG_LINE = re.compile(r"^@.*", re.DOTALL | re.MULTILINE)


class HeaderError(Exception):
    """Something in a header that its author must change."""


@dataclass(frozen=True)
class Variable:
    """A parameter or a field. An array's length is part of its type, as in `int64_t[2]`."""

    type: str
    name: str


@dataclass
class Function:
    name: str
    result: str
    parameters: list[Variable]
    comment: str
    policy: str = ""  # from @op
    has_fp8: bool = False
    python: list[str] = field(default_factory=list)  # from each @python
    inplace: bool = False  # from @inplace

    @property
    def short_name(self) -> str:
        return self.name.split("_", 1)[1]


@dataclass
class Api:
    headers: dict[str, str]
    functions: dict[str, Function]
    structs: dict[str, list[Variable]]
    enums: set[str]


def variable(declaration: str) -> Variable:
    match = re.fullmatch(r"(.*?)(\w+)(\[\w+\])?", " ".join(declaration.split()))
    if not match:  # a pointer to a function, or the dots of a variadic call
        return Variable(declaration.strip(), "")
    return Variable(match[1].strip() + (match[3] or ""), match[2])


def fields(body: str) -> list[Variable]:
    found = []
    for declaration in filter(str.strip, COMMENT.sub("", body).split(";")):
        first, *others = [declaration] if "(" in declaration else declaration.split(",")
        found.append(variable(first))
        base = re.sub(r"\[.*| *\*", "", found[-1].type)
        found += [variable(f"{base} {other}") for other in others]
    return found


def split_comment(comment: str) -> tuple[str, list[str]]:
    """The prose of a comment, and its tags."""
    text = re.sub(r"^ \* ?", "", comment.strip(), flags=re.MULTILINE)
    line = TAG_LINE.search(text)
    tags = " ".join(line[0].split()).split("@")[1:] if line else []
    return TAG_LINE.sub("", text).strip(), [tag.strip() for tag in tags]


def function(match: re.Match[str]) -> Function:
    comment, tags = split_comment(match["comment"] or "")
    listed = [] if match["parameters"] == "void" else match["parameters"].split(",")
    made = Function(match["name"], match["result"].strip(), [*map(variable, listed)], comment)
    for tag in tags:
        word, _, value = tag.partition(" ")
        if word == "op" and value in POLICIES:
            made.policy = value
        elif word == "python" and value:
            made.python.append(value)
        elif tag == "fp8":
            made.has_fp8 = True
        elif tag == "inplace":
            made.inplace = True
        else:
            raise HeaderError(
                f"{made.name}: @{tag} is not a tag. They are @op {'|'.join(POLICIES)}, "
                "@fp8, @python CALL and @inplace."
            )
    return made


def read_api(paths: list[Path]) -> Api:
    headers = {path.name: path.read_text() for path in paths}
    text = "\n".join(headers.values())
    functions = map(function, FUNCTION.finditer(text))
    structs = {name: fields(body) for name, body in STRUCT.findall(COMMENT.sub("", text))}
    return Api(headers, {each.name: each for each in functions}, structs, set(ENUM.findall(text)))
