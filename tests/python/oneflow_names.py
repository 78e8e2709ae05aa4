"""What test_oneflow_names.py runs as a job. The arguments are a device and a folder."""

import copy
import pickle
import sys
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gestalt as flow
from gestalt import comm, nn
from gestalt.nn.parallel import DistributedDataParallel as ddp
from gestalt.sbp import broadcast, partial_sum, split
from gestalt.utils import global_view
from gestalt.utils.global_view import current_global_mode, global_mode

device, folder = sys.argv[1:]
rank, ranks = flow.env.get_rank(), flow.env.get_world_size()
everywhere, last = flow.placement.all(device), ranks - 1
F = nn.functional


def local(values, **options):
    return flow.tensor(values, device=device, **options)


def lists(tensors):
    return [tensor.tolist() for tensor in tensors]


def close(actual, expected, tolerance=1e-5):
    assert_allclose(actual.numpy(), expected.numpy(), rtol=tolerance, atol=tolerance, strict=True)


def collectives():
    def room(*shape):
        return [flow.zeros(shape, dtype=flow.int64, device=device) for _ in range(ranks)]

    assert (flow.env.get_local_rank(), flow.env.get_node_size()) == (rank, 1)
    mine, each = [rank, 1], [[r, 1] for r in range(ranks)]
    total = [sum(range(ranks)), ranks]
    comm.all_reduce(x := local(mine, dtype=flow.float32, requires_grad=True))
    assert x.tolist() == total and x.is_leaf
    comm.reduce(x := local(mine), last)
    assert x.tolist() == (total if rank == last else mine)
    comm.broadcast(x := local(rank == last), last)
    assert x.item() is True
    comm.all_gather(rows := room(2), local(mine))
    assert lists(rows) == each
    for shape in (2 * ranks,), (ranks, 2):
        comm.all_gather_into_tensor(x := room(*shape)[0], local(mine))
        assert x.reshape(-1, 2).tolist() == each
        comm.reduce_scatter_tensor(piece := room(2)[0], x)
        assert piece.tolist() == [rank * ranks, ranks]
    comm.gather(local(mine), rows := room(2) if rank == last else None, dst=last)
    assert rank != last or lists(rows) == each
    comm.scatter(x := room(2)[0], rows, src=last)
    assert x.tolist() == mine
    comm.reduce_scatter(x, [local([rank, to]) for to in range(ranks)])
    assert x.tolist() == [total[0], rank * ranks]
    comm.all_to_all(rows := room(2), [local([rank, to]) for to in range(ranks)])
    assert lists(rows) == [[source, rank] for source in range(ranks)]
    with pytest.raises(TypeError, match="takes local tensors"):
        comm.all_reduce(x.to_global(everywhere, broadcast))
    with pytest.raises(ValueError, match="does not fit"):
        comm.all_gather(room(3), x)
    with pytest.raises(ValueError, match="to itself"):
        comm.send(x, rank)
    if ranks > 1 and rank == last:  # any other rank goes straight on
        comm.send(local([[1.5, 2]]).bfloat16(), 0)
        comm.send(local(7), 0, send_meta=False)
        comm.send(local([]), 0)
    elif ranks > 1 and rank == 0:
        got = comm.recv(last)
        assert (got.tolist(), got.dtype, got.device.type) == ([[1.5, 2]], flow.bfloat16, device)
        assert comm.recv(last, (), flow.int64, device, out=room()[0]).item() == 7
        assert comm.recv(last).shape == (0,)
    assert flow.ones(ranks, placement=everywhere, sbp=split(0)).sum().item() == ranks


def global_modes():
    x = local([1.0])
    with global_mode(True, placement=everywhere, sbp=broadcast):
        layer = nn.Linear(4, 2)
        with global_mode(True, everywhere, [split(0)]):
            batch = flow.randn(6, 4, device="cpu").to(layer.weight.device)
            assert current_global_mode().sbp == batch.sbp == (split(0),)
        with global_mode(False):
            assert flow.ones(1).is_local and not current_global_mode().is_enabled
        assert (layer(batch) + flow.arange(2) * flow.tensor(2.0)).placement == everywhere
        assert flow.zeros_like(x).is_local and x.new_ones(2).is_local
        assert flow.ones(1, device="cpu").placement.type == "cpu"
    assert flow.ones(1).is_local
    nest = global_view.to_global({"a": [x, None], "b": (x, 3)}, everywhere, split(0))
    assert nest["a"][0].shape == (ranks,) and nest["b"][1] == 3
    assert global_view.to_local(nest)["b"][0].tolist() == [1]


