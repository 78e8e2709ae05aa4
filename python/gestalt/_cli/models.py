"""Loading a causal language model onto a layout."""

import itertools
from pathlib import Path
from typing import Any

import numpy
import safetensors
import torch
import transformers

import gestalt as flow
import gestalt.torch
from gestalt._cli.layout import Layout
from gestalt._cli.messages import UsageError, from_first
from gestalt._cli.sources import explained
from gestalt._types import Sbps
from gestalt.torch import _experts, _weights

_Model = transformers.AutoModelForCausalLM


def _blocks(model: Any) -> list[str]:
    """The names of the repeated layers, which are the list with the most parameters."""
    lists = {k: m for k, m in model.named_modules() if isinstance(m, torch.nn.ModuleList)}
    name = max(lists, key=lambda k: sum(each.numel() for each in lists[k].parameters()))
    return [f"{name}.{index}" for index in range(len(lists[name]))]


def _stages(model: Any, count: int) -> list[list[str]]:
    """Embeddings and buffers come before the blocks, and other layers after them."""
    blocks = _blocks(model)
    stages = [part.tolist() for part in numpy.array_split(blocks, count)]
    path = blocks[0].split(".")[:-1]
    for depth, inner in enumerate(path):
        is_before = True
        for name, child in model.get_submodule(".".join(path[:depth])).named_children():
            is_before &= name != inner
            if name != inner and any(
                True for _ in itertools.chain(child.parameters(), child.buffers())
            ):
                is_table = isinstance(child, torch.nn.Embedding) or not [*child.parameters()]
                is_early = is_table or (is_before and not name.startswith(("final", "project_out")))
                stages[0 if is_early else -1].append(".".join([*path[:depth], name]))
    return stages


def _plan(model: Any, layout: Layout, mesh: flow.placement) -> dict[str, Sbps]:
    plan: dict[str, Sbps] = {}
    if layout.tp > 1:
        try:
            plan = gestalt.torch.tensor_parallel_plan(model, mesh, [*layout.axes].index("tp"))
        except ValueError:
            kind = model.config.model_type
            raise UsageError(f"{kind} has no plan for --tp. Use --zero 3 or --pp") from None
        table = model.get_input_embeddings().weight
        plan |= {k: layout.sbp(tp=0) for k, each in model.named_parameters() if each is table}
    if layout.ep > 1:
        experts = [k for k, m in model.named_modules() if _experts.are_experts(m)]
        if not experts:
            raise UsageError(f"--ep splits experts, and this {model.config.model_type} has none")
        for owner in experts:
            for name, _ in model.get_submodule(owner).named_parameters(owner, recurse=False):
                others = zip(layout.axes, plan.get(name, layout.sbp()), strict=True)  # type: ignore[arg-type]
                plan[name] = tuple(flow.sbp.split(0) if k == "ep" else sbp for k, sbp in others)
    stream = layout.sbp(cp=1, tp=1 if layout.sp else None, ep=0, dp=0)
    return plan | {f"{block}:input": stream for block in _blocks(model)}


def _lay_out(model: Any, layout: Layout, device: str, weights: Path | None = None) -> None:
    meshes = layout.meshes(device)
    gestalt.torch.parallelize(
        model,
        meshes,
        _plan(model, layout, meshes[0]),
        zero=layout.zero,
        zero_axis=[index for index, name in enumerate(layout.axes) if name != "tp"],
        gradient_dtype=flow.bfloat16 if layout.gradient_dtype == "bf16" else None,
        keep_gathered=layout.keep_gathered,
        keep_gradients=layout.keep_gradients,
        recompute=_blocks(model) if layout.recompute else (),
        keep_products=layout.keep_products,
        stages=_stages(model, len(meshes)) if len(meshes) > 1 else (),
        weights=weights,
    )


def _can_load_shards(model: Any, folder: Path) -> bool:
    """Not if `transformers` would rename or merge the stored tensors."""
    if not any(folder.glob("*.safetensors")):
        if not any(folder.glob("pytorch_model*.bin")):
            raise UsageError(f"{folder} has no weights. To pretrain a model, add --from-scratch")
        return False
    from_first(lambda: _check_files(folder))
    try:
        return bool(_weights.find(model, folder))
    except ValueError:
        return False


def _check_files(folder: Path) -> None:
    for file in folder.glob("*.safetensors"):
        with explained(f"cannot read {file}"), safetensors.safe_open(file, "pt"):
            pass


def load(folder: Path, config: Any, layout: Layout, device: str, dtype: Any) -> Any:
    """Each rank reads only its shards, where the files allow that."""
    with torch.device("meta"):
        model = _Model.from_config(config, dtype=dtype)
    if _can_load_shards(model, folder):
        _lay_out(model, layout, device, folder)
        if (folder / "generation_config.json").is_file():
            model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
        return model
    with explained(f"cannot read the weights in {folder}"):
        model, report = _Model.from_pretrained(folder, dtype=dtype, output_loading_info=True)
    if missing := report["missing_keys"]:
        raise UsageError(f"the weights in {folder} lack {min(missing)}")
    _lay_out(model, layout, device)
    return model


def create(config: Any, layout: Layout, device: str) -> Any:
    """With random weights, which are those of each stage's first rank."""
    model = _Model.from_config(config, dtype=torch.float32)
    _lay_out(model, layout, device)
    return model


def with_adapters(model: Any, rank: int, layout: Layout, device: str) -> Any:
    """LoRA on every linear layer but the output's. All else is frozen."""
    import peft

    head = model.get_output_embeddings()
    kinds = torch.nn.Linear, transformers.pytorch_utils.Conv1D
    layers = {k: m for k, m in model.named_modules() if isinstance(m, kinds) and m is not head}
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=[*layers],
        fan_in_fan_out=not any(isinstance(each, torch.nn.Linear) for each in layers.values()),
        task_type="CAUSAL_LM",
    )
    model = peft.get_peft_model(model, config)
    _lay_out(model, layout, device)
    return model
