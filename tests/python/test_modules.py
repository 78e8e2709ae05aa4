"""Modules as PyTorch models use them: hooks, containers, attention, initial values and copies."""

import copy
import math
import pickle
import sys
from fnmatch import fnmatchcase
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gestalt as flow
from gestalt import nn


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def forward_hooks(lib):
    class Scale(lib.nn.Module):
        def forward(self, x, by=1):
            return x * math.sqrt(by)

    module, x, log = Scale(), lib.ones(1), []
    plus = module.register_forward_pre_hook(lambda m, args: args[0] + 1)
    module.register_forward_pre_hook(
        lambda m, args, kwargs: ((args[0] * 3,), {"by": 4} | kwargs), with_kwargs=True, prepend=True
    )
    module.register_forward_hook(lambda m, args, out: out - args[0])
    once = module.register_forward_hook(lambda *_: log.append("once") or once.remove())
    module.register_forward_hook(
        lambda m, args, kwargs, out: log.append((kwargs, out is None)),
        with_kwargs=True,
        always_call=True,
    )
    log.append(module(x).item())
    twin = copy.deepcopy(module)
    plus.remove()
    plus.remove()
    log += [module(x, by=9).item(), twin(x, by=9).item(), module.forward(x).item()]
    with module.register_forward_hook(lambda m, args, out: -out):
        log.append(module(x).item())
    with pytest.raises(ValueError):
        module(x, by=-1)
    return [*log, module(x).item()]


def backward_hooks(lib):
    class Two(lib.nn.Module):
        def forward(self, x, number, y):
            return x * y * number, "text", x + weight

    def note(*tuples):
        log.append([[g if g is None else g.tolist() for g in each] for each in tuples])

    module, log = Two(), []
    x, y, weight = (lib.tensor([n, 1.0], requires_grad=True) for n in (2, 3, 4))
    module.register_full_backward_hook(lambda m, inputs, outputs: note(inputs, outputs))
    module.register_full_backward_pre_hook(lambda m, outputs: note(outputs))
    with (
        module.register_full_backward_hook(lambda m, i, o: (-i[0], None, i[2]), prepend=True),
        module.register_full_backward_pre_hook(lambda m, o: (o[0] * 10, *o[1:])),
    ):
        module(x, 5, y)[0].sum().backward()
    module(x.detach(), 1, y.detach())[2].square().sum().backward()
    first, _, last = module(x, 1, y.detach())
    (first * last).sum().backward()
    with lib.no_grad():
        module(x, 1, y)
    return [*log, x.grad.tolist(), y.grad.tolist(), weight.grad.tolist()]


def names(module):
    return sorted(module.state_dict())


def lists(lib):
    nn, log = lib.nn, []
    for row in nn.ModuleList(), nn.Sequential():
        row.extend([nn.Linear(1, width) for width in (1, 2, 3)])
        row.insert(1, nn.Linear(1, 4))
        row += type(row)().append(nn.Linear(1, 5))
        del row[0]
        row[-2] = nn.Linear(1, 6)
        log += [row.pop(1).out_features, len(row), names(row), names(row[1:]), row[0] in row]
        log += [[m.out_features for m in part] for part in (row + row[:1], reversed(row))]
        del row[:2]
        log += [names(row), row[0].out_features]
    gaps = nn.ModuleList([None, nn.Linear(1, 1)]).append(None)
    values = nn.ParameterList([lib.ones(1), nn.Parameter(lib.ones(2))]).append(lib.ones(3))
    values[0] = lib.zeros(4)
    log += [[m is None for m in gaps], names(gaps), names(values), len(nn.Sequential(row) * 3)]
    return [*log, [(len(p), p.requires_grad) for p in values], len(values[1:]), len(values[-1])]


def dictionaries(lib):
    nn = lib.nn
    table = nn.ModuleDict({"b": nn.Linear(1, 1), "a": nn.ReLU()})
    table.update([("c", nn.Linear(1, 2)), ("b", nn.Linear(1, 3)), ("gap", None)])
    del table["a"]
    log = [list(table), len(table), "a" in table, "training" in table, table.c is table["c"]]
    log += [table.pop("b").out_features, list(table.keys()), names(table)]
    for key in "keys", "x.y", "":
        with pytest.raises(KeyError):
            table[key] = nn.ReLU()
    values = nn.ParameterDict([("w", lib.ones(2))])
    values.setdefault("v", lib.ones(1))
    log += [[(k, p.requires_grad) for k, p in values.items()], values.get("u"), names(values)]
    table.clear()
    return [*log, len(table), names(table)]


