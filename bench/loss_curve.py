#!/usr/bin/env python3
"""Trains GPT-2 124M from the same weights and batches in PyTorch and in Gestalt, eager and
captured, all under bf16 autocast, and compares the losses step by step.

Training amplifies rounding, so bf16's noise is measured: it is the gap between PyTorch's curves
with autocast and without. Exits with 1 if Gestalt's largest or mean gap is wider than that.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_peer import BF16, Config, Gpt2

WIDE = "PyTorch f32"
PEAK_RATE = 3e-4


def make_model(config: Config, device: str) -> Gpt2:
    """With GPT-2's own initial weights, and the same ones at every call."""
    torch.manual_seed(0)
    with torch.device(device):
        net = Gpt2(config)
    for name, parameter in net.named_parameters():
        if parameter.dim() == 2:
            ends_branch = name.endswith(("proj.weight", "down.weight"))
            branches = 2 * config.layers if ends_branch else 1
            nn.init.normal_(parameter, std=0.02 / math.sqrt(branches))
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
    return net


def make_batches(config: Config, rows: int, steps: int) -> Tensor:
    """[steps, 2, rows, context]. There is something to learn: token frequencies follow Zipf's law,
    and every other token follows from the one before it."""
    torch.manual_seed(1)
    uniform = torch.rand(steps, rows, config.context + 1)
    tokens = (config.vocabulary**uniform).long() - 1
    tokens[..., 1::2] = (tokens[..., :-1:2] * 7 + 1) % config.vocabulary
    return torch.stack([tokens[..., :-1], tokens[..., 1:]], 1)


def train_torch(net: Gpt2, batches: Tensor, rates: list[float], autocast: bool) -> list[float]:
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)
    losses = []
    for (ids, targets), rate in zip(batches, rates, strict=True):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        with torch.autocast(batches.device.type, BF16, enabled=autocast):
            loss = net(ids, targets)
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.detach())
    return [loss.item() for loss in losses]


def files_for_gestalt(net: Gpt2, config: Config) -> dict[str, Tensor]:
    files = {}
    for name, value in net.state_dict().items():
        if ".qkv." in name:  # from [3][H][K] to [H][3][K]
            value = value.unflatten(0, (3, config.heads, -1)).transpose(0, 1)
        files[name.replace(f"blocks.{config.layers}.", "norm.")] = value
    return files


def train_gestalt(program: Path, device: str, files: dict[str, Tensor]) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, value in files.items():
            value.contiguous().cpu().numpy().tofile(Path(folder, name))
        command = [str(program.resolve()), device, folder]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}{program} exited with {done.returncode}")
    curves: dict[str, list[float]] = {}
    for mode, _, loss in map(str.split, done.stdout.splitlines()):
        curves.setdefault(f"Gestalt {mode}", []).append(float(loss))
    return curves


def compare(reference: list[float], curves: dict[str, list[float]]) -> bool:
    print("step  " + "".join(f"{name:>15}" for name in ["PyTorch bf16", *curves]))
    for step, losses in enumerate(zip(reference, *curves.values(), strict=True), 1):
        print(f"{step:4}  " + "".join(f"{loss:15.5f}" for loss in losses))
    gaps = {}
    for name, curve in curves.items():
        each = [abs(loss / expected - 1) for loss, expected in zip(curve, reference, strict=True)]
        gaps[name] = max(each), sum(each) / len(each)
        print(f"{name}: largest relative gap {gaps[name][0]:.2e}, mean {gaps[name][1]:.2e}")
    largest, mean = gaps[WIDE]
    follows = all(gap[0] <= largest and gap[1] <= mean for gap in gaps.values())
    print(f"Gestalt {'follows' if follows else 'DOES NOT FOLLOW'} PyTorch within bf16's noise")
    return follows


def main() -> int:
    built = Path(__file__).resolve().parent.parent / "build/bin/loss_curve"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=built, help="Gestalt's side (%(default)s)")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--small", action="store_true", help="a tiny model, on the CPU")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} does not exist. Build it, or name it with --program")
    if not arguments.small and not torch.cuda.is_available():
        parser.error("GPT-2 124M needs a GPU. Add --small to run on the CPU")

    device = "cpu" if arguments.small else "cuda"
    config, rows = (Config(320, 16, 64, 2, 2), 4) if arguments.small else (Config(), 16)
    steps = arguments.steps
    rates = [PEAK_RATE * step / steps for step in range(1, steps + 1)]
    batches = make_batches(config, rows, steps).to(device)
    net = make_model(config, device)
    files = {
        "sizes": torch.tensor([*config, rows, steps]),
        "rates": torch.tensor(rates, dtype=torch.float64),
        "batches": batches.int(),
        **files_for_gestalt(net, config),
    }
    curves = train_gestalt(arguments.program, device, files)
    reference = train_torch(net, batches, rates, autocast=True)
    torch.set_float32_matmul_precision("high")
    curves[WIDE] = train_torch(make_model(config, device), batches, rates, autocast=False)
    return 0 if compare(reference, curves) else 1


if __name__ == "__main__":
    sys.exit(main())