def copies():
    for sbp, dtype in product([broadcast, split(1), partial_sum], [flow.bfloat16, flow.int64]):
        x = flow.randint(9, (2, 4), placement=flow.placement(device, [last]), sbp=sbp).to(dtype)
        for original in x, x.to_global(everywhere, sbp):
            for twin in copy.deepcopy(original), pickle.loads(pickle.dumps(original)):
                assert repr(twin) == repr(original)
    model = nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True)
    flow.parallelize(model, everywhere, zero=3)
    x = flow.randn(5, 3, 4, placement=everywhere, sbp=split(0))
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert [p.sbp for p in twin.parameters()] == [p.sbp for p in model.parameters()]
        close(twin(x), model(x))


def layers_on_any_layout():
    def run(where, sbp):
        flow.manual_seed(3)
        with global_mode(True, where, sbp):
            weights = [flow.zeros(6, 4), flow.zeros(6, 4), flow.zeros(6, 4), flow.zeros(4, 2, 3)]
            x, padding = flow.randn(5, 4, 6), flow.ones(4, 5).triu(2).bool()
        nn.init.trunc_normal_(weights[0]), nn.init.orthogonal_(weights[1])
        nn.init.sparse_(weights[2], 0.5), nn.init.dirac_(weights[3])
        attention = nn.MultiheadAttention(6, 3, 0.2, placement=where, sbp=broadcast)
        outputs = [*attention(x, x, x, padding), attention(x, x * 2, x, padding, False)[0]]
        sum(y.square().sum() for y in outputs).backward()
        return *weights, *outputs, *(p.grad for p in attention.parameters())

    expected = run(flow.placement(device, [0]), broadcast)
    for sbp in split(0), split(1):
        for actual, wanted in zip(run(everywhere, sbp), expected, strict=True):
            close(actual, wanted, 1e-4)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh())
        self.heads = nn.ModuleList(nn.Linear(4, 1) for _ in range(ranks + 1))

    def forward(self, x, head):
        return self.heads[head](self.trunk(x)).square().mean()


def data_parallelism():
    flow.manual_seed(rank)
    model = Branches().to(device)
    assert ddp(model, bucket_size=3) is model
    alone = copy.deepcopy(model)
    optimizers = [flow.optim.SGD(m.parameters(), 0.1, momentum=0.9) for m in (model, alone)]
    for batches in local(np.random.default_rng(0).normal(size=(3, 2, ranks, 5, 3))).float():
        with comm.trace() as sent:
            model(batches[0, rank], rank).backward(more_follow=True)
        model(batches[1, rank], 0).backward()
        assert not sent and model.heads[ranks].weight.grad is None
        for source in range(ranks):
            norm = alone.trunk[1]
            norm.track_running_stats = source == 0
            ((alone(batches[0, source], source) + alone(batches[1, source], 0)) / ranks).backward()
        for optimizer in optimizers:
            optimizer.step()
    for name, tensor in model.state_dict().items():
        close(tensor, alone.state_dict()[name])
        close(tensor, tensor.to_global(everywhere, broadcast), 0)
    if rank == 0:  # a rank may use the model alone
        model.eval()(batches[0, 0], 0).item()


def synchronized_batch_norm():
    flow.manual_seed(0)
    layers = nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3), nn.Tanh(), nn.Sequential(nn.BatchNorm1d(3))
    model = ddp(nn.Sequential(*layers).to(device).double())  # in f32, a GPU convolves in TF32
    alone = copy.deepcopy(model)
    assert nn.SyncBatchNorm.convert_sync_batchnorm(model) is model
    batches = local(np.random.default_rng(0).normal(size=(ranks, 2, 2, 4))).double()
    model(batches[rank]).exp().mean().backward()
    alone(batches.flatten(0, 1)).exp().mean().backward()
    for name, tensor in model.state_dict().items():
        wanted = alone.state_dict()[name]
        close(*((tensor.grad, wanted.grad) if tensor.requires_grad else (tensor, wanted)))


