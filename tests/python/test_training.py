"""Recomputation, plans that name modules, pipelines, and checkpoints of a whole run."""

import copy
import weakref
from pathlib import Path

import pytest

import gestalt as flow
from gestalt import nn
from gestalt.nn import functional as F
from gestalt.sbp import broadcast, split
from gestalt.utils.checkpoint import checkpoint, checkpoint_sequential


def test_mixes_give_the_losses_of_one_rank_and_resume_on_another(launch, device, tmp_path):
    launch(4, Path(__file__).with_name("plans_on_four_ranks.py"), device, tmp_path)


def test_a_staged_model_from_the_meta_device_trains_in_a_captured_step(device):
    def losses(schedule, wrap):
        here = flow.placement(device, [0])
        flow.manual_seed(0)
        with flow.device("meta"):
            layers = nn.Conv2d(2, 3, 1), nn.ReLU(True), nn.Conv2d(3, 2, 1), nn.Linear(4, 4)
            model = nn.Sequential(*layers)
        flow.parallelize(model, [here] * 2, stages=["0", "[123]"])
        optimizer = flow.optim.SGD(model.parameters(), lr=0.1)
        inputs = [flow.randn(2, 2, 4, 4, placement=here, sbp=flow.sbp.broadcast) for _ in range(3)]

        def step():
            loss = flow.run_pipeline(model, inputs, lambda y, _: (y * y).mean(), schedule=schedule)
            optimizer.step()
            return loss

        run = wrap(step)
        return [run().item() for _ in range(5)]

    expected = losses("1f1b", lambda step: step)
    assert expected[-1] < expected[0]
    assert losses("zero-bubble", flow.capture) == pytest.approx(expected, abs=1e-5)


def test_a_plan_names_pipeline_stages(launch, device, tmp_path):
    ranks = 4 if device == "cuda" else 8
    launch(ranks, Path(__file__).with_name("stages_in_a_plan.py"), device, tmp_path)


def test_routed_experts_and_tables_train_as_one_rank_does(launch, device):
    launch(4, Path(__file__).with_name("routing_on_four_ranks.py"), device)


@pytest.mark.parametrize("keep_products", [False, True])
def test_recomputation_changes_no_gradient(device, keep_products):
    def run(wrap):
        flow.manual_seed(0)
        with flow.device(device):
            body = nn.Sequential(nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout())
            head, x = nn.Linear(64, 4096), flow.randn(64, 4, 64, requires_grad=True)
            labels = flow.randint(4096, (256,))
        calls = []

        def block(pair, *, named):
            calls.append(flow.is_grad_enabled())
            y = checkpoint(body, pair[0]) * pair[1]
            loss = F.cross_entropy(head(y).flatten(0, 1), named["labels"])  # enough to be fused
            return {"loss": loss, "both": (y @ y.mT, "text")}

        with flow.autocast(device, flow.bfloat16):
            result = wrap(block)((x, 2), named={"labels": labels})
        (result["loss"] + result["both"][0].float().mean()).backward()
        seen = x.grad, body[0].weight.grad, head.weight.grad, body[1].running_mean
        return len(calls), [t.numpy().tobytes() for t in seen], flow.rand(1).item()

    plain = run(lambda block: block)
    assert run(lambda block: flow.recompute(block, keep_products=keep_products)) == (2, *plain[1:])


def test_a_recomputed_function_is_let_go_of():
    layer = nn.Linear(2, 2)
    seen, x = weakref.ref(layer), flow.ones(2, requires_grad=True) * 1
    x += checkpoint(layer, x, use_reentrant=False)
    del layer
    assert seen()
    with pytest.raises(flow.Error, match="written"):
        x.sum().backward()
    del x
    flow.ones(1)
    assert not seen()


