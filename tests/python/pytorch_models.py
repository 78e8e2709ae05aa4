"""Checks of `gestalt.torch` against PyTorch, for any number of ranks. Arguments choose some."""

import copy
import functools
import io
import random
import sys
import time
import traceback
import warnings
from pathlib import Path

import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from pytorch_architectures import TIMM, TRANSFORMERS, build, text
from torch.utils.checkpoint import checkpoint

import gestalt as flow
import gestalt.torch
from gestalt.torch import GlobalTensor, parallelize, tensor_parallel_plan, to_global, whole

DEVICE, FOLDER, *CHOSEN = sys.argv[1:]
MESH, RANK, RANKS = flow.placement.all(DEVICE), flow.env.get_rank(), flow.env.get_world_size()
B, S = flow.sbp.broadcast, flow.sbp.split
CHECKS = {}
flow.backends.cudnn.allow_tf32 = False  # PyTorch's side runs on the CPU


def check(function):
    CHECKS[function.__name__] = function


def same(ours, theirs, what="", tolerance=2e-4):
    scale = max(theirs.abs().max().item(), 0.01) if theirs.is_floating_point() else 0
    torch.testing.assert_close(
        whole(ours), theirs, rtol=0, atol=tolerance * scale, msg=lambda text: f"{what}: {text}"
    )


def same_gradients(ours, theirs, tolerance=2e-4):
    pairs = zip(ours.named_parameters(), theirs.parameters(), strict=True)
    for (name, parameter), expected in pairs:
        assert (parameter.grad is None) == (expected.grad is None), name
        if expected.grad is not None:
            same(parameter.grad, expected.grad, name, tolerance)


def rows(tensors):
    return to_global(tensors, MESH, S(0))


def pair(name="LlamaForCausalLM", plan=None, **options):
    theirs, batch = build(name)
    ours = copy.deepcopy(theirs)
    parallelize(ours, MESH, plan, **options)
    return ours, theirs, batch


def same_step(ours, theirs, batch, given=None):
    loss, expected = ours(**given or rows(batch))["loss"], theirs(**batch)["loss"]
    assert isinstance(loss, GlobalTensor)
    loss.backward()
    expected.backward()
    same(loss, expected.detach(), "loss")
    same_gradients(ours, theirs)


def architecture(name):
    choose = random.Random(name).choice
    theirs, batch = build(name)
    ours = copy.deepcopy(theirs)

    def any_sbp(tensor):
        return choose([B, *map(S, range(tensor.ndim))])

    plan = {key: any_sbp(parameter) for key, parameter in ours.named_parameters()}
    zero = choose([0, 0, 1, 2, 3])
    parallelize(ours, MESH, plan, zero=zero)
    given = {
        key: to_global(item, MESH, choose([S(0), any_sbp(item)])) if torch.is_tensor(item) else item
        for key, item in batch.items()
    }
    same_step(ours, theirs, batch, given)
    for (key, buffer), expected in zip(ours.named_buffers(), theirs.buffers(), strict=True):
        same(buffer, expected, key)


CHECKS |= {name: functools.partial(architecture, name) for name in [*TRANSFORMERS, *TIMM]}


def leaves(*shape):
    plain = torch.randn(shape, generator=torch.Generator().manual_seed(1)).requires_grad_()
    return rows(plain), plain


def agree(function, shape=(4, 5)):
    ours, theirs = leaves(*shape)
    result, expected = function(ours), function(theirs)
    same(result, expected.detach())
    result.square().sum().backward()
    expected.square().sum().backward()
    same(ours.grad, theirs.grad)


class Tripled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, plain, number):
        ctx.save_for_backward(x, plain, None)
        ctx.number, signs = number, x.sign()
        ctx.mark_non_differentiable(signs)
        return x.round() * plain, signs

    @staticmethod
    def backward(ctx, gradient, _):
        x, plain, nothing = ctx.saved_tensors
        assert nothing is None and ctx.needs_input_grad == (True, False, False)
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            (slope,) = torch.autograd.grad(x.sin().sum(), x)
        return gradient * ctx.number * plain * slope, None, None


def ramp(x):
    return torch.arange(5.0, device=x.device)