def members(lib):
    nn = lib.nn
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 2)), nn.ReLU())
    model[0].register_buffer("kept", lib.ones(1))
    model[0].mask = nn.Buffer(lib.ones(2), persistent=False)
    model.set_submodule("0.0", nn.Linear(2, 3))
    model._modules["1"] = model.get_submodule("0.0")
    log = [names(model), list(model._modules), list(model[0]._buffers), list(model[1]._parameters)]
    log += [len(model.get_parameter("0.0.bias")), len(model.get_buffer("0.mask"))]
    log.append([name for name, _ in model.named_parameters(remove_duplicate=False)])
    for find, name in (model.get_submodule, "0.kept"), (model.get_buffer, "1.bias"):
        with pytest.raises(AttributeError):
            find(name)
    del model[0].kept
    model[0].kept = lib.ones(1)
    return [*log, names(model), model.to(lib.ones(1).double())[0].mask.dtype == lib.float64]


def state_hooks(lib):
    def rename(old, new):
        return lambda m, state, prefix, *_: state.update({prefix + new: state.pop(prefix + old)})

    model, log = lib.nn.Sequential(lib.nn.Linear(1, 1)), []
    model[0].register_state_dict_pre_hook(lambda m, prefix, keep: log.append(prefix))
    model[0].register_state_dict_post_hook(rename("bias", "shift"))
    model[0].register_load_state_dict_pre_hook(rename("shift", "bias"))
    model.register_load_state_dict_post_hook(lambda m, keys: log.append(list(keys)))
    state = {name: lib.full_like(t, 7) for name, t in model.state_dict().items()}
    model.load_state_dict(state)
    return [*log, sorted(state), model[0].bias.item()]


def utilities(lib):
    model, utils = lib.nn.Linear(2, 1), lib.nn.utils
    utils.vector_to_parameters(lib.tensor([1.0, -3, 2]), model.parameters())
    utils.parameters_to_vector(model.parameters()).square().sum().backward()
    utils.clip_grad_value_(model.parameters(), 3)
    return [[p.tolist(), p.grad.tolist()] for p in model.parameters()]


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize(
    "program", [forward_hooks, backward_hooks, lists, dictionaries, members, state_hooks, utilities]
)
def test_a_program_gives_what_it_gives_in_pytorch(program, torch):
    assert program(flow) == program(torch)


def test_a_refused_entry_leaves_a_container_as_it_was():
    row = nn.ModuleList([nn.ReLU()])
    for mistake in lambda: row.insert(0, 3), lambda: row.extend([nn.ReLU(), "x"]):
        with pytest.raises(TypeError, match="a module is needed"):
            mistake()
    copy.copy(row).append(nn.ReLU())
    assert len(row) == len(list(row.children())) == 1


def python_calls(function):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def test_building_and_indexing_a_list_cost_in_proportion_to_its_length():
    def use(length):
        row = nn.ModuleList(nn.ReLU() for _ in range(length))
        for i in range(length):
            row[i] = row[len(row) - 1 - i]

    assert python_calls(lambda: use(200)) <= 4 * python_calls(lambda: use(50))


@pytest.mark.parametrize("pattern", ["layers.{}.weight", "layers.{}.*", "*.{}.w*"])
def test_a_plan_costs_in_proportion_to_its_patterns(pattern):
    def cost(count):
        model = nn.ModuleDict({"layers": nn.ModuleList(nn.Linear(1, 1) for _ in range(count))})
        plan = {pattern.format(i): flow.sbp.split(0) for i in range(count)}
        for each in plan:
            fnmatchcase("", each)  # compiles it, which would outweigh the matching
        calls = python_calls(lambda: flow.parallelize(model, flow.placement.all("cpu"), plan))
        assert all(layer.weight.sbp == (flow.sbp.split(0),) for layer in model.layers)
        return calls

    assert cost(100) <= 4 * cost(25)


def test_a_plan_matches_what_the_shell_matches():
    for pattern in "*", "1.*", "1*", "*1.bias", "1[.]bias", "[!.].b?as", "[1.2].weight", "*.[wb]*":
        model = nn.Sequential(*(nn.Linear(1, 1) for _ in range(12)))
        flow.parallelize(model, flow.placement.all("cpu"), {pattern: flow.sbp.split(0)})
        for name, parameter in model.named_parameters():
            assert (parameter.sbp == (flow.sbp.split(0),)) == fnmatchcase(name, pattern)


