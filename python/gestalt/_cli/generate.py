"""Samples from a causal language model.

A model with a chat template takes the prompt as a user's message. Under mpirun the ranks split the
model's layers between them.
"""

import argparse
from typing import Any

import gestalt as flow
from gestalt._cli.flags import COUNT, REAL, add_device, device_of, number
from gestalt._cli.layout import Layout
from gestalt._cli.messages import UsageError, is_first


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="NAME", help="a folder, or on the Hugging Face Hub")
    add("--prompt", required=True, metavar="TEXT")
    add("--tokenizer", metavar="NAME", help="(the model's)")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--system", metavar="TEXT", help="the chat's first message")
    form("--raw", action="store_true", help="goes on from the prompt, with no chat template")
    add("--max-new-tokens", type=COUNT, default=256, metavar="N", help="(256)")
    about = "0 takes the likeliest token (the model's own setting, or 1)"
    add("--temperature", type=REAL, metavar="X", help=about)
    add("--top-k", type=COUNT, metavar="N", help="draws among the N likeliest tokens")
    about = "draws among the likeliest tokens that have this probability"
    add("--top-p", type=number(float, 0, 1), metavar="P", help=about)
    add("--dtype", choices=["f32", "bf16"], help="of the weights (bf16 on cuda, f32 on cpu)")
    add_device(parser)


def _prompt(flags: argparse.Namespace, tokenizer: Any) -> list[int]:
    if flags.system is not None and not tokenizer.chat_template:
        raise UsageError(f"--system needs a chat template, and {flags.model} has none")
    if flags.raw or not tokenizer.chat_template:
        return list(tokenizer(flags.prompt)["input_ids"])
    messages = [{"role": "system", "content": flags.system}] * (flags.system is not None)
    messages.append({"role": "user", "content": flags.prompt})
    return list(tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"])


def run(flags: argparse.Namespace) -> None:
    device = device_of(flags)

    import torch
    import transformers

    from gestalt._cli import models, sources
    from gestalt.torch import to_global, whole

    class Streamer(transformers.TextStreamer):  # type: ignore[misc]
        def put(self, value: Any) -> None:
            super().put(whole(value))

        def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
            if is_first():
                super().on_finalized_text(text, stream_end)

    folder = sources.find_folder(flags.model, with_weights=True)
    config = sources.read_config(folder)
    named = flags.tokenizer and sources.find_folder(flags.tokenizer, with_weights=False)
    tokenizer = sources.read_tokenizer(named or folder)
    with sources.explained("cannot tokenise the prompt"):
        ids = torch.tensor([_prompt(flags, tokenizer)])
    positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 2**62
    if not 0 < ids.numel() < positions:
        raise UsageError(f"the prompt has {ids.numel()} tokens, and needs 1 to {positions - 1}")

    layout = Layout(tp=flow.env.get_world_size())
    is_narrow = flags.dtype == "bf16" or (device == "cuda" and not flags.dtype)
    dtype = torch.bfloat16 if is_narrow else torch.float32
    model = models.load(folder, config, layout, device, dtype).eval()
    settings = {name: getattr(flags, name) for name in ("temperature", "top_k", "top_p")}
    settings = {k: v for k, v in settings.items() if v is not None and flags.temperature != 0}
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    transformers.logging.set_verbosity_error()
    flow.manual_seed(flags.seed)
    model.generate(
        **to_global(batch, layout.meshes(device)[0], layout.sbp()),
        max_new_tokens=min(flags.max_new_tokens, positions - ids.numel()),
        do_sample=flags.temperature != 0,
        streamer=Streamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
        **settings,
    )