@check
def functions_hooks_and_checkpoints():
    agree(lambda x: Tripled.apply(x * 3, ramp(x), 3)[0])

    def hooked(x):
        y = x * 2
        y.register_hook(lambda gradient: gradient * ramp(x))
        x.register_hook(lambda gradient: gradient + 1)
        return y

    agree(hooked)
    for reentrant in False, True:
        runs = []

        def block(x, runs=runs):
            runs.append(type(x))
            return (x * x).sin()

        agree(functools.partial(checkpoint, block, use_reentrant=reentrant))
        assert runs.count(GlobalTensor) == 2
    x, _ = leaves(4, 5)
    y = checkpoint(lambda x: (x * torch.rand(5)).exp(), x, use_reentrant=False)
    y.sum().backward()
    same(x.grad, whole(y.log() / x * y), tolerance=1e-3)

    layer = torch.nn.Linear(5, 2)
    layer.weight.register_hook(torch.zeros_like)
    layer.bias.grad = torch.ones(2)
    parallelize(layer, MESH)
    layer(x).sum().backward()
    assert not layer.weight.grad.any() and layer.bias.grad.tolist() == [5, 5]
    layer.register_full_backward_hook(lambda *_: None)
    with pytest.raises(NotImplementedError, match="grad_fn"):
        layer(x)
    with pytest.raises(NotImplementedError, match="register_post_accumulate_grad_hook"):
        x.register_post_accumulate_grad_hook(print)


@check
def writes():
    def into_plain(x):
        plain = alias = torch.ones(4, 5, device=x.device)
        plain[:, 1:3] = x[:, :2]
        other = torch.ones(4, 5, device=x.device)
        other.index_add_(0, torch.tensor([1, 1, 0, 3], device=x.device), x)
        total = torch.zeros(5, device=x.device)
        total += x[0]
        return alias * other + total

    def through_views(x):
        y = x * 1
        y[1:].mul_(2)
        y /= 3
        y.contiguous().add_(1)
        y.view(-1).contiguous().add_(1)
        y.t().contiguous().zero_()
        y.t().reshape(-1).zero_()
        y.unsqueeze_(0)
        return y + y.dim()

    agree(into_plain)
    agree(through_views)
    x, plain = leaves(4, 5)
    base = torch.zeros(2, 4, 5)
    with pytest.raises(NotImplementedError, match="add_ on a plain tensor"):
        base[0].add_(x)
    with torch.no_grad():
        base[1].add_(x)
        out = torch.empty(4, 5)
        torch.mul(x, 2, out=out)
    same(base[1], plain.detach())
    same(out, plain.detach() * 2)
    with pytest.raises(RuntimeError, match="plain tensor's `data`"):
        base.data = x
        base.sum()
    with pytest.raises(NotImplementedError, match="running statistics"):
        torch.nn.BatchNorm1d(5, affine=False)(x)
    with pytest.raises(NotImplementedError, match="max_norm"):
        F.embedding(rows(torch.arange(4)), torch.ones(4, 5), max_norm=1)
    flags = rows(torch.tensor([True, False, True]))
    alias = flags
    flags &= torch.tensor([False, True, True])
    assert alias.tolist() == [False, False, True]


@check
def plain_tensors_and_refusals():
    x, plain = leaves(4, 5)
    fresh = torch.ones(4, 5, requires_grad=True)
    (x * fresh).sum().backward()
    same(fresh.grad, plain.detach())
    for call in (
        lambda: x * plain.exp(),
        lambda: torch.nn.Linear(5, 2)(x),
        lambda: Tripled.apply(x, plain, 1),
        lambda: rows(plain * 2),
    ):
        with pytest.raises(NotImplementedError, match="gradient"):
            call()
    torch.manual_seed(RANK)
    noisy = to_global(torch.zeros(6), MESH, B) + torch.rand(6)
    torch.manual_seed(0)
    same(to_global(noisy, MESH, S(0)), torch.rand(6))
    for length in 3, 2**19:
        source = torch.ones(length, device=DEVICE)
        taken = rows(source)
        source.zero_()
        assert taken.sum().item() == length
    assert (x == None) is False and (x != "text") is True  # noqa: E711
    same(plain.detach() == x, torch.ones(4, 5, dtype=torch.bool))
    for name, call in {
        "fft": lambda: torch.fft.fft(x),
        "linalg_qr": lambda: torch.linalg.qr(x),
        "vmap": lambda: torch.vmap(lambda row: row * x)(torch.ones(2, 5)),
        "data_ptr": x.data_ptr,
        "resize_": lambda: x.detach().resize_(2),
        "view": lambda: x.view(torch.int32),
        "bernoulli": lambda: x.bernoulli(generator=torch.Generator()),
        "create_graph": lambda: x.sum().backward(create_graph=True),
    }.items():
        with pytest.raises(NotImplementedError, match=name):
            call()
    agree(lambda x: F.embedding(torch.tensor([0, 1, 1, 3]), x, padding_idx=1))
    agree(lambda x: torch.cat([torch.tensor([]), x], dim=-2))
    agree(lambda x: torch.special.ndtr(x) + torch.as_tensor(x))
    agree(lambda x: x[:, torch.arange((x > -99).sum(1).max())] * torch.ones((x[0] < 99).sum()))
    constant = x.detach()
    assert torch.vmap(lambda row: row * constant)(torch.ones(2, 5, device=x.device))[1].equal(x)
    agree(lambda x: F.rms_norm(x * 1e-3, [5]))


