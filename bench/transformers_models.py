#!/usr/bin/env python3
"""Training steps of unmodified `transformers` models, on PyTorch or on Gestalt.

    transformers_models.py gestalt|torch [--compile] [--device cpu] [--small] qwen3|bert

Prints one JSON object. Weights are random and f32, and the forward pass runs under bf16 autocast.
"""

import argparse
import json
import statistics
import time

import torch
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("library", choices=["gestalt", "torch"])
parser.add_argument("model", choices=["qwen3", "bert"])
parser.add_argument("--device", default="cuda")
for switch in "--compile", "--small":
    parser.add_argument(switch, action="store_true")
flags = parser.parse_args()

fewer = {"num_hidden_layers": 1, "vocab_size": 512} if flags.small else {}
if flags.model == "qwen3":  # Qwen3-0.6B
    sizes = {"vocab_size": 151936, "hidden_size": 1024, "intermediate_size": 3072, "head_dim": 128}
    sizes |= {"num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8}
    config = transformers.Qwen3Config(**sizes | fewer, tie_word_embeddings=True, use_cache=False)
    model, shape = transformers.Qwen3ForCausalLM(config), (4, 2048)
else:  # BERT-base, with its dropout and its masked-language head
    model, shape = transformers.BertForMaskedLM(transformers.BertConfig(**fewer)), (64, 512)
ids = torch.randint(1, model.config.vocab_size, (2, 32) if flags.small else shape)

if flags.library == "gestalt":
    import gestalt as lib
    import gestalt.torch

    everywhere, forward = lib.placement.all(flags.device), model
    gestalt.torch.parallelize(model, everywhere)
    ids = gestalt.torch.to_global(ids, everywhere, lib.sbp.split(0))
    optimizer = lib.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.01)
else:
    lib, ids = torch, ids.to(flags.device)
    optimizer = torch.optim.AdamW(model.to(flags.device).parameters(), lr=1e-4, fused=True)
    forward = torch.compile(model) if flags.compile else model


def steps(count: int) -> tuple[float, float]:
    start = time.perf_counter()
    for _ in range(count):
        optimizer.zero_grad()
        with torch.autocast(flags.device, torch.bfloat16):
            loss = forward(input_ids=ids, labels=ids).loss
        loss.backward()
        lib.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return loss.item(), (time.perf_counter() - start) / count


first_loss, first = steps(1)
steps(3)
rounds = [steps(4) for _ in range(5)]
assert rounds[-1][0] < first_loss, f"the loss went from {first_loss} to {rounds[-1][0]}"
row = {
    "workload": flags.model,
    "mode": "compile" if flags.compile else "eager",
    "precision": "bf16",
    "one_of": 1,
    "ms": round(statistics.median(took for _, took in rounds) * 1e3, 2),
    "first_step_s": round(first, 2),
    "losses": [round(first_loss, 3), round(rounds[-1][0], 3)],
}
if flags.device == "cuda":
    row["peak_gib"] = round(lib.cuda.max_memory_allocated() / 2**30, 2)
print(json.dumps(row))
