"""Indexing, the layers for images, the losses, and two models that are made of them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from vision_models import MODELS, prepare

import gestalt as flow
from gestalt import nn

HERE = Path(__file__).parent


@pytest.mark.parametrize("ranks", [1, 3])
def test_indexing_is_numpys(launch, device, ranks):
    launch(ranks, HERE / "random_indexing.py", device)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_has_pytorchs_gradients(name, device):
    torch = pytest.importorskip("torch")
    (ours, batch), (theirs, _) = prepare(name, flow), prepare(name, torch)
    got = ours.to(device)(*(flow.tensor(t, device=device) for t in batch))
    wanted = theirs(*map(torch.tensor, batch))
    got.backward()
    wanted.backward()
    assert got.item() == pytest.approx(wanted.item(), rel=1e-10)
    for key, parameter in ours.named_parameters():
        assert_allclose(
            parameter.grad.numpy(), theirs.get_parameter(key).grad, 1e-8, 1e-11, err_msg=key
        )


def test_models_train_alike_on_one_rank_and_three(launch, device):
    runs = [launch(ranks, HERE / "vision_models.py", device).stdout for ranks in (1, 3)]
    one, three = (np.array([float(line.split()[-1]) for line in run.splitlines()]) for run in runs)
    assert one.shape == (6,) and one[2] < one[0] and one[5] < one[3]
    assert_allclose(three, one, rtol=1e-9)


LAYERS = [
    ("Conv1d(4, 6, 4, padding='same', dilation=3, padding_mode='circular')", (2, 4, 9)),
    ("Conv2d(4, 2, (2, 3), padding='same', groups=2)", (4, 5, 6)),
    ("Conv3d(2, 3, 2, 2, 1, padding_mode='replicate')", (2, 2, 3, 4, 5)),
    ("ConvTranspose1d(4, 6, 3, 2, 1, 1, 2)", (2, 4, 5)),
    ("ConvTranspose3d(2, 3, (3, 2, 1), (2, 1, 2), (1, 0, 0), (1, 0, 1))", (2, 2, 3, 2, 3)),
    ("InstanceNorm1d(3, affine=True, track_running_stats=True)", (4, 3, 1100)),
    ("InstanceNorm2d(3)", (3, 4, 5)),
    ("BatchNorm3d(2)", (2, 2, 3, 2, 2)),
    ("GroupNorm(2, 6)", (2, 6, 30, 40)),
    ("LocalResponseNorm(3, 0.5)", (2, 5, 3)),
    ("Embedding(6, 3, -2, 1.0, 1.0, True)", None),
    ("MaxPool1d(3, 2, 1, ceil_mode=True)", (2, 3, 8)),
    ("AvgPool2d(3, 2, 1, divisor_override=4)", (2, 3, 6, 7)),
    ("LPPool1d(3, 2)", (2, 3, 7)),
    ("LPPool2d(2, 3, 2, ceil_mode=True)", (2, 3, 6, 7)),
    ("AdaptiveMaxPool3d((2, None, 3))", (1, 2, 5, 2, 7)),
    ("Upsample(scale_factor=(0.3, 7.7), mode='bicubic')", (1, 2, 50, 9)),
    ("Upsample(scale_factor=0.07, mode='nearest-exact')", (1, 2, 700)),
    ("Upsample(900, mode='linear', align_corners=True)", (1, 2, 3)),
    ("UpsamplingBilinear2d((1, 9))", (1, 2, 4, 1)),
    ("Fold((4, 5), 2, (1, 2), 1, 2)", (2, 8, 9)),
    ("Unfold(2, 2, 1, 2)", (3, 5, 6)),
    ("ConstantPad2d((1, -1, 0, 2), 3.5)", (2, 3, 4)),
    ("ReflectionPad3d(1)", (2, 3, 4, 2)),
    ("PixelUnshuffle(2)", (3, 4, 6)),
    ("ChannelShuffle(3)", (2, 6, 2)),
    ("Unflatten(1, (2, -1))", (2, 6)),
]


@pytest.mark.parametrize("source, shape", LAYERS)
def test_a_layer_is_pytorchs(source, shape, device):
    torch = pytest.importorskip("torch")
    rng, found = np.random.default_rng(0), []
    given = rng.uniform(0.1, 2, shape) if shape else rng.integers(6, size=(3, 5))
    theirs = eval(source, vars(torch.nn)).double()
    ours = eval(source, vars(nn)).double().to(device)
    ours.load_state_dict({k: flow.from_dlpack(t) for k, t in theirs.state_dict().items()}, False)
    for library, layer, where in (flow, ours, device), (torch, theirs, "cpu"):
        x = library.tensor(given, device=where, requires_grad=bool(shape))
        y = layer(x)
        y.sin().sum().backward()
        leaves = [x] * bool(shape) + list(layer.parameters())
        state = [layer.state_dict()[key] for key in ours.state_dict()]
        found.append([y, layer.eval()(x), *(leaf.grad for leaf in leaves), *state])
    for got, wanted in zip(*found, strict=True):
        assert_allclose(got.numpy(), wanted.detach().numpy(), 1e-9, 1e-11, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        "L1Loss(reduction='sum')(x, p)",
        "BCELoss(w)(x.sigmoid(), p)",
        "BCEWithLogitsLoss(w, pos_weight=2 * w)(x, p)",
        "NLLLoss(w, ignore_index=1)(x, labels)",
        "KLDivLoss(reduction='batchmean')(x, p)",
        "GaussianNLLLoss(eps=0.5)(x, p, x[:, 0].abs())",
        "CTCLoss(2)(x.log_softmax(1), labels[:2] * 0, [5], [2])",
        "MultiMarginLoss(2, 0.5, w)(x, labels)",
        "TripletMarginWithDistanceLoss(distance_function=lambda a, b: a * b, swap=True)(x, p, -x)",
    ],
)
def test_a_loss_is_pytorchs(call, device):
    torch = pytest.importorskip("torch")
    rng, found = np.random.default_rng(0), []
    given = {"x": rng.normal(size=(5, 3)), "p": rng.random((5, 3)), "w": rng.random(3)}
    given["labels"] = rng.integers(3, size=5)
    for library, where in (flow, device), (torch, "cpu"):
        names = {name: library.tensor(values, device=where) for name, values in given.items()}
        x = names["x"].requires_grad_()
        loss = eval(call, vars(library.nn) | names)
        loss.backward()
        found.append([loss.item(), *x.grad.flatten().tolist()])
    assert_allclose(*found, atol=1e-12)


def test_dropouts_keep_what_they_should(device):
    flow.manual_seed(0)
    channels = nn.Dropout2d(0.25)(flow.ones(40, 50, 2, 3, device=device)).flatten(2).numpy()
    assert (channels == channels[..., :1]).all()
    assert (channels[..., 0] == 0).mean() == pytest.approx(0.25, abs=0.04)
    assert channels.max() == pytest.approx(4 / 3)
    dropped = nn.AlphaDropout(0.3)(flow.randn(40000, device=device)).numpy()
    assert (dropped.mean(), dropped.std()) == pytest.approx((0, 1), abs=0.03)
    assert (dropped == np.median(np.sort(dropped)[:20000])).mean() == pytest.approx(0.3, abs=0.02)
