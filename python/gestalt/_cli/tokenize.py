"""Writes data as a file of tokens, for gpt --tokens or gestalt train.

Each document ends with the tokenizer's end-of-text token, and each chat is in its template.
"""

import argparse
import os
from pathlib import Path

from gestalt._cli.flags import add_data
from gestalt._cli.messages import UsageError, from_first, say

_PIECE = 2**14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "whose tokenizer to use: on the Hugging Face Hub, or a folder"
    parser.add_argument("--model", "--tokenizer", required=True, metavar="NAME", help=about)
    add_data(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="such as train.bin")


def run(flags: argparse.Namespace) -> None:
    from gestalt._cli import documents, records, sources

    tokenizer = sources.read_tokenizer(sources.find_folder(flags.model, with_weights=False))
    bits = 16 if len(tokenizer) <= 2**16 else 32

    def write() -> int:
        """The file appears only once it is whole."""
        data = records.Files.find(flags.data, flags, _PIECE)
        if flags.out.exists():
            raise UsageError(f"{flags.out} exists. Remove it, or give --out another name")
        partial, count = flags.out.with_name(f".{flags.out.name}.{os.getpid()}"), 0
        try:
            with partial.open("wb") as file:
                for document in documents.tokenised(data, tokenizer, len(tokenizer)):
                    count += file.write(document.tokens.astype(f"<u{bits // 8}")) * 8 // bits
            partial.rename(flags.out)
        except OSError as error:
            raise UsageError(f"cannot write {flags.out}: {error.strerror}") from error
        finally:
            partial.unlink(missing_ok=True)
        return count

    count = from_first(write)
    usage = f"gpt --tokens {flags.out} --token-bits {bits} --vocabulary {len(tokenizer)}"
    say(f"wrote {count:,} tokens. Train on them with: {usage}")