class Training(nn.Graph):
    def __init__(self, model, zero=0, micro_batches=1, amp=False):
        super().__init__()
        self.model = model
        self.optimizer = flow.optim.AdamW(model.parameters(), 0.05, eps=1e-3)
        self.schedule = flow.optim.lr_scheduler.StepLR(self.optimizer, 2, 0.5)
        self.add_optimizer(self.optimizer, lr_sch=self.schedule)
        self.config.enable_zero(zero > 0, stage=zero or 1)
        self.config.set_gradient_accumulation_steps(micro_batches)
        self.config.allow_fuse_model_update_ops(True)
        if amp:
            self.config.enable_amp(True)
            self.set_grad_scaler(flow.amp.GradScaler(init_scale=256.0))

    def build(self, x, *, target):
        output = self.model(x)
        loss = F.mse_loss(output, target)
        loss.backward()
        return {"loss": loss, "more": (output, None)}


def graphs():
    def start(**settings):
        flow.manual_seed(0)
        with global_mode(True, everywhere, broadcast):
            return Training(nn.Sequential(nn.Linear(3, 7), nn.Tanh(), nn.Linear(7, 2)), **settings)

    with global_mode(True, everywhere, split(0)):
        batches = [(flow.randn(rows, 3), flow.randn(rows, 2)) for rows in [8] * 5 + [4, 8]]
    eager, expected = start(), []
    for x, target in batches:
        expected.append(eager.build(x, target=target))
        eager.optimizer.step()
        eager.schedule.step()
    for settings in {}, {"zero": 1, "micro_batches": 2}, {"zero": 3}, {"amp": True}:
        graph, tolerance = start(**settings), 2e-2 if "amp" in settings else 1e-5
        results = [graph(x, target=target) for x, target in batches]
        for result, wanted in zip(results, expected, strict=True):
            assert result["loss"].shape == (2,) * ("micro_batches" in settings)
            close(result["loss"].mean(), wanted["loss"], tolerance)
            close(result["more"][0].float(), wanted["more"][0], tolerance)
        assert (result["more"][0].dtype == flow.float16) == ("amp" in settings)
        assert (graph.model[0].weight.sbp == (split(0),)) == (settings == {"zero": 3} and ranks > 1)
        flow.save(graph.state_dict(), f"{folder}/graph")
        resumed = start(**settings)
        resumed.load_state_dict(flow.load(f"{folder}/graph"))
        for x, target in batches[:3]:
            close(resumed(x, target=target)["loss"], graph(x, target=target)["loss"], 1e-6)


class Reentrant(flow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, gradient):
        x = flow.zeros_like(gradient).requires_grad_()
        with flow.enable_grad():
            (x * 1).backward(gradient)
        return x.grad


def a_pass_inside_a_pass():
    model = ddp(nn.Linear(1, 1).to(device))
    model(Reentrant.apply(local([[rank + 1.0]], requires_grad=True))).sum().backward()
    close(model.weight.grad, local([[(ranks + 1) / 2]]))

    x, target = flow.ones(2, 4, 3, placement=everywhere, sbp=split(1))
    weights = []
    for wrap, settings in (lambda y: y, {}), (Reentrant.apply, {"micro_batches": 2}):
        flow.manual_seed(0)
        model = nn.Linear(3, 3, placement=everywhere, sbp=broadcast)
        model.register_forward_hook(lambda _, __, y, wrap=wrap: wrap(y))
        graph = Training(model, **settings)
        graph.optimizer.param_groups[0]["eps"] = 1  # so that the gradient's size counts
        graph.set_grad_scaler(flow.amp.GradScaler(device, 8.0))
        graph(x, target=target)
        weights.append(model.weight)
    close(*weights)


