"""Modules, optimisers, files, capture and the loader, on one rank."""

import contextlib
import os
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gestalt as flow
from gestalt import nn

F = nn.functional


def network(nn):
    return nn.Sequential(
        nn.Conv2d(2, 4, (3, 2), stride=(1, 2), padding=1, groups=2, bias=False),
        nn.BatchNorm2d(4, momentum=0.3),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2, 1),
        nn.AvgPool2d(2, 1, 1, count_include_pad=False),
        nn.AdaptiveAvgPool2d((2, 1)),
        nn.Flatten(),
        nn.LayerNorm(8),
        nn.Linear(8, 6),
        nn.GELU("tanh"),
        nn.RMSNorm(6, 1e-3),
        nn.Linear(6, 3),
    ).double()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("SGD", {"momentum": 0.9, "nesterov": True}), ("AdamW", {"betas": (0.0, 0.9), "eps": 1e-3})],
)
def test_training_matches_pytorch(name, settings, device):
    torch = pytest.importorskip("torch")
    ours, theirs = network(nn).to(device), network(torch.nn)
    stored = {key: flow.from_dlpack(t) for key, t in theirs.state_dict().items()}
    assert ours.load_state_dict(stored, strict=False) == ([], ["1.num_batches_tracked"])
    images = np.random.default_rng(0).normal(size=(4, 2, 6, 6))
    for library, model, where in (flow, ours, device), (torch, theirs, "cpu"):
        first, *rest = model.parameters()
        groups = [{"params": [first], "lr": 0.02, "weight_decay": 0}, {"params": rest}]
        optimizer = getattr(library.optim, name)(groups, lr=0.05, weight_decay=0.1, **settings)
        schedule = library.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
        criterion = library.nn.CrossEntropyLoss(ignore_index=0, label_smoothing=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            logits = model(library.tensor(images, device=where))
            criterion(logits, library.tensor([0, 1, 2, 1], device=where)).backward()
            library.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            schedule.step()
    for key, tensor in ours.state_dict().items():
        assert_allclose(tensor.numpy(), theirs.state_dict()[key], atol=1e-7, err_msg=key)


def attention(q, k, v, allowed):
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) * allowed
    return weights / weights.sum(-1, keepdims=True) @ v


def test_attention(device):
    arrays = np.random.default_rng(0).normal(size=(3, 1, 2, 5, 8)).astype(np.float32)
    q, k, v = (flow.tensor(a, device=device, requires_grad=True) for a in arrays)
    causal, keys = np.tri(5), np.array([[True, False, True, True, False]])
    result = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    assert_allclose(result.numpy(), attention(*arrays, causal), atol=1e-5)
    result = F.scaled_dot_product_attention(q, k, v, flow.tensor(keys, device=device))
    assert_allclose(result.numpy(), attention(*arrays, keys), atol=1e-5)

    starts = flow.tensor([0, 2, 5], dtype=flow.int32, device=device)
    q_packed, k_packed, v_packed = (t[0].transpose(0, 1) for t in (q, k, v))
    packed = flow._C.fused_multi_head_attention_inference_v2(
        query=q_packed, query_layout="(BM)HK", query_seq_start=starts, query_max_seq_len=3,
        key=k_packed, key_layout="(BM)HK", key_seq_start=starts, key_max_seq_len=3,
        value=v_packed, value_layout="(BM)HK", output_layout="(BM)(HK)",
        attn_mask_type="causal_from_top_left",
    )  # fmt: skip
    causal[2:, :2] = 0
    assert_allclose(
        packed.numpy(), attention(*arrays, causal)[0].swapaxes(0, 1).reshape(5, 16), atol=1e-5
    )
    packed.sum().backward()
    assert v.grad.sum().item() == pytest.approx(packed.numel())


def test_the_scaler_unscales_and_skips(device):
    w = nn.Parameter(flow.ones(2, device=device))
    optimizer, scaler = flow.optim.SGD([w], lr=0.25), flow.amp.GradScaler()
    for factor, unscale in (1, True), (float("inf"), True), (1, False):
        scaler.scale((w * factor).sum()).backward()
        if unscale:
            scaler.unscale_(optimizer)
            assert w.grad.tolist() == [factor] * 2
        scaler.step(optimizer)
        scaler.update()
    assert w.tolist() == [0.5, 0.5] and scaler.get_scale() == 32768


