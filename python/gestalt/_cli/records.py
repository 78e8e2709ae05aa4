"""Reading data files as a stream of records: texts, chats and runs of tokens."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gestalt as flow
from gestalt._cli import formats
from gestalt._cli.messages import UsageError
from gestalt._cli.sources import explained

_CHAT_FIELDS = "messages", "conversations"
_FIELDS = *_CHAT_FIELDS, "text"
_ROLES = {"human": "user", "gpt": "assistant"}  # of ShareGPT's chats
_CHARACTERS_IN_A_TOKEN = 4


class Record(NamedTuple):
    """A text, a list of messages or an array of tokens. A long file's text comes in pieces."""

    content: Any
    origin: str
    begins: bool = True
    ends: bool = True
    tools: Any = None  # that a chat may call

    @property
    def size(self) -> int:
        """A guess at its tokens."""
        if isinstance(self.content, list):
            return sum(len(str(message)) for message in self.content) // _CHARACTERS_IN_A_TOKEN
        return len(self.content) // (_CHARACTERS_IN_A_TOKEN if isinstance(self.content, str) else 1)


def _message(given: Any, origin: str) -> dict[str, Any]:
    """Arrow gives each message the fields of all the others, as None."""
    message = {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else {}
    if "from" in message and "value" in message:
        message = {
            "role": _ROLES.get(message["from"], message["from"]),
            "content": message["value"],
        }
    if "role" not in message or not message.keys() & {"content", "tool_calls"}:
        raise UsageError(f'{origin} has a message that lacks its "role" or its "content"')
    return message


def _parsed(value: Any, field: str, origin: str) -> Any:
    """A table's cell holds a list as JSON."""
    with explained(f"the field {field!r} of {origin} must be a list, or one in JSON"):
        return json.loads(value) if isinstance(value, str) else value


def _content(value: Any, field: str, origin: str) -> Any:
    value = _parsed(value, field, origin) if field in _CHAT_FIELDS else value
    if isinstance(value, list):
        return [_message(each, origin) for each in value]
    if not isinstance(value, str):
        raise UsageError(f"{origin} must have a text or a list of messages: {value}")
    try:
        value.encode()
    except UnicodeError as error:
        raise UsageError(f"{origin} has half of a character: {error}") from None
    return value


@dataclass
class Files:
    """Data files, each of which has a first record."""

    files: list[Path]
    field: str | None
    token_bits: int | None
    piece: int  # about how many tokens of a long file make a record

    @classmethod
    def find(cls, paths: Sequence[str], flags: Any, piece: int) -> "Files":
        files = [file for path in paths for file in formats.files_in(Path(path))]
        found = cls(files, flags.field, flags.token_bits, piece)
        for file in files:
            if not file.stat().st_size or next(found.read(file), None) is None:
                raise UsageError(f"{file} is empty")
        return found

    def __iter__(self) -> Iterator[Record]:
        return (record for file in self.files for record in self.read(file))

    def read(self, file: Path) -> Iterator[Record]:
        kind = formats.format_of(file)
        if kind == "tokens":
            return self._tokens(file)
        return self._pieces(file) if kind == "text" else self._fields(file)

    def _tokens(self, file: Path) -> Iterator[Record]:
        if formats.is_compressed(file):
            raise UsageError(f"{file} must be unpacked, since a token file is mapped into memory")
        with explained(f"cannot read {file} as tokens"):
            tokens = flow.data.TokenFile(file, bits=self.token_bits)
        for first in range(0, len(tokens), self.piece):
            count = min(self.piece, len(tokens) - first)
            yield Record(
                tokens.read(first, count), str(file), not first, first + count == len(tokens)
            )

    def _pieces(self, file: Path) -> Iterator[Record]:
        """A piece ends before a line that begins with a word, where a token most likely ends."""
        lines: list[str] = []
        size, wanted, begins = 0, self.piece * _CHARACTERS_IN_A_TOKEN, True
        for line in formats.lines_of(file):
            if size >= wanted * (2 if line[:1].isspace() else 1):
                yield Record("".join(lines), str(file), begins, False)
                lines, size, begins = [], 0, False
            lines.append(line)
            size += len(line)
        if "".join(lines).strip() or not begins:
            yield Record("".join(lines), str(file), begins, True)

    def _fields(self, file: Path) -> Iterator[Record]:
        wanted = [self.field] if self.field else _FIELDS
        names = " or ".join(map(repr, wanted))
        for number, row in enumerate(formats.rows_of(file), 1):
            origin = f"record {number} of {file}"
            if number == 1 and not row.keys() & wanted:
                raise UsageError(
                    f"{file} has no field {names}. "
                    f"Choose one of its own with --field: {', '.join(row)}"
                )
            if not (present := [name for name in wanted if row.get(name) is not None]):
                raise UsageError(f"{origin} has no field {names}")
            if filled := [name for name in present if row[name] not in ("", [])]:
                content = _content(row[filled[0]], filled[0], origin)
                tools = row.get("tools") if isinstance(content, list) else None
                yield Record(content, origin, tools=_parsed(tools or None, "tools", origin))