def copies_of_a_training():
    def train(model, optimizer, schedule, scaler):
        for _ in range(3):
            flow.autograd.backward(scaler.scale([model(x).square().mean(), model(x).mean()]))
            scaler.step(optimizer)
            schedule.step()
        return model.weight * scaler.get_scale()

    x = flow.randn(5, 3, placement=everywhere, sbp=split(0))
    for zero in 0, 3:
        flow.parallelize(model := nn.Linear(3, 4), everywhere, zero=zero)
        optimizer = flow.optim.AdamW(model.parameters(), 0.05)
        schedule = flow.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
        parts = model, optimizer, schedule, flow.amp.GradScaler(init_scale=2.0, growth_interval=2)
        for _ in range(2):
            twins = copy.deepcopy(parts), pickle.loads(pickle.dumps(parts))
            wanted = train(*parts)
            for twin in twins:
                close(train(*twin), wanted)


def bags_and_random_slopes():
    table = flow.tensor([[1.0, -2], [3, -4], [5, -6]], placement=everywhere, sbp=split(0))
    ids, offsets = (
        flow.tensor(each, placement=everywhere, sbp=split(0)) for each in ([0, 2, 1, 1], [0, 3, 3])
    )
    for mode, first in {"sum": [6, -8], "mean": [3, -4], "max": [5, -2]}.items():
        layer = nn.EmbeddingBag.from_pretrained(table, mode=mode, padding_idx=1)
        assert layer(ids, offsets).tolist() == [first, [0, 0], [0, 0]]
        assert layer(ids.reshape(2, 2)).tolist() == [first, [0, 0]]
    layer = nn.RReLU(0.25, 0.75)
    kept, slopes = (layer(table) / table).t().tolist()
    assert kept == [1] * 3 and len(set(slopes)) == 3 and all(0.25 <= s <= 0.75 for s in slopes)
    assert layer.eval()(table).tolist() == [[1, -1], [3, -2], [5, -3]]


def fused_forms():
    with global_mode(True, everywhere, split(0)):
        x, weight, bias, skip = (flow.randn(s) for s in [(4, 2, 3), (5, 3), 5, (4, 2, 5)])
        gamma, beta, past, new = (flow.randn(s) for s in [3, 3, (2, 4, 3, 5), (2, 1, 3, 3, 5)])
    C = flow._C
    close(C.fused_matmul_bias(x, weight, bias), x @ weight.T + bias)
    close(C.fused_matmul_bias(x, weight, bias, skip, 2, 3), 2 * x @ weight.T + bias + 3 * skip)
    for axis, dims in (1, (1, 2)), (-1, 2):
        centred = x - x.mean(dims, keepdim=True)
        normal = centred / (centred.square().mean(dims, keepdim=True) + 0.1).sqrt()
        close(C.layer_norm(x, begin_norm_axis=axis, begin_params_axis=axis, epsilon=0.1), normal)
        close(C.layer_norm_affine(x, gamma, beta, axis, 2, 0.1), normal * gamma + beta)
    scaled = x / (x.square().mean(2, keepdim=True) + 0.1).sqrt() * gamma
    close(C.rms_norm(x, gamma, [3], 0.1), scaled)
    close(C.rms_layer_norm(x, gamma, 0.1), scaled)

    forms = {
        "BMHK": lambda t: t,
        "BHMK": lambda t: t.transpose(1, 2),
        "MB(HK)": lambda t: t.transpose(0, 1).flatten(2),
    }
    key, value = new[:, :, :, 1], new[:, :, :, 2]
    given = {name: (form(key), form(value)) for name, form in forms.items()}
    given["BM(H3K)"] = (new.flatten(2),) * 2
    given["MB(H2K)"] = (new[:, :, :, 1:].transpose(0, 1).flatten(2),) * 2
    for (old, form), layout, length in product(forms.items(), given, [0, 4]):
        joined = C.fused_attention_concat_past_key_value(
            past_key=form(past) if length else None,
            past_key_layout=old,
            past_value=form(-past) if length else None,
            past_value_layout=old,
            key=given[layout][0],
            key_layout=layout,
            value=given[layout][1],
            value_layout=layout,
            key_head_size=5,
        )
        close(joined[0], form(flow.cat([past[:, :length], key], 1)), 0)
        close(joined[1], form(flow.cat([-past[:, :length], value], 1)), 0)


collectives()
global_modes()
copies()
layers_on_any_layout()
fused_forms()
data_parallelism()
synchronized_batch_norm()
graphs()
a_pass_inside_a_pass()
copies_of_a_training()
bags_and_random_slopes()
