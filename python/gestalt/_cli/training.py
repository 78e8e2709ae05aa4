"""A run of `gestalt train`, from its checks to the folder that it leaves."""

import contextlib
import itertools
import math
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy
import torch

import gestalt as flow
from gestalt import _core
from gestalt._cli import models, sources
from gestalt._cli.batches import Data, Place
from gestalt._cli.layout import choose_layout
from gestalt._cli.messages import UsageError, from_first, is_first, is_played, say
from gestalt._cli.progress import Progress
from gestalt._cli.saves import Saves
from gestalt._cli.trainer import Trainer
from gestalt._types import Array

_USUAL_CONTEXT, _LAST_LR = 1024, 0.1


def _choose_context(flags: Any, config: Any) -> int:
    most = getattr(config.get_text_config(), "max_position_embeddings", None) or math.inf
    if flags.context and flags.context > most:
        raise UsageError(f"--context must be at most {most}, the positions that the model has")
    return int(flags.context or min(most, _USUAL_CONTEXT))


def _prepare_folder(flags: Any) -> None:
    if (flags.out / "config.json").exists():
        goes_on = flags.resume and any(flags.checkpoint.glob("*"))
        if flags.out.resolve() == flags.folder.resolve() or not goes_on:
            raise UsageError(f"{flags.out} already holds a model. Give --out another folder")
    if not is_played():
        with sources.explained(f"cannot write to {flags.out}"):
            flags.out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=flags.out).close()


class _Batches:
    """The first rank reads the data, and every rank gets each batch."""

    def __init__(self, flags: Any, tokenizer: Any, vocabulary: int) -> None:
        def open_data() -> tuple[Array, int, int]:
            self._data = Data(flags, tokenizer, vocabulary)
            steps = flags.steps or math.ceil(flags.epochs * self._data.count_rows() / flags.batch)
            return numpy.array(self._data.validation), max(steps, 1), self._data.bytes

        self._flags = flags
        self.validation, self.steps, self.bytes = from_first(open_data)

    def from_place(self, start: Place) -> Iterator[tuple[Array, Place]]:
        rows = self._data.rows(start, self._flags.seed) if is_first() else iter(())

        def take() -> tuple[Array, Place]:
            taken = [*itertools.islice(rows, self._flags.batch)]
            return numpy.stack([row for row, _ in taken]), taken[-1][1]

        while True:
            yield from_first(take)


def _learning_rate(flags: Any, step: int) -> float:
    factor = _core.warmup_cosine(step - 1, flags.warmup, flags.steps, _LAST_LR)
    return float(flags.lr * factor)


def _loop(flags: Any, trainer: Trainer, data: _Batches, saves: Saves) -> int:
    """Gives the number of steps that are done."""
    done, place = saves.resume()
    if done >= min(flags.steps, flags.stop_after or flags.steps):
        return done
    batches = data.from_place(place)
    coming = next(batches)
    with contextlib.closing(Progress(flags, done)) as progress:
        for step in range(done + 1, flags.steps + 1):
            start, (rows, place), lr = time.perf_counter(), coming, _learning_rate(flags, step)
            loss, norm = trainer.step(rows, lr)
            if step < flags.steps:
                coming = next(batches)  # while the device works
            figures = {"loss": loss.item(), "lr": lr, "gradient_norm": norm.item()}
            figures["tokens_per_second"] = (
                flags.batch * flags.context / (time.perf_counter() - start)
            )
            if not math.isfinite(figures["loss"]):
                raise UsageError(
                    f"training diverged: the loss at step {step} is {loss}. Lower --lr"
                )
            if flags.validate_every and len(data.validation):
                if step % flags.validate_every == 0 or step == flags.steps:
                    figures["validation_loss"] = trainer.validate(data.validation)
            progress.show(step, figures)
            if saves.after_step(step, place):
                break
    return step


def _mend_sampling_settings(model: Any, tokenizer: Any) -> None:
    """`transformers` loads settings that it would refuse to save, and needs the end token."""
    settings = model.generation_config
    try:
        settings.validate(strict=True)
    except ValueError:
        say("warning: the model's generation_config.json contradicts itself, and is left out")
        tokens = {k: item for k, item in settings.to_dict().items() if k.endswith("_token_id")}
        settings = model.generation_config = type(settings)(**tokens)
    ends = settings.eos_token_id
    ends = ends if isinstance(ends, list) else [] if ends is None else [ends]
    if tokenizer is not None and tokenizer.eos_token_id not in [*ends, None]:
        settings.eos_token_id = [*ends, tokenizer.eos_token_id]


def _export(flags: Any, model: Any, tokenizer: Any) -> None:
    if flags.lora:
        model.save_pretrained(flags.out / "adapter", save_embedding_layers=False)
        model = model.merge_and_unload()
    _mend_sampling_settings(model, tokenizer)
    model.save_pretrained(flags.out)
    if tokenizer is not None and is_first():
        tokenizer.save_pretrained(flags.out)
    say(f"the model is in {flags.out}")


def train(flags: Any) -> None:
    flags.folder = sources.find_folder(flags.model, with_weights=not flags.from_scratch)
    config = sources.read_config(flags.folder)
    config.name_or_path = flags.model
    flags.context = _choose_context(flags, config)
    layout = choose_layout(flags, config)
    named = flags.tokenizer and sources.find_folder(flags.tokenizer, with_weights=False)
    tokenizer = sources.read_tokenizer(named or flags.folder, required=bool(named))
    data = _Batches(flags, tokenizer, config.get_text_config().vocab_size)
    flags.steps, flags.data_bytes = data.steps, data.bytes
    flags.warmup = flags.steps // 20 if flags.warmup is None else flags.warmup
    if flags.validate_every is None:
        flags.validate_every = max(math.ceil(flags.steps / 10), 10)
    if flags.validate_every and not len(data.validation):
        say("warning: there is too little data to validate on. Give some with --validation")
    from_first(lambda: _prepare_folder(flags))

    torch.manual_seed(flags.seed)
    flow.manual_seed(flags.seed)
    if flags.from_scratch:
        model = models.create(config, layout, flags.device)
    else:
        is_narrow = flags.lora and flags.autocast not in ("off", "f16")
        dtype = torch.bfloat16 if is_narrow else torch.float32
        model = models.load(flags.folder, config, layout, flags.device, dtype)
    if flags.lora:
        torch.manual_seed(flags.seed)
        model = models.with_adapters(model, flags.lora, layout, flags.device)
    trainer = Trainer(model, layout, flags)
    count = sum(each.numel() for each in trainer.parameters.values())
    say(
        f"training {count:,} parameters on {flags.device} for {flags.steps} steps of "
        f"{flags.batch} rows of {flags.context} tokens, with {layout} --autocast {flags.autocast}"
    )

    saves = Saves(flags, trainer)
    try:
        done = _loop(flags, trainer, data, saves)
    except UsageError:  # which every rank has, so all can wait for the last save
        saves.close()
        raise
    saves.close()
    if done < flags.steps:
        say(f"stopped after step {done} of {flags.steps}. --resume goes on from {flags.checkpoint}")
    elif not is_played():
        saves.require_finite(done)
        _export(flags, model, tokenizer)
