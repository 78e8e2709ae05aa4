"""Tokenising records, and finding the tokens of a chat that are its replies."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy

from gestalt._cli.messages import UsageError
from gestalt._cli.records import Record
from gestalt._cli.sources import explained
from gestalt._types import Array

_RECORDS_AT_ONCE = 256
_MARKS_REPLIES = re.compile(r"\{%-?\s*generation\s*-?%\}")


class Document(NamedTuple):
    """Or a piece of one. Of a chat, `is_reply` says which tokens are to be learnt."""

    tokens: Array
    is_reply: Array | None
    ends: bool


def _reply_spans(
    render: Callable[..., str], messages: list[Any], text: str, mark: str | None
) -> Iterator[tuple[int, int]]:
    """A reply is what its message adds to the chat, after the prompt for it. `mark` ends one."""

    def shared(count: int, prompts: bool) -> int:
        part = render(messages[:count], tokenize=False, add_generation_prompt=prompts)
        return len(os.path.commonprefix([text, part]))

    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            content = str(message.get("content", "")).strip()
            start = shared(index, True) if index else max(text.find(content), 0)
            end = shared(index + 1, False) if index + 1 < len(messages) else len(text)
            # Some templates give the last reply a form of its own, with room for its reasoning.
            if content not in text[start:end] and mark:
                end = max(end, text.find(mark, start) + len(mark))
            yield start, end


def _chat(tokenizer: Any, record: Record) -> Document:
    if not tokenizer.chat_template:
        raise UsageError(
            f"{record.origin} is a chat, and the tokenizer has no chat template. "
            "Name one that has with --tokenizer"
        )
    render = functools.partial(tokenizer.apply_chat_template, tools=record.tools)
    with explained(f"the chat template refuses {record.origin}"):
        if _MARKS_REPLIES.search(tokenizer.get_chat_template(tools=record.tools)):
            made = render(record.content, return_assistant_tokens_mask=True)
            is_reply = numpy.array(made["assistant_masks"], bool)
        else:
            text = render(record.content, tokenize=False)
            options = {"add_special_tokens": False, "return_offsets_mapping": True}
            made = tokenizer(text, verbose=False, **options)
            starts, ends = numpy.array(made["offset_mapping"]).reshape(-1, 2).T
            is_reply = numpy.zeros(len(starts), bool)
            for start, end in _reply_spans(render, record.content, text, tokenizer.eos_token):
                is_reply |= (ends > start) & (starts < end)
    return Document(numpy.array(made["input_ids"], numpy.int64), is_reply, True)


def _texts(tokenizer: Any, records: list[Record]) -> Iterator[Document]:
    usual = tokenizer("a")["input_ids"][:1]
    opening = usual if usual == [tokenizer.bos_token_id] else []
    closing = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
    made = tokenizer([each.content for each in records], add_special_tokens=False, verbose=False)
    for record, ids in zip(records, made["input_ids"], strict=True):
        tokens = numpy.array(opening * record.begins + ids + closing * record.ends, numpy.int64)
        yield Document(tokens, None, record.ends)


def tokenised(records: Iterable[Record], tokenizer: Any, vocabulary: int) -> Iterator[Document]:
    for kind, run in itertools.groupby(records, lambda record: type(record.content)):
        while some := [*itertools.islice(run, _RECORDS_AT_ONCE)]:
            if kind is numpy.ndarray:
                made: Iterable[Document] = (Document(r.content, None, r.ends) for r in some)
            elif tokenizer is None:
                raise UsageError(f"{some[0].origin} needs a tokenizer. Name one with --tokenizer")
            else:
                made = (
                    _texts(tokenizer, some) if kind is str else (_chat(tokenizer, r) for r in some)
                )
            for record, document in zip(some, made, strict=True):
                if (largest := document.tokens.max(initial=0)) >= vocabulary:
                    raise UsageError(
                        f"{record.origin} has the token {largest}, and the model has only "
                        f"{vocabulary}. Is it another model's tokenizer?"
                    )
                yield document