def compare(torch, device, make, inputs, **arguments):
    """The outputs, and the gradients of the parameters, with PyTorch's weights."""
    ours, theirs = make(nn).double().to(device), make(torch.nn).double()
    for parameter in theirs.parameters():
        parameter.data.normal_(0, 0.3)
    ours.load_state_dict({k: flow.from_dlpack(t) for k, t in theirs.state_dict().items()})
    results = []
    for lib, model, where in (flow, ours, device), (torch, theirs, "cpu"):
        made = {id(x): lib.tensor(x, device=where) for x in inputs}
        options = {
            name: lib.tensor(x, device=where) if isinstance(x, np.ndarray) else x
            for name, x in arguments.items()
        }
        outputs = model(*(made[id(x)] for x in inputs), **options)
        outputs = [y for y in outputs if y is not None] if type(outputs) is tuple else [outputs]
        sum(y.sin().sum() for y in outputs).backward()
        gradients = [p.grad for _, p in sorted(model.named_parameters())]
        results.append([t.detach().numpy() for t in outputs + gradients])
    for mine, expected in zip(*results, strict=True):
        assert_allclose(mine, expected, atol=1e-9, strict=True)


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_first": True, "bias": False}, {"kdim": 3, "vdim": 5}]
    + [{"add_bias_kv": True, "add_zero_attn": True}],
)
def test_multihead_attention_matches_pytorch(settings, torch, device):
    random = np.random.default_rng(0).normal

    def sequences(length, width, batch):
        rows = (*batch, length) if settings.get("batch_first") else (length, *batch)
        return random(size=(*rows, width))

    def make(nn):
        return nn.MultiheadAttention(8, 2, **settings)

    for batch, need_weights in product([(3,), ()], [True, False]):
        query = sequences(4, 8, batch)
        key, value = (sequences(5, settings.get(name, 8), batch) for name in ("kdim", "vdim"))
        padding = np.arange(5) >= np.reshape([4, 5, 2] if batch else 3, (*batch, 1))
        for masks in (
            {"average_attn_weights": False},
            {"key_padding_mask": padding, "attn_mask": np.eye(4, 5, 1, bool)},
            {"attn_mask": random(size=(2 * math.prod(batch), 4, 5))},
        ):
            compare(torch, device, make, [query, key, value], need_weights=need_weights, **masks)
        if not settings.keys() & {"kdim", "add_bias_kv"}:
            causal = {"attn_mask": ~np.tri(4, dtype=bool), "is_causal": True}
            compare(torch, device, make, [query] * 3, need_weights=need_weights, **causal)


def test_a_head_too_large_to_fuse_matches_pytorch(torch, device):
    x = np.random.default_rng(0).normal(size=(3, 1, 260)) / 8
    compare(torch, device, lambda nn: nn.MultiheadAttention(260, 1), [x] * 3, need_weights=False)


def test_attention_without_weights_never_holds_the_scores():
    attention, x = nn.MultiheadAttention(4, 1), flow.randn(512, 1, 4)
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name))
    attention(x, x, x, need_weights=False, is_causal=True)
    sys.setprofile(None)
    assert "scaled_dot_product_attention" in calls and not {"softmax", "triu"} & set(calls)
    with pytest.raises(ValueError, match=r"key_padding_mask must be \[1, 512\], not \[512, 1\]"):
        attention(x, x, x, flow.zeros(512, 1))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("settings", [{}, {"norm_first": True, "activation": "gelu"}])
def test_transformer_matches_pytorch(settings, torch, device):
    random = np.random.default_rng(0).normal
    padding = np.arange(5) >= np.array([[5], [3]])
    compare(
        torch,
        device,
        lambda nn: nn.Transformer(8, 2, 2, 2, 12, 0.0, batch_first=True, **settings),
        [random(size=(2, 5, 8)), random(size=(2, 4, 8))],
        tgt_mask=nn.Transformer.generate_square_subsequent_mask(4).double().numpy(),
        src_key_padding_mask=padding,
        memory_key_padding_mask=padding,
    )