@check
def modes():
    ours, theirs, batch = pair()
    for mode in torch.no_grad, torch.inference_mode, flow.no_grad:
        with mode():
            assert not ours(**rows(batch)).loss.requires_grad
    with torch.autocast(DEVICE, torch.bfloat16):
        result = ours(**rows(batch))
        with torch.autocast(DEVICE, enabled=False):
            assert ours(**rows(batch)).logits.dtype == torch.float32
    assert result.logits.dtype == torch.bfloat16 and result.loss.requires_grad
    result.loss.backward()
    theirs(**batch).loss.backward()
    same_gradients(ours, theirs, 0.1)


@check
def a_change_of_dtype():
    ours, theirs, batch = pair("Qwen3ForCausalLM", zero=3)
    before = [parameter.sbp for parameter in ours.parameters()]
    same_step(ours, theirs, batch)
    ours.to(torch.float64), theirs.to(torch.float64)
    assert [parameter.sbp for parameter in ours.parameters()] == before
    assert ours.lm_head.weight is ours.model.embed_tokens.weight
    same_step(ours, theirs, batch)
    assert ours.to(torch.bfloat16)(**rows(batch)).logits.dtype == torch.bfloat16


@check
def optimisers():
    adamw = functools.partial(torch.optim.AdamW, lr=0.01, eps=1e-4, weight_decay=0.1)
    sgd = functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9)
    for library, zero, kind, reference in (
        (flow, 3, functools.partial(flow.optim.AdamW, **adamw.keywords), adamw),
        (torch, 3, adamw, adamw),
        (torch, 1, functools.partial(adamw, foreach=True), adamw),
        (torch, 0, sgd, sgd),
    ):
        ours, theirs, batch = pair(zero=zero)
        sides = [
            (library, ours, kind(ours.parameters()), rows(batch)),
            (torch, theirs, reference(theirs.parameters()), batch),
        ]
        for _ in range(2):
            norms = []
            for side, model, optimizer, given in sides:
                optimizer.zero_grad()
                model(**given).loss.backward()
                norms.append(side.nn.utils.clip_grad_norm_(model.parameters(), 0.5).item())
                optimizer.step()
            assert norms[0] == pytest.approx(norms[1], rel=1e-3)
        for key, value in theirs.state_dict().items():
            same(ours.state_dict()[key], value, key)


@check
def recomputation():
    ours, theirs, batch = pair(zero=3)
    ours.gradient_checkpointing_enable()
    runs = []
    ours.model.layers[0].mlp.register_forward_hook(lambda *_: runs.append(1))
    same_step(ours, theirs, batch)
    assert len(runs) == 2
    for name in "T5ForConditionalGeneration", "BartForConditionalGeneration":
        ours, theirs, batch = pair(name)
        ours.gradient_checkpointing_enable()
        same_step(ours, theirs, batch)
    plan = {"model.layers.*:input": S(1), "*.mlp:output": B}
    ours, theirs, batch = pair(plan=plan, recompute="model.layers.*", keep_products=True)
    ours.model.layers[0].input_layernorm.register_forward_hook(
        lambda _, x, y: runs.append(x[0].sbp)
    )
    same_step(ours, theirs, batch)
    assert runs[2:] == [(S(1),)] * 2


