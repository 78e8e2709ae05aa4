"""Packing documents into rows of one length.

A row is an array [3, context]: the tokens, the target of each, and its position in its document.
"""

from collections.abc import Iterable, Iterator

import numpy

from gestalt._cli.documents import Document
from gestalt._types import Array

TOKENS, TARGETS, POSITIONS = range(3)
IGNORED = -100
_OPEN_ROWS = 16


def _with_targets(tokens: Array, is_reply: Array | None = None) -> Array:
    targets = tokens[1:] if is_reply is None else numpy.where(is_reply[1:], tokens[1:], IGNORED)
    return numpy.stack([tokens[:-1], targets])


class _Row:
    def __init__(self, context: int) -> None:
        self.array, self.used = numpy.zeros((3, context), numpy.int32), 0

    @property
    def room(self) -> int:
        return int(self.array.shape[1] - self.used)

    def add(self, part: Array) -> None:
        """The padding goes on from the last document, which cannot see it."""
        self.array[POSITIONS, self.used :] = numpy.arange(self.room)
        self.array[TARGETS, self.used :] = IGNORED
        self.array[:POSITIONS, self.used : self.used + part.shape[1]] = part
        self.used += part.shape[1]


def _joined(documents: Iterable[Document]) -> Iterator[Document]:
    pieces = []
    for document in documents:
        if document.is_reply is not None:
            yield document
            continue
        pieces.append(document.tokens)
        if document.ends:
            yield Document(numpy.concatenate(pieces), None, True)
            pieces = []
    if pieces:
        yield Document(numpy.concatenate(pieces), None, True)


def pack(documents: Iterable[Document], context: int) -> tuple[list[Array], int]:
    """Gives the rows, and the number of chats that lost their ends.

    A text runs on into the next row. A chat stays whole, in the first recent row that has room.
    """
    texts: list[_Row] = []
    chats: list[_Row] = []
    cut = 0
    for tokens, is_reply, _ in _joined(documents):
        part = _with_targets(tokens, is_reply)
        if is_reply is None:
            while part.size:
                if not texts or not texts[-1].room:
                    texts.append(_Row(context))
                room = texts[-1].room
                texts[-1].add(part[:, :room])
                part = part[:, room:]
            continue
        cut += part.shape[1] > context
        part = part[:, :context]
        if (part[TARGETS] != IGNORED).any():
            fitting = [row for row in chats[-_OPEN_ROWS:] if row.room >= part.shape[1]]
            if not fitting:
                chats.append(_Row(context))
            (fitting or chats[-1:])[0].add(part)
    return [row.array for row in texts + chats], cut
