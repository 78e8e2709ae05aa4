"""Fine-tunes or pretrains a causal language model.

It runs alone or under mpirun, and leaves a folder that transformers loads.
"""

import argparse
from pathlib import Path

import gestalt as flow
from gestalt._cli import layout
from gestalt._cli.flags import COUNT, POSITIVE, REAL, WHOLE, add_data, add_device, device_of
from gestalt._cli.messages import UsageError


def _add_files(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model and data")
    add = group.add_argument
    add("--model", required=True, metavar="NAME", help="on the Hugging Face Hub, or a folder")
    add_data(group)
    add("--out", required=True, type=Path, metavar="DIR", help="for the model and its logs")
    add("--tokenizer", metavar="NAME", help="(the model's)")
    add("--from-scratch", action="store_true", help="starts from random weights")
    add("--lora", type=COUNT, metavar="RANK", help="trains only adapters of the linear layers")
    about = "data to validate on (every twentieth of the first records of --data)"
    add("--validation", nargs="+", metavar="PATH", help=about)


def _add_training(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("training")
    add, length = group.add_argument, group.add_mutually_exclusive_group().add_argument
    length("--steps", type=COUNT, metavar="N", help="of the whole training")
    length("--epochs", type=POSITIVE, default=1, metavar="X", help="or passes over the data (1)")
    add("--batch", type=COUNT, default=16, metavar="N", help="rows in a step, over all ranks (16)")
    add(
        "--context",
        type=COUNT,
        metavar="N",
        help="tokens in a row (1024, or all that the model has)",
    )
    about = "the peak learning rate (2e-5; 2e-4 with --lora; 3e-4 with --from-scratch)"
    add("--lr", type=REAL, metavar="X", help=about)
    about = "steps over which the learning rate rises (a twentieth of them)"
    add("--warmup", type=WHOLE, metavar="N", help=about)
    add("--weight-decay", type=REAL, default=0.01, metavar="X", help="AdamW's (0.01)")
    about = "to which the gradients are clipped (1)"
    add("--max-grad-norm", type=POSITIVE, default=1.0, metavar="X", help=about)
    about = "mixed precision; f16 scales the loss, and fp8 is for the blocks' linear layers (bf16)"
    add("--autocast", choices=["off", "bf16", "f16", "fp8"], default="bf16", help=about)
    add_device(group)
    about = "the same bits on every run with one seed and layout; slower"
    add("--deterministic", action="store_true", help=about)
    about = "steps, or 0 for never (a tenth of them, and at least 10)"
    add("--validate-every", type=WHOLE, metavar="N", help=about)
    add("--validation-batches", type=COUNT, default=8, metavar="N", help="at most (8)")
    about = 'prints {"step", "loss", ...} for each step, and the rest to stderr'
    add("--json", action="store_true", help=about)


def _add_checkpoints(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("checkpoints").add_argument
    about = (
        "saves there at the end, or saves and exits on Ctrl-C, SIGUSR1 or SIGTERM "
        "(checkpoint in --out, if one of the next four is given)"
    )
    add("--checkpoint", type=Path, metavar="DIR", help=about)
    add("--save-every", type=COUNT, metavar="N", help="also saves after every N steps")
    add("--keep", type=COUNT, metavar="N", help="keeps the last N saves (1)")
    add("--stop-after", type=COUNT, metavar="N", help="saves and exits after step N")
    about = "goes on from the checkpoint, if there is one, on any ranks"
    add("--resume", action="store_true", help=about)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_files(parser)
    _add_training(parser)
    layout.add_arguments(parser)
    _add_checkpoints(parser)


def run(flags: argparse.Namespace) -> None:
    if flags.lora and flags.from_scratch:
        raise UsageError("--lora adapts a model's weights, and --from-scratch leaves it none")
    flags.device = device_of(flags)
    if flags.lr is None:
        flags.lr = 2e-4 if flags.lora else 3e-4 if flags.from_scratch else 2e-5
    if flags.save_every or flags.keep or flags.stop_after or flags.resume:
        flags.checkpoint = flags.checkpoint or flags.out / "checkpoint"
    if flags.deterministic:
        flow.use_deterministic_algorithms(True)

    from gestalt._cli import training

    training.train(flags)
