"""The stream of rows to train on, which is shuffled, and can go on from any place.

Records are read a chunk at a time. A chunk is packed and shuffled by itself, so the memory does not
grow with the data, and going to a place tokenises only its chunk.
"""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy

from gestalt._cli.documents import tokenised
from gestalt._cli.messages import UsageError, say
from gestalt._cli.packing import pack
from gestalt._cli.records import Files, Record
from gestalt._types import Array

CHUNK_TOKENS = 2**21
_HOLD_OUT_EVERY, _MOST_HELD_OUT = 20, 256


class Place(NamedTuple):
    """Of the next row."""

    epoch: int = 0
    chunk: int = 0
    row: int = 0


def _is_held_out(number: int) -> bool:
    return number % _HOLD_OUT_EVERY == 0 and number <= _HOLD_OUT_EVERY * _MOST_HELD_OUT


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk, size = [], 0
    for record in records:
        chunk.append(record)
        size += record.size + 1
        if size >= CHUNK_TOKENS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


class Data:
    """Without files to validate on, some of the first records are held out for that."""

    def __init__(self, flags: Any, tokenizer: Any, vocabulary: int) -> None:
        self._context, self._tokenizer, self._vocabulary = flags.context, tokenizer, vocabulary
        self._files = Files.find(flags.data, flags, flags.context)
        self.bytes = sum(file.stat().st_size for file in self._files.files)
        self._holds_out = bool(flags.validate_every != 0 and not flags.validation)
        self._has_warned = False
        if flags.validation:
            held = next(_chunks(Files.find(flags.validation, flags, flags.context)))
        else:
            first = itertools.islice(
                self._files, _HOLD_OUT_EVERY * _MOST_HELD_OUT * self._holds_out
            )
            held = [r._replace(ends=True) for n, r in enumerate(first, 1) if _is_held_out(n)]
        self.validation = self._noted(*self._pack(held))[: flags.batch * flags.validation_batches]
        chunks = _chunks(self._training())
        self._first = self._noted(*self._pack(next(chunks)))
        self._is_one_chunk = next(chunks, None) is None
        if not self._first:
            raise UsageError(
                "there is nothing to learn in the data: a chat needs a message of the assistant's "
                f"within the {flags.context} tokens of --context, and a text needs two tokens"
            )

    def _training(self) -> Iterator[Record]:
        numbered = enumerate(self._files, 1)
        return (r for n, r in numbered if not (self._holds_out and _is_held_out(n)))

    def _pack(self, records: list[Record]) -> tuple[list[Array], int]:
        """This makes no call of Gestalt's, so another thread may run it."""
        return pack(tokenised(records, self._tokenizer, self._vocabulary), self._context)

    def _noted(self, rows: list[Array], cut: int) -> list[Array]:
        if cut and not self._has_warned:
            say(f"warning: chats that are longer than --context {self._context} lose their ends")
            self._has_warned = True
        return rows

    def _epoch(self, first: int) -> Iterator[list[Array]]:
        """The chunks from this one on. A thread packs each while the one before is in use."""
        if self._is_one_chunk:
            yield from [self._first][first:]
            return
        chunks = itertools.islice(enumerate(_chunks(self._training())), first, None)
        with ThreadPoolExecutor(1) as pool:
            jobs = (pool.submit(self._pack, records) if n else None for n, records in chunks)
            for job, _ in itertools.pairwise(itertools.chain(jobs, [None])):
                yield self._noted(*job.result()) if job else self._first

    def count_rows(self) -> int:
        if not self._is_one_chunk:
            say("counting the rows of an epoch, which --steps would skip")
        return sum(map(len, self._epoch(0)))

    def rows(self, start: Place, seed: int) -> Iterator[tuple[Array, Place]]:
        """Without end. Each comes with the place after it."""
        for epoch in itertools.count(start.epoch):
            for chunk, rows in enumerate(self._epoch(start.chunk), start.chunk):
                order = numpy.random.default_rng([seed, epoch, chunk]).permutation(len(rows))
                for index in range(start.row, len(rows)):
                    yield rows[order[index]], Place(epoch, chunk, index + 1)
                start = Place()
            start = Place()
