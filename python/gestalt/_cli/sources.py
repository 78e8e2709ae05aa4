"""Finding a model's folder, and reading its configuration and its tokenizer."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import transformers

from gestalt._cli.messages import UsageError, cause, from_first, is_first

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
_TOKENIZER_FILES = "tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt"

transformers.logging.disable_progress_bar()
if not is_first():
    transformers.logging.set_verbosity_error()


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Other libraries raise errors of every class for a bad file."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{what}: {cause(error)}") from error


def _fetch(name: str, with_weights: bool) -> Path:
    if os.path.isdir(name):
        return Path(name)
    if name.startswith(("/", ".", "~")) or os.path.exists(name):
        raise UsageError(f"cannot find the model {name}: there is no such folder")

    def download(*patterns: str) -> Path:
        others = ["*/*", "consolidated*"]
        wanted = [*_SMALL_FILES, *patterns]
        return Path(
            huggingface_hub.snapshot_download(name, allow_patterns=wanted, ignore_patterns=others)
        )

    with explained(f"cannot find the model {name}, as a folder or on the Hugging Face Hub"):
        folder = download("*.safetensors") if with_weights else download()
        is_complete = not with_weights or any(folder.glob("*.safetensors"))
        return folder if is_complete else download("pytorch_model*.bin")


def find_folder(name: str, *, with_weights: bool) -> Path:
    """The first rank downloads it. So does a rank on a host that cannot see that one's files."""
    folder = from_first(lambda: _fetch(name, with_weights))
    return folder if folder.is_dir() else _fetch(name, with_weights)


def read_config(folder: Path) -> Any:
    if not (folder / "config.json").is_file():
        raise UsageError(f"{folder} is no model's folder, since it has no config.json")
    with explained(f"cannot read {folder / 'config.json'}"):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder:
        raise UsageError(f"{folder} holds a {config.model_type}, which is no causal language model")
    if getattr(config, "quantization_config", None):
        raise UsageError(f"{folder} holds a quantized model. Use its original")
    return config


def read_tokenizer(folder: Path, *, required: bool = True) -> Any:
    if not any((folder / name).is_file() for name in _TOKENIZER_FILES):
        if required:
            raise UsageError(f"{folder} has no tokenizer. Name one with --tokenizer")
        return None
    with explained(f"cannot read the tokenizer in {folder}"):
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
