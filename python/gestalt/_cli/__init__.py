"""The `gestalt` command.

A subcommand is a module of this package, with `add_arguments(parser)` and `run(flags)`. Its
docstring is its help. It imports PyTorch only in `run`, so that help needs nothing but NumPy.
"""

import importlib
import signal
import sys
from collections.abc import Sequence

import gestalt as flow
from gestalt._cli.messages import Parser, UsageError, say

_SUBCOMMANDS = ["train", "plan", "generate", "tokenize"]
_TRAIN_EXTRA = "datasets huggingface_hub peft safetensors torch tqdm transformers".split()


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and gives its exit status."""
    parser = Parser(prog="gestalt", description="Trains language models, alone or under mpirun.")
    parser.add_argument("--version", action="version", version=flow.__version__)
    choices = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in _SUBCOMMANDS}
    for name, module in modules.items():
        about = module.__doc__ or ""
        module.add_arguments(choices.add_parser(name, help=about.split("\n")[0], description=about))
    try:
        flags = parser.parse_args(arguments)
        modules[flags.subcommand].run(flags)
        return 0
    except KeyboardInterrupt:
        if flow.env.get_world_size() > 1:  # the other ranks must not be left waiting
            raise
        say("gestalt: interrupted")
        return 128 + signal.SIGINT
    except UsageError as error:
        say(f"gestalt: {error}")
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_EXTRA:
            raise
        say(f"gestalt: this needs {error.name}. Install Gestalt with: pip install '.[train]'")
    sys.stderr.flush()
    flow.comm.barrier()  # a launcher would end the first rank before it had spoken
    return 2