def test_initial_values(torch, device):
    init = nn.init
    for name in "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu":
        assert init.calculate_gain(name) == pytest.approx(torch.nn.init.calculate_gain(name))
    for name, shape, *rest in ("eye_", (2, 3)), ("dirac_", (6, 2, 3, 4), 2), ("dirac_", (2, 3, 1)):
        made = getattr(init, name)(nn.Parameter(flow.ones(shape, device=device)), *rest)
        assert made.tolist() == getattr(torch.nn.init, name)(torch.ones(shape), *rest).tolist()
    for shape in (33, 33), (5, 2, 4), (9, 4):
        matrix = init.orthogonal_(flow.ones(shape, device=device), 2).flatten(1).numpy()
        singular = np.linalg.svd(matrix, compute_uv=False)
        assert_allclose(singular, 2, rtol=1e-6)
    values = init.trunc_normal_(flow.ones(20000, device=device), 1, 2, 1, 5).numpy()
    # The half of a normal distribution up to two deviations has a mean of 0.7228 of them.
    assert 1 < values.min() < 1.01 and 4.9 < values.max() < 5
    assert values.mean() == pytest.approx(1 + 2 * 0.7228, abs=0.03)
    assert (init.sparse_(flow.ones(10, 4, device=device), 0.25) == 0).sum(0).tolist() == [3] * 4


def test_layers_can_be_reset_and_take_pytorchs_weights(torch):
    def make(nn):
        layers = nn.Conv1d(2, 2, 3), nn.BatchNorm1d(2), nn.LayerNorm(2), nn.PReLU()
        return nn.ModuleList([*layers, nn.Embedding(3, 2, 1), nn.Bilinear(2, 3, 4)])

    flow.manual_seed(1)
    model = make(nn)
    first = {name: t.tolist() for name, t in model.state_dict().items()}
    model.load_state_dict(
        {name: flow.from_dlpack(t + 1) for name, t in make(torch.nn).state_dict().items()}
    )
    flow.manual_seed(1)
    for layer in model:
        layer.reset_parameters()
    assert first == {name: t.tolist() for name, t in model.state_dict().items()}
    table = nn.Embedding.from_pretrained(flow.eye(3), padding_idx=0)
    assert table(flow.tensor([0])).tolist() == [[1, 0, 0]] and not table.weight.requires_grad


def test_a_meta_model_gets_the_same_initial_values_or_is_assigned_them():
    def make():
        flow.manual_seed(0)
        model = nn.Transformer(4, 2, 2, 1, 4)
        fills = nn.init.trunc_normal_, nn.init.orthogonal_, nn.init.eye_
        for fill, weight in zip(fills, (p for p in model.parameters() if p.ndim > 1), strict=False):
            fill(weight)
        return model

    with flow.device("meta"):
        moved, assigned = make(), make()
    moved.to_empty(device="cpu")
    assigned.load_state_dict(make().double().state_dict(), assign=True)
    for first, second, wanted in zip(
        *(m.parameters() for m in (moved, assigned, make())), strict=True
    ):
        assert first.tolist() == second.tolist() == wanted.tolist()
        assert second.dtype == flow.float64 and second.requires_grad and not second.is_meta


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_module_keeps_its_ties_and_is_apart(duplicate, device):
    model = nn.Sequential(nn.Linear(2, 2), nn.GELU(), nn.Linear(2, 2), nn.BatchNorm1d(2))
    model.to(device, flow.bfloat16)[2].weight = model[0].weight
    model[0].bias.requires_grad_(False).owner = model
    model.register_buffer("steps", flow.tensor(2**60 + 1, device=device), persistent=False)
    twin, x = duplicate(model), flow.randn(3, 2, device=device).bfloat16()
    assert twin[2].weight is twin[0].weight and isinstance(twin[0].weight, nn.Parameter)
    assert twin[0].bias.owner is twin and not twin[0].bias.requires_grad
    assert names(twin) == names(model) and twin.steps.item() == 2**60 + 1
    assert twin(x).tolist() == model(x).tolist()
    twin(x).sum().backward()
    assert twin[0].weight.grad is not None and model[0].weight.grad is None


def test_the_random_state_can_be_saved_to_a_file(tmp_path, device):
    def draws():
        everywhere = {"placement": flow.placement.all(device), "sbp": flow.sbp.broadcast}
        return flow.randn(3, device=device).tolist(), flow.rand(3, **everywhere).tolist()

    flow.manual_seed(2**64 - 3)
    draws()
    flow.save({"random": flow.get_rng_state()}, tmp_path / "state.safetensors")
    expected = draws()
    flow.cuda.manual_seed_all(1)
    flow.set_rng_state(flow.load(tmp_path / "state.safetensors")["random"])
    with pytest.raises(ValueError, match="only what gestalt.get_rng_state gave"):
        flow.set_rng_state(flow.zeros_like(flow.get_rng_state()))
    assert draws() == expected and flow.initial_seed() == 2**64 - 3