@check
def generation():
    for name, options in (
        ("MistralForCausalLM", {}),
        ("LlamaForCausalLM", {"num_beams": 2, "repetition_penalty": 1.3}),
        ("LlamaForCausalLM", {"do_sample": True, "top_k": 1, "top_p": 0.9, "temperature": 0.7}),
        ("T5ForConditionalGeneration", {}),
    ):
        ours, theirs, _ = pair(name)
        prompt = text(left=True)
        del prompt["labels"]
        expected = theirs.eval().generate(**prompt, max_new_tokens=3, **options)
        same(ours.eval().generate(**rows(prompt), max_new_tokens=3, **options), expected, name)


@check
def saving_and_loading():
    folder = Path(FOLDER) / "saved"
    ours, theirs, batch = pair("Qwen3ForCausalLM", zero=3)
    ours.save_pretrained(folder)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder)
    same(loaded(**batch).logits.detach(), theirs(**batch).logits.detach())
    torch.save(ours.state_dict(), file := io.BytesIO())
    file.seek(0)
    loaded.load_state_dict(torch.load(file))
    same(loaded(**batch).logits.detach(), theirs(**batch).logits.detach())
    same(copy.deepcopy(ours)(**batch).logits, theirs(**batch).logits.detach())
    with flow.comm.trace() as sent:
        ours.state_dict()
    assert not sent

    with torch.device("meta"):
        empty = transformers.AutoModelForCausalLM.from_config(loaded.config)
        unknown = torch.nn.BatchNorm1d(3)
    with pytest.raises(ValueError, match="no `weights` were given: model.embed_tokens.weight"):
        parallelize(empty, MESH)
    unknown.weight, unknown.bias = (torch.nn.Parameter(torch.ones(3)) for _ in range(2))
    with pytest.raises(ValueError, match="running_mean"):
        parallelize(unknown, MESH)
    with pytest.raises(ValueError, match="matches no"):
        parallelize(empty, MESH, {"nothing": B}, weights=folder)
    parallelize(empty, MESH, tensor_parallel_plan(empty, MESH), weights=folder)
    attention = empty.model.layers[0].self_attn
    assert (attention.q_proj.weight.sbp, attention.o_proj.weight.sbp) == ((S(0),), (S(1),))
    same_step(empty, theirs, batch, to_global(batch, MESH, B))

    with flow.Checkpoint(Path(FOLDER) / "run", {"model": ours}) as run:
        run.save()
        torch.nn.init.zeros_(ours.lm_head.weight)
        assert not ours.lm_head.weight.any()
        run.restore()
    same(ours.lm_head.weight, theirs.lm_head.weight.detach())


@check
def lora():
    base, batch = build("LlamaForCausalLM")
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "o_proj"], init_lora_weights=False)
    theirs = peft.get_peft_model(copy.deepcopy(base), config)
    ours = copy.deepcopy(theirs)
    parallelize(ours, MESH, tensor_parallel_plan(ours, MESH))
    assert ours.model.model.layers[0].self_attn.q_proj.base_layer.weight.sbp == (S(0),)
    ours.gradient_checkpointing_enable()
    same_step(ours, theirs, batch)
    ours.save_pretrained(Path(FOLDER) / "adapter")
    expected = theirs(**batch).logits.detach()
    loaded = peft.PeftModel.from_pretrained(base, Path(FOLDER) / "adapter")
    same(loaded(**batch).logits.detach(), expected)
    same(ours.merge_and_unload()(**batch).logits, expected)


@check
def masks_stay_descriptions():
    positions = torch.tensor(
        [[0, 1, 2, 0, 1, 2, 3], [*range(7)], [0, 0, 1, 0, 1, 2, 3], [*range(7)]]
    )
    for name in "LlamaForCausalLM", "MistralForCausalLM", "BertForMaskedLM":
        ours, theirs, padded = pair(name)
        full = text([7] * 4)
        packed = {"input_ids": full["input_ids"], "labels": full["labels"], "use_cache": False}
        for batch in padded, text(left=True), full, packed, packed | {"position_ids": positions}:
            given, calls = rows(batch), []
            with pytest.MonkeyPatch.context() as patch:
                for watched in "attention", "to_host", "item":
                    real = getattr(flow._core, watched)
                    patch.setattr(flow._core, watched, functools.partial(noted, calls, real))
                ours(**given)
            assert [called for called, _ in calls] == ["attention"], (name, calls)
            assert calls[0][1].get("bias") is None or not batch["attention_mask"][:, 0].all()
            same_step(ours, theirs, batch)


