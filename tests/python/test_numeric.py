"""The numeric ops, as a user writes them. tests/ops compares their values with PyTorch's."""

import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gestalt as flow


@pytest.mark.parametrize("operator", ["//", "%", "&", "|", "^", "<<", ">>"])
@pytest.mark.parametrize("dtype", ["int8", "int16", "int64"])
def test_integer_operators_are_numpys(operator, dtype, device):
    arrays = {"a": np.array([-128, -7, -1, 0, 9, 127], dtype), "b": np.arange(1, 7, dtype=dtype)}
    tensors = {name: flow.tensor(array, device=device) for name, array in arrays.items()}
    for statement in f"c = a {operator} b", f"c = a {operator} 3", f"c = 5 {operator} b":
        for names in arrays, tensors:
            exec(f"{statement}\nc {operator}= b\nc = ~c", names)
        assert_array_equal(tensors["c"].numpy(), arrays["c"], strict=True)


def test_bits_of_bool_stay_bool_and_division_by_zero_gives_zero(device):
    mask = flow.tensor([True, False], device=device)
    assert (mask & True).dtype == (False | mask).dtype == flow.bitwise_xor(mask, True).dtype
    assert (~mask).dtype == (mask & True).dtype == flow.bool
    x = flow.tensor([5, -(2**63)], device=device)
    assert (x // 0).tolist() == (x % 0).tolist() == (x % -1).tolist() == [0, 0]
    assert (x // -1).tolist() == [-5, -(2**63)]


def test_narrow_integers_are_shared_and_saved(tmp_path):
    for name in "int8", "int16":
        array = np.array([np.iinfo(name).min, -1, np.iinfo(name).max], name)
        flow.save({"x": flow.from_numpy(array)}, tmp_path / name)
        loaded = flow.load(tmp_path / name)["x"]
        assert_array_equal(np.from_dlpack(loaded), array, strict=True)
        limits = flow.iinfo(loaded.dtype)
        assert (limits.min, limits.max) == (loaded.min().item(), loaded.max().item())


@pytest.mark.parametrize("dtype", [flow.float16, flow.bfloat16, flow.float32, flow.float64])
def test_finfo_describes_the_arithmetic(dtype):
    limits, one = flow.finfo(dtype), flow.ones((), dtype=dtype)
    assert one + limits.eps > 1 and one + limits.eps / 2 == 1
    assert (one * math.inf).nan_to_num().item() == limits.max == -limits.min
    assert (one * limits.tiny * limits.max).item() == 4 - 2 * limits.eps


def test_special_functions_invert_each_other_far_into_the_tails(device):
    x = flow.linspace(-37, 0, 75, dtype=flow.float64, device=device)
    assert_allclose(flow.special.ndtri(flow.special.ndtr(x)).numpy(), x.numpy(), 1e-13, 1e-15)
    y = flow.linspace(-2, 2, 81, dtype=flow.float64, device=device)
    assert_allclose(y.erf().erfinv().numpy(), y.numpy(), 1e-13)
    edges = flow.tensor([-1, 1, 2, 0], device=device).erfinv().numpy()
    assert_array_equal(edges, [-math.inf, math.inf, math.nan, 0])


def test_einsum_is_numpys(device):
    generator = np.random.default_rng(0)
    sizes = dict(zip("abcde", (2, 3, 1, 4, 5), strict=True))
    for _ in range(100):
        terms = ["".join(generator.choice([*sizes], generator.integers(4))) for _ in range(3)]
        terms = terms[: generator.integers(1, 4)]
        letters = generator.permutation(sorted(set("".join(terms))))
        result = "->" + "".join(letters[: generator.integers(4)])
        equation = ",".join(terms) + result * int(generator.integers(2))
        arrays = [generator.normal(size=[sizes[letter] for letter in term]) for term in terms]
        got = flow.einsum(equation, *(flow.tensor(array, device=device) for array in arrays))
        assert_allclose(got.numpy(), np.einsum(equation, *arrays), atol=1e-12, strict=True)
    a = flow.ones(2, 3, device=device)
    assert flow.einsum(a, [0, 1], a, [2, 1], [2, 0]).tolist() == [[3, 3], [3, 3]]


def test_unique_with_a_size_pads_or_cuts(device):
    x = flow.tensor([3, 1, 3, 7], device=device)
    values, counts = x.unique(return_counts=True, size=5)
    assert (values.tolist(), counts.tolist()) == ([1, 3, 7, 7, 7], [1, 2, 1, 0, 0])
    assert x.unique(size=2).tolist() == [1, 3]
    assert x.bincount(size=9).tolist() == [0, 1, 0, 2, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    "draw, distribution",
    [
        (lambda x: x.exponential_(2), lambda v: -np.expm1(-2 * v)),
        (lambda x: x.cauchy_(1, 3), lambda v: np.arctan((v - 1) / 3) / np.pi + 0.5),
        (lambda x: x.geometric_(0.25), lambda v: 1 - 0.75**v),
        (lambda x: x.bernoulli_(0.25), lambda v: np.where(v < 1, 0.75, 1)),
        (lambda x: x.random_(2, 6), lambda v: (v - 1) / 4),
        (lambda x: flow.special.ndtr((flow.normal(x + 1, 3) - 1) / 3), lambda v: v),
        (lambda x: flow.special.ndtr(x.log_normal_(0, 2).log() / 2), lambda v: v),
    ],
)
def test_samplers_have_their_distributions(draw, distribution, device):
    flow.manual_seed(0)
    values, counts = draw(flow.zeros(20000, device=device)).unique(return_counts=True)
    assert_allclose(counts.numpy().cumsum() / 20000, distribution(values.numpy()), atol=0.015)


@pytest.mark.parametrize("samples, replacement", [(1, False), (3, False), (3, True)])
def test_multinomial_follows_its_weights(samples, replacement, device):
    flow.manual_seed(0)
    weights = flow.tensor([0.0, 1, 4, 0, 3, 0], device=device)
    drawn = flow.multinomial(weights.expand(20000, 6), samples, replacement)
    assert_allclose(drawn[:, 0].bincount(minlength=6).numpy() / 2500, weights.numpy(), atol=0.1)
    assert drawn.unique().tolist() == [1, 2, 4]
    assert (drawn.sort().values.diff() == 0).any() == replacement


def test_randperm_is_a_permutation(device):
    order = flow.randperm(1000, device=device)
    assert order.sort().values.tolist() == list(range(1000)) != order.tolist()


@pytest.mark.parametrize("weights", [[1.0, -1.0], [0.0, 0.0], [1.0, math.nan], [1.0, math.inf]])
def test_bad_weights_are_an_error(weights, device):
    with pytest.raises(flow.Error, match="multinomial: the weights"):
        flow.tensor(weights, device=device).multinomial(1).item()
    with pytest.raises(flow.Error, match="outside"):
        (flow.tensor(weights, device=device) - 1).bernoulli().tolist()


def test_the_layers_apply_their_functions(device):
    torch = pytest.importorskip("torch")
    layers = "LeakyReLU(0.2) ELU(2) CELU(2) SELU() Mish() Hardtanh(-2,1) ReLU6() Hardsigmoid()"
    layers += " Hardswish(True) Threshold(1,5) Softplus(2,3) LogSigmoid() Softsign() Tanhshrink()"
    layers += " Hardshrink(1) Softshrink(1) GLU() Softmin(1) PReLU(4,0.1)"
    x = np.linspace(-7, 7, 12, dtype="float32").reshape(3, 4)
    for layer in layers.split():
        got = eval(layer, vars(flow.nn)).to(device)(flow.tensor(x, device=device))
        wanted = eval(layer, vars(torch.nn))(torch.tensor(x)).detach()
        assert_allclose(got.numpy(), wanted.numpy(), 1e-5, 1e-6, err_msg=layer)


def test_splits_are_not_gathered(launch, device):
    launch(3, Path(__file__).with_name("numeric_on_three_ranks.py"), device)


@pytest.mark.parametrize(
    "query, key, mask",
    [
        ((5, 8), (6, 8), (5, 6)),
        ((3, 5, 8), (6, 8), (3, 1, 6)),
        ((2, 3, 4, 5, 8), (3, 4, 6, 8), (2, 1, 1, 5, 6)),
    ],
)
def test_attention_takes_any_number_of_dimensions(query, key, mask, device):
    torch = pytest.importorskip("torch")
    given = [np.random.default_rng(0).normal(size=shape) for shape in (query, key, key, mask)]
    got = flow.nn.functional.scaled_dot_product_attention(
        *(flow.tensor(each, device=device) for each in given)
    )
    wanted = torch.nn.functional.scaled_dot_product_attention(*map(torch.tensor, given))
    np.testing.assert_allclose(got.numpy(), wanted.numpy(), 1e-9, 1e-12, strict=True)


def test_a_memory_format_changes_nothing(device):
    x = flow.randn(2, 3, 4, 5, device=device)
    for same in x.to(memory_format=flow.channels_last), x.contiguous(flow.contiguous_format):
        assert flow.equal(same, x)
    assert not flow.zeros_like(x, memory_format=flow.preserve_format).any()
    with pytest.raises(TypeError, match="not a memory format"):
        x.clone(memory_format="NHWC")


def test_the_scaled_terms_of_addmm_are_rounded_together(device):
    x, one = (flow.full((1, 1), v, dtype=flow.float16, device=device) for v in (6e4, 1))
    assert flow.addmm(x, x, one, beta=3, alpha=-2).item() == 6e4