def test_a_second_run_that_fails_or_differs():
    x = flow.ones(2, 2, requires_grad=True)
    for second, error in (
        (lambda t: 1 / 0, ZeroDivisionError),
        (lambda t: t.sum(0).exp(), flow.Error),
    ):
        runs = [second, flow.exp]
        with pytest.raises(error):
            checkpoint(lambda t, runs=runs: runs.pop()(t), x).sum().backward()
    with pytest.raises(KeyError):
        checkpoint(lambda t: {}[0], x)
    checkpoint_sequential([flow.square, flow.neg, flow.square], 2, x).sum().backward()
    assert x.grad.tolist() == [[4, 4], [4, 4]]


def test_a_plan_names_the_outermost_modules(device):
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 2), nn.Tanh()), nn.Linear(2, 2))
    here, calls = flow.placement.all(device), []
    for pattern in "2:input", "0.0.weight:output":
        with pytest.raises(ValueError, match="matches no"):
            flow.parallelize(model, here, {pattern: split(0)})
    assert model[1].weight.is_local
    flow.parallelize(model, here, {"1:output": split(0)}, recompute="1")
    flow.parallelize(model, here, {"0*:input": split(1)}, recompute="0*")
    model = copy.deepcopy(model)
    model[0][0].register_forward_pre_hook(lambda _, inputs: calls.append(inputs[0].sbp))
    result = model(flow.ones(3, 2, placement=here, sbp=broadcast))
    result.sum().backward()
    assert calls == [(split(1),)] * 2 and result.sbp != (split(0),)


def test_windows_and_documents(device):
    q, k, v = flow.randn(3, 2, 2, 6, 8, device=device)
    places = flow.arange(6, device=device)
    documents = flow.tensor([[0, 0, 0, 0, 1, 1], [0, 1, 1, 1, 1, 1]], device=device)
    behind = places[:, None] - places
    mask = (behind >= 0) & (behind < 3) & (documents[:, None, :, None] == documents[:, None, None])
    starts = flow.tensor([[0, 4, 6], [0, 1, 6]], device=device)
    fused = F.scaled_dot_product_attention(q, k, v, is_causal=True, window=3, seq_start=starts)
    assert (fused - F.scaled_dot_product_attention(q, k, v, mask)).abs().max() < 1e-5
    with pytest.raises(ValueError, match="is_causal"):
        F.scaled_dot_product_attention(q, k, v, window=3)


def test_a_stage_that_goes_wrong(device):
    here = flow.placement.all(device)
    one = flow.ones((), placement=here, sbp=broadcast)
    for forward, error, message in (
        (lambda *_: {}[0], KeyError, "0"),
        (lambda *_: 1.0, TypeError, "not float"),
        (lambda *_: (one, one), flow.Error, "several tensors"),
    ):
        with pytest.raises(error, match=message):
            flow.pipeline_step(forward, [here, here], 2)


def test_a_checkpoint_holds_the_state_at_its_save(device, tmp_path):
    model, scaler = nn.Linear(2, 2, device=device), flow.amp.GradScaler(init_scale=2.0)
    with flow.Checkpoint(tmp_path, {"model": model, "scaler": scaler}, keep=2) as run:
        assert run.restore() is None
        run.save({"step": 2**60 + 1, "loss": 0.1})
        saved, draw = model.weight.tolist(), flow.rand(1).item()
        nn.init.zeros_(model.weight)
        scaler.update(8.0)
        assert run.restore() == {"step": 2**60 + 1, "loss": 0.1}
        assert (model.weight.tolist(), flow.rand(1).item(), scaler.get_scale()) == (saved, draw, 2)
        with pytest.raises(TypeError, match="number"):
            run.save({"name": "text"})
    with pytest.raises(ValueError, match="closed"):
        run.save()
    with flow.Checkpoint(tmp_path, {"model": nn.Linear(3, 2), "scaler": scaler}) as other:
        with pytest.raises(flow.Error, match="misshapen"):
            other.restore()
    assert not flow.stop_requested()