def noted(calls, function, *arguments, **options):
    calls.append((function.__name__, options))
    return function(*arguments, **options)


@check
def experts_are_one_op_and_read_nothing():
    for name, wanted in {
        "MixtralForCausalLM": ["mixture_of_experts"],
        "Qwen3MoeForCausalLM": ["mixture_of_experts"],
        "GptOssForCausalLM": ["grouped_mm"] * 2,
    }.items():
        ours, theirs, batch = pair(name, {"*.experts.*": S(0)})
        given, calls = rows(batch), []
        with pytest.MonkeyPatch.context() as patch:
            for watched in "mixture_of_experts", "grouped_mm", "to_host":
                real = getattr(flow._core, watched)
                patch.setattr(flow._core, watched, functools.partial(noted, calls, real))
            same_step(ours, theirs, batch, given)
        assert [called for called, _ in calls[: len(wanted)]] == wanted, (name, calls)


@check
def fp8_holds_inside_pytorchs_autocast():
    layer, x = torch.nn.Linear(32, 16), rows(torch.randn(16, 32))
    parallelize(layer, MESH)
    with flow.autocast(DEVICE, fp8=True):
        expected = layer(x)
        with torch.autocast(DEVICE, torch.bfloat16):
            assert layer(x).equal(expected)
    with torch.autocast(DEVICE, torch.bfloat16):
        rounded = layer(x)
        with flow.autocast(DEVICE, fp8=True, fp8_except=[layer]):
            assert layer(x).equal(rounded) and not rounded.equal(expected)


@check
def pipeline_stages():
    meshes = [flow.placement(DEVICE, [0]), flow.placement(DEVICE, [*range(RANKS)][-2:])]
    stages = [
        ["model.embed_tokens", "model.rotary_emb", "model.layers.0"],
        ["model.layers.1", "model.norm", "lm_head"],
    ]
    for attention in "sdpa", "eager":
        theirs, batch = build("Gemma3ForCausalLM")
        theirs.set_attn_implementation(attention)
        ours = copy.deepcopy(theirs)
        parallelize(ours, meshes, stages=stages, recompute="model.layers.1")
        assert ours.model.norm.weight.placement == meshes[1]
        parts = [{key: item[part] for key, item in batch.items()} for part in ([0], [1, 2, 3])]
        counts = torch.stack([(part["labels"] != -100).sum() for part in parts])
        given = [
            {key: to_global(item, meshes[key == "labels"], S(0)) for key, item in part.items()}
            | {"use_cache": False}
            for part in parts
        ]
        expected = theirs(**batch).loss
        expected.backward()
        same(gestalt.torch.run_pipeline(ours, given, target_counts=counts), expected.detach())
        same_gradients(ours, theirs)
        same(ours(**given[1]).logits, theirs(**parts[1]).logits.detach())
    with pytest.raises(NotImplementedError, match="output_hidden_states"):
        gestalt.torch.run_pipeline(ours, [given[0] | {"output_hidden_states": True}])
    ours.zero_grad(), theirs.zero_grad()
    parallelize(ours, MESH)
    same_step(ours, theirs, batch)


@check
def uneven_logits_stay_where_they_are():
    labels = torch.arange(28) % 900
    agree(lambda x: F.cross_entropy(x.view(-1, 900), labels, reduction="none"), (4, 7, 900))
    agree(lambda x: x.view(-1, 6) * 2, (4, 7, 6))
    logits, _ = leaves(4, 7, 900)
    with flow.comm.trace() as sent:
        F.cross_entropy(logits.view(-1, 900), labels).backward()
    assert sum(each.bytes for each in sent.values()) < 900, sent


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.simplefilter("ignore", FutureWarning)
failed = []
for name in CHOSEN or CHECKS:
    start = time.process_time()
    try:
        CHECKS[name]()
    except (Exception, pytest.fail.Exception):
        failed.append(name)
        if RANK == 0:
            print(f"{name} failed\n{traceback.format_exc(-5)}", flush=True)
    if RANK == 0:
        print(f"{name}: {time.process_time() - start:.1f} s", flush=True)
sys.exit(f"these failed: {failed}" if failed else 0)
