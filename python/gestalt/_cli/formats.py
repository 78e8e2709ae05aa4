"""Finding data files, and reading the lines or the rows of one, whatever its format."""

import csv
import glob
import json
import os
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gestalt._cli.messages import UsageError
from gestalt._cli.sources import explained

_FORMATS = dict.fromkeys([".txt", ".text", ".md", ".rst"], "text")
_FORMATS |= dict.fromkeys([".jsonl", ".json", ".ndjson"], "json")
_FORMATS |= {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".arrow": "arrow"}
_FORMATS |= {".bin": "tokens"}
_COMPRESSIONS = ".gz", ".bz2", ".xz", ".zst", ".lz4"
_NOT_DATA = "readme", "dataset_info", "dataset_dict.json", "state.json"  # beside saved datasets


def is_compressed(file: Path) -> bool:
    return file.suffix.lower() in _COMPRESSIONS


def _suffix(file: Path) -> str:
    return (file.with_suffix("") if is_compressed(file) else file).suffix.lower()


def format_of(file: Path) -> str:
    kind = _FORMATS.get(_suffix(file), "text")
    if _suffix(file) in (".tar", ".tgz") or (kind == "text" and zipfile.is_zipfile(file)):
        raise UsageError(f"{file} is an archive. Unpack it, and give its files or their folder")
    return kind


def files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"cannot find the data {path}")
    if not path.is_dir():
        return [path]
    inside = [f for f in sorted(path.rglob("*")) if f.is_file() and _suffix(f) in _FORMATS]
    shown = [f for f in inside if not any(p.startswith(".") for p in f.relative_to(path).parts)]
    if not (files := [f for f in shown if not f.name.lower().startswith(_NOT_DATA)]):
        raise UsageError(f"{path} has no data files. Their names end in {', '.join(_FORMATS)}")
    return files


def _rows(file: Path, kind: str, **options: Any) -> Iterator[dict[str, Any]]:
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    with explained(f"cannot read {file} as {kind}"):
        name = glob.escape(os.path.abspath(file))
        rows = datasets.load_dataset(
            kind, data_files=name, split="train", streaming=True, **options
        )
        for batch in rows.iter(1000):
            for values in zip(*batch.values(), strict=True):
                yield dict(zip(batch, values, strict=True))


def lines_of(file: Path) -> Iterator[str]:
    """Files that were joined with `cat` may each have left a byte-order mark."""
    rows = _rows(file, "text", keep_linebreaks=True)
    return (row["text"].removeprefix("\N{BYTE ORDER MARK}") for row in rows)


def _json_rows(file: Path) -> Iterator[Any]:
    """Each line is parsed alone, since `datasets` would hold all to the types of the first few."""
    is_first = True
    for number, line in enumerate(lines_of(file), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            row = error
        if is_first and not isinstance(row, dict):
            yield from _rows(file, "json")  # the file is one value
            return
        if not isinstance(row, dict):
            problem = getattr(row, "msg", "each line must be an object")
            raise UsageError(f"cannot read {file} as json: line {number}: {problem}")
        is_first = False
        yield row


def _csv_rows(file: Path) -> Iterator[dict[str, Any]]:
    """Every cell is a text. `datasets` would guess numbers, and shift a row that is too long."""
    separator, name = ("\t", "tabs") if _suffix(file) == ".tsv" else (",", "commas")
    csv.field_size_limit(sys.maxsize)
    rows = csv.DictReader(lines_of(file), delimiter=separator, strict=True)
    try:
        for row in rows:
            if None in row:
                raise csv.Error("it has more cells than the header")
            yield row
    except csv.Error as error:
        raise UsageError(
            f"cannot read {file} as csv: line {rows.reader.line_num}: {error}. "
            f"Separate the cells with {name}, and quote those that contain {name} or quotes"
        ) from None


def rows_of(file: Path) -> Iterator[dict[str, Any]]:
    """Of a file that has fields."""
    kind = format_of(file)
    if kind == "csv":
        return _csv_rows(file)
    return _json_rows(file) if kind == "json" else _rows(file, kind)
