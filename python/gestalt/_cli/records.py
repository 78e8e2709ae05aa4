"""Reading data files as a stream of records: texts, chats and runs of tokens."""

import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gestalt as flow
from gestalt._cli.messages import UsageError
from gestalt._cli.sources import explained

_FORMATS = dict.fromkeys([".txt", ".text", ".md", ".rst"], "text")
_FORMATS |= dict.fromkeys([".jsonl", ".json", ".ndjson"], "json")
_FORMATS |= {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".bin": "tokens"}
_COMPRESSIONS = ".gz", ".bz2", ".xz", ".zst", ".lz4"
_FIELDS = "messages", "conversations", "text"
_ROLES = {"human": "user", "gpt": "assistant"}  # of ShareGPT's chats
_CHARACTERS_IN_A_TOKEN = 4


class Record(NamedTuple):
    """A text, a list of messages or an array of tokens. A long file's text comes in pieces."""

    content: Any
    origin: str
    begins: bool = True
    ends: bool = True

    @property
    def size(self) -> int:
        """A guess at its tokens."""
        if isinstance(self.content, list):
            return sum(len(str(message)) for message in self.content) // _CHARACTERS_IN_A_TOKEN
        return len(self.content) // (_CHARACTERS_IN_A_TOKEN if isinstance(self.content, str) else 1)


def _suffix(file: Path) -> str:
    return (file.with_suffix("") if file.suffix in _COMPRESSIONS else file).suffix.lower()


def _files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"cannot find the data {path}")
    if not path.is_dir():
        return [path]
    inside = [f for f in sorted(path.rglob("*")) if f.is_file() and _suffix(f) in _FORMATS]
    shown = [f for f in inside if not any(p.startswith(".") for p in f.relative_to(path).parts)]
    if not (files := [f for f in shown if not f.name.startswith("README")]):
        raise UsageError(f"{path} has no data files. Their names end in {', '.join(_FORMATS)}")
    return files


def _batches(file: Path, kind: str) -> Iterator[dict[str, list[Any]]]:
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    options: Any = {
        "text": {"keep_linebreaks": True, "encoding": "utf-8-sig"},
        "csv": {"sep": "\t" if _suffix(file) == ".tsv" else ",", "keep_default_na": False},
    }.get(kind, {})
    with explained(f"cannot read {file} as {kind}"):
        name = glob.escape(os.path.abspath(file))
        rows = datasets.load_dataset(
            kind, data_files=name, split="train", streaming=True, **options
        )
        yield from rows.iter(1000)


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


@dataclass
class Files:
    """Data files, each of which has a first record."""

    files: list[Path]
    field: str | None
    token_bits: int | None
    piece: int  # about how many tokens of a long file make a record

    @classmethod
    def find(cls, paths: Sequence[str], flags: Any, piece: int) -> "Files":
        files = [file for path in paths for file in _files_in(Path(path))]
        found = cls(files, flags.field, flags.token_bits, piece)
        for file in files:
            if not file.stat().st_size or next(found.read(file), None) is None:
                raise UsageError(f"{file} is empty")
        return found

    def __iter__(self) -> Iterator[Record]:
        return (record for file in self.files for record in self.read(file))

    def read(self, file: Path) -> Iterator[Record]:
        kind = _FORMATS.get(_suffix(file), "text")
        if kind == "tokens":
            return self._tokens(file)
        return self._pieces(file) if kind == "text" else self._fields(file, kind)

    def _tokens(self, file: Path) -> Iterator[Record]:
        if file.suffix in _COMPRESSIONS:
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
        for batch in _batches(file, "text"):
            for line in batch["text"]:
                if size >= wanted * (2 if line[:1].isspace() else 1):
                    yield Record("".join(lines), str(file), begins, False)
                    lines, size, begins = [], 0, False
                lines.append(line)
                size += len(line)
        if "".join(lines).strip() or not begins:
            yield Record("".join(lines), str(file), begins, True)

    def _fields(self, file: Path, kind: str) -> Iterator[Record]:
        numbers, wanted = itertools.count(1), [self.field] if self.field else _FIELDS
        for batch in _batches(file, kind):
            if not (present := [name for name in wanted if name in batch]):
                raise UsageError(
                    f"{file} has no field {' or '.join(map(repr, wanted))}. "
                    f"Choose one of its own with --field: {', '.join(batch)}"
                )
            for values in zip(*(batch[name] for name in present), strict=True):
                origin = f"record {next(numbers)} of {file}"
                content = next((value for value in values if value is not None), None)
                if content is None:
                    raise UsageError(f"{origin} has no field {' or '.join(map(repr, present))}")
                if isinstance(content, list):
                    content = [_message(each, origin) for each in content]
                elif not isinstance(content, str):
                    raise UsageError(f"{origin} must have a text or a list of messages: {content}")
                if content:
                    yield Record(content, origin)