def trainer(device):
    flow.manual_seed(1)
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)).to(device)
    model[2].weight = model[0].weight
    optimizer = flow.optim.AdamW(model.parameters(), lr=0.1)
    x, scaler = flow.randn(4, 3, device=device), flow.amp.GradScaler()

    def step():
        loss = nn.MSELoss()(model(x), x)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        return loss

    return model, optimizer, step


def test_training_resumes_from_files(tmp_path, device):
    model, optimizer, step = trainer(device)
    step()
    flow.save(model.state_dict(), tmp_path / "model")
    flow.save(optimizer.state_dict(), tmp_path / "optimizer")
    expected = [step().item() for _ in range(3)]
    model, optimizer, step = trainer(device)
    model.load_state_dict(flow.load(tmp_path / "model"))
    optimizer.load_state_dict(flow.load(tmp_path / "optimizer"))
    assert [step().item() for _ in range(3)] == expected
    with pytest.raises(flow.Error, match="missing.*0.weight"):
        model.load_state_dict({})


def test_an_optimiser_refuses_changes_that_it_would_miss():
    model, optimizer, step = trainer("cpu")
    step()
    model.to_global(flow.placement.all("cpu"), flow.sbp.broadcast)
    assert model[2].weight is model[0].weight and model[0].weight.is_global
    with pytest.raises(NotImplementedError, match="cannot be moved"):
        optimizer.step()


def test_a_captured_step_follows_a_schedule(device):
    losses = []
    for wrap in flow.capture, lambda step: step:
        _, optimizer, step = trainer(device)
        run, schedule = wrap(step), flow.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        for _ in range(5):
            losses.append(run().item())
            schedule.step()
    assert losses[:5] == pytest.approx(losses[5:], rel=1e-5)


def test_errors_leave_a_captured_step(device):
    divisors = [0, 1]
    divide = flow.capture(lambda: flow.full((1,), 1 / divisors.pop(), device=device))
    read = flow.capture(lambda: flow.full((1,), flow.ones(1, device=device).item(), device=device))
    assert divide().item() == read().item() == 1
    with pytest.raises(ZeroDivisionError):
        divide()
    with pytest.raises(flow.Error, match="Tensor.item"):
        read()


def test_an_error_that_a_captured_step_catches_is_not_lost(device):
    x = flow.ones(2, 3, device=device)

    @flow.capture
    def step():
        with contextlib.suppress(flow.Error):
            x @ x
        return x * 2

    step()
    with pytest.raises(flow.Error, match="even if it is caught"):
        step()


def test_a_captured_step_writes_in_place_and_names_its_device(device):
    total = flow.zeros(2, device=device)

    @flow.capture
    def step():
        total.add_(flow.ones(2, device=total.device).detach().requires_grad_().detach())
        total[1] = 0.5
        return total.to(total.device)

    assert [step().tolist() for _ in range(5)][-1] == [5, 0.5]


def test_a_path_need_not_be_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9")
    flow.save({"x": flow.ones(1)}, path)
    assert flow.load(path)["x"].item() == 1


def grey_png(level):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes([0] + [level] * 8) * 8)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def test_the_image_loader(tmp_path, device):
    for name, level in ("black/a.png", 0), ("white/a.png", 255), ("white/b.png", 255):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(grey_png(level))
    loader = flow.data.ImageLoader(
        tmp_path,
        placement=flow.placement.all(device),
        sbp=flow.sbp.split(0),
        batch_size=2,
        resolution=4,
    )
    assert loader.classes == ["black", "white"] and len(loader) == 2
    assert [labels.tolist() for _, labels in loader] == [[0, 1], [1]]
    next(iter(loader))
    assert [labels.tolist() for _, labels in loader] == [[0, 1], [1]] and loader.position == 9
    assert next(iter(flow.data.ImageLoader(tmp_path, device=device, resolution=4)))[1].is_local
    with pytest.warns(UserWarning, match="new loader"):
        loader.shuffle = True
    loader.position = 2
    ((images, _),) = loader
    assert images.shape == (1, 3, 4, 4)
    assert_allclose(images[0, 0].numpy(), (1 - 0.485) / 0.229, rtol=1e-5)
