"""Predicted times, and the searches that use them."""

import contextlib
import dataclasses
import io
import json
import re
import sys
from pathlib import Path

import numpy
import pytest

import gestalt as flow
from gestalt import nn, planning
from gestalt._cli import main
from gestalt.nn import functional as F
from gestalt.sbp import broadcast as B, split as S

ROOT = Path(__file__).parents[2]
# Products run at 100 TFLOP/s whatever their bytes, and nothing else takes any time but the links.
ROUND = {
    "memory_gib": 10,
    "gb_per_s_within": 100,
    "us_within": 0,
    "us_launch": 0,
    "us_kernel": 0,
    "sms": 1,
    "gpu_sms": 10**6,
    "kernels": [
        {"kernel": "matmul", "dtype": "bf16", "gflop": 100, "gb": 1, "us": 1000},
        {"kernel": "map", "dtype": "bf16", "gb": 1e9, "us": 1},
    ],
}
PRODUCT = 2 * 4096**3 / 100e12
PIPELINE = """\
import gestalt as flow
stages = [flow.placement("cuda", [rank]) for rank in range(4)]
def made(where):
    return flow.zeros(4096, 4096, dtype=flow.bfloat16, placement=where, sbp=flow.sbp.broadcast)
weights = [flow.nn.Parameter(made(each)) for each in stages]
optimizers = [flow.optim.SGD(part, 0.1) for part in (weights[:2], weights[2:])]
x, labels = made(stages[0]), made(stages[3])[0].long()
def forward(stage, _, y=x):
    y = y @ weights[stage]
    return flow.nn.functional.cross_entropy(y, labels) if stage == 3 else y
for _ in range(3):
    flow.pipeline_step(forward, stages, 6)
    for each in optimizers:
        each.step()
"""
SMALL = planning.Transformer(32000, 2048, 12, 16, 4, 128, 8192)


@pytest.fixture
def cluster(tmp_path):
    def write(**changes):
        (tmp_path / "cluster.json").write_text(json.dumps(ROUND | changes))
        return tmp_path / "cluster.json"

    return write


def zeros(where, *shape, **options):
    return flow.zeros(*shape, placement=where, sbp=(B, S(0))[: where.ranks.ndim], **options)


def periods(summary):
    rows = re.findall(r"^    (start-up|step \d+|in all) +(.*)", summary, re.M)
    return {name: [float(each) for each in numbers.split()] for name, numbers in rows}


def test_products_links_and_launches_take_what_the_cluster_says(cluster):
    with flow.device("meta"):
        model = nn.Linear(4096, 4096, bias=False)

    def step(where):
        return model(zeros(where, 4096 * where.ranks.size, 4096)).sum()

    alone = planning.predict(model, [[0]], step, cluster=cluster())
    assert alone.seconds == pytest.approx(2 * PRODUCT, 1e-3) == alone.compute_seconds
    assert alone.fits and alone.peak_bytes > 16 * 4096**2
    shared = planning.predict(model, [[0, 1, 2, 3]], step, cluster=cluster())
    assert shared.communication_seconds == pytest.approx(2 * 0.75 * 4 * 4096**2 / 100e9, 1e-3)
    slow_host = planning.predict(model, [[0]], step, cluster=cluster(us_launch=1e4))
    assert slow_host.host_seconds > 0.9 * slow_host.seconds > 0.03
    assert model.weight.device.type == "meta" and flow.env.get_world_size() == 1


def test_a_gather_that_is_started_ahead_is_hidden(cluster):
    with flow.device("meta"):
        model = nn.Sequential(*(nn.Linear(4096, 4096, bias=False) for _ in range(16)))

    def step(where):
        return model(zeros(where, 4 * 4096, 4096)).sum()

    zero = {"zero": 3, "zero_axis": 1}
    found = planning.predict(model, [[0, 1, 2, 3]], step, cluster=cluster(), options=zero)
    on_links = 16 * 0.75 * (2 + 2 + 4) * 4096**2 / 100e9
    assert 0 < found.communication_seconds < 0.2 * on_links


def test_a_dry_run_reports_each_step_and_its_idling(cluster, launch, monkeypatch, tmp_path):
    timeline = tmp_path / "timeline.json"
    variables = {"DRY_RUN": 4, "DRY_RUN_RANK": 2, "CLUSTER": cluster(gb_per_s_within=1e9)}
    for name, value in (variables | {"PROFILE": timeline}).items():
        monkeypatch.setenv(f"GESTALT_{name}", str(value))
    found = periods(launch(1, "-c", PIPELINE).stderr)
    assert [*found] == ["start-up", "step 1", "step 2", "step 3", "in all"]
    time, compute, _, idle, _, speed = found["step 3"]
    assert compute == pytest.approx(6 * 3e3 * PRODUCT, 1e-2)
    assert idle == pytest.approx(3 * 3e3 * PRODUCT, 1e-2)
    assert speed == pytest.approx(6 * 4096 / time * 1e3, 1e-2)
    spans = [each for each in json.loads(timeline.read_text()) if each["ph"] == "X"]
    products = [each["dur"] for each in spans if each["name"].startswith("matmul")]
    assert products == pytest.approx([1e6 * PRODUCT] * 3 * 6 * 3, 1e-2)
    assert "exchange" in {each["name"] for each in spans}


def test_every_kernel_has_a_cost():
    headers = "".join(path.read_text() for path in ROOT.glob("kernels/*.h"))
    lists = re.findall(r"#define EACH_\w*KERNEL\(X\)(?:.*\\\n)*.*", headers)
    costs = re.findall(r"^  X\((\w+),", (ROOT / "kernels/work.c").read_text(), re.M)
    assert {*re.findall(r"X\((\w+)\)", "".join(lists)), "fused"} == {*costs}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kernels": []}, "a product in bf16"),
        ({"kernels": [{"kernel": "map", "dtype": "f32", "gb": 1, "us": 0}]}, "above 0"),
        ({"memory_gib": -1}, "memory and speeds above 0"),
        ({"speed": 1}, "speed"),
    ],
)
def test_a_bad_cluster_is_refused(cluster, changes, words):
    with pytest.raises(flow.Error, match=words):
        planning.rank_layouts(SMALL, 8, 8, 1024, cluster=cluster(**changes))


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.q, self.k, self.v, self.proj = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        normed = self.norm(x)
        parts = (f(normed).view(*x.shape[:2], 16, -1) for f in (self.q, self.k, self.v))
        heads = F.scaled_dot_product_attention(*(each.transpose(1, 2) for each in parts))
        x = x + self.proj(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def test_the_plan_that_is_found_is_as_fast_as_megatrons(tmp_path):
    with flow.device("meta"):
        model = nn.Sequential(Block(4096), Block(4096))
    mesh = numpy.arange(4).reshape(4, 1)

    def step(where):
        return model(zeros(where, 1, 512, 4096)).sum()

    megatron = {"*.[qkv].*": (S(0), B), "*.mlp.0.*": (S(0), B)}
    megatron |= {"*.proj.weight": (S(1), B), "*.mlp.2.weight": (S(1), B)}
    plan = planning.find_plan(model, mesh, step)
    seconds = [planning.predict(model, mesh, step, each).seconds for each in (plan, megatron, {})]
    assert seconds[0] <= seconds[1] < seconds[2] / 2
    assert plan["*.mlp.0.weight"] == plan["*.mlp.0.bias"] == (S(0), B)
    plan.save(path := tmp_path / "plan.json")
    assert planning.LayoutPlan.load(path) == plan
    assert '  "*.mlp.2.weight": ["S(1)", "B"],\n' in path.read_text()
    path.write_text('{"*.weight": ["S0"]}')
    with pytest.raises(ValueError, match="needs a list such as"):
        planning.LayoutPlan.load(path)
    with pytest.raises(ZeroDivisionError):
        planning.find_plan(model, mesh, lambda _: 1 / 0)


def test_every_rank_gets_the_same_answers(launch):
    program = """\
import gestalt as flow
from gestalt import nn, planning
model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 512))
step = lambda where: model(flow.ones(65536, 512, placement=where, sbp=flow.sbp.broadcast)).sum()
mesh = flow.placement.all("cpu")
plan = planning.find_plan(model, mesh, step)
flow.parallelize(model, mesh, plan)
best = planning.rank_layouts(planning.Transformer(1000, 64, 2, 2, 2, 32, 128), 2, 4, 64)[0]
assert model[0].weight.sbp == (flow.sbp.split(0),) and best.dp * best.tp * best.pp == 2
model(flow.ones(2, 512, placement=mesh, sbp=flow.sbp.broadcast)).sum().item()
"""
    launch(2, "-c", program)


@pytest.mark.parametrize(
    "pins",
    [
        {"tp": 2, "micro_batches": 1, "zero": 3, "recompute": "blocks"},
        {"tp": 1, "micro_batches": 4, "zero": 1, "recompute": "none"},
    ],
)
def test_a_few_layers_stand_for_the_whole_model(pins, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["models.py", "gestalt", "gpt2"])
    models = {}
    exec((ROOT / "bench/models.py").read_text().split("\n# name: class")[0], models)
    with flow.device("meta"):
        model = models["Llama"](32000, 4096, 2048, 16, 12, 4, 128, (models["Gated"], 8192))
    tp, count = pins["tp"], pins["micro_batches"]
    plan = {f"*.{name}.weight": (S(0), B) for name in ("[qkv]", "gate", "up")}
    plan |= {"*.proj.weight": (S(1), B), "*.down.weight": (S(1), B)}
    plan |= {"[th]*.weight": (S(0), B), "blocks.*:input": (S(1), S(0))}

    def step(where):
        ids = zeros(where, 32 // count, 4096, dtype=flow.int64)
        flow.pipeline_step(lambda *_: model(ids, ids), [where], count)
        return flow.zeros((), requires_grad=True)

    mesh = numpy.arange(8).reshape(-1, tp).T
    options = {"zero": pins["zero"], "zero_axis": 1, "recompute": ["blocks.*"] * (tp > 1)}
    whole = planning.predict(model, mesh, step, plan, options=options)
    (found,) = planning.rank_layouts(SMALL, 8, 32, 4096, cp=1, pp=1, most=1, **pins)
    assert found.step.seconds == pytest.approx(whole.seconds, 0.03)
    assert found.step.peak_bytes == pytest.approx(whole.peak_bytes, 0.05)


def test_bounds_prune_no_layout_that_is_among_the_best():
    job = SMALL, 4, 8, 2048
    best = planning.rank_layouts(*job, most=3, cp=1, gpu_memory=6 << 30)
    pinned = [
        each
        for tp, pp in [(1, 1), (1, 2), (1, 4), (2, 1), (2, 2), (4, 1)]
        for each in planning.rank_layouts(*job, most=4, cp=1, tp=tp, pp=pp, gpu_memory=6 << 30)
        if each.step.fits
    ]
    pinned.sort(key=lambda each: each.step.seconds)
    assert [each.flags for each in best] == [each.flags for each in pinned[:3]]


def test_experts_fp8_and_frozen_weights_change_the_cost():
    def cost(model=SMALL, **pins):
        usual = {"tp": 1, "cp": 1, "pp": 1, "zero": 0, "micro_batches": 1, "recompute": "none"}
        return planning.rank_layouts(model, 8, 8, 4096, **usual | pins)[0].step

    mixture = dataclasses.replace(SMALL, hidden=1024, experts=32, experts_per_token=2)
    assert cost(mixture, ep=8).peak_bytes < 0.5 * cost(mixture, ep=1).peak_bytes
    assert cost(dataclasses.replace(SMALL, is_frozen=True)).peak_bytes < 0.7 * cost().peak_bytes
    assert cost(autocast="fp8").seconds < cost().seconds < cost(cluster="a100").seconds
    with pytest.raises(flow.Error, match="no products in FP8"):
        cost(autocast="fp8", cluster="a100")


def plan_command(words, status=0):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert main(["plan", *words.split()]) == status, err.getvalue()
    return err.getvalue() if status else out.getvalue()


def test_the_command(tmp_path):
    config = {"vocab_size": 50257, "n_embd": 1600, "n_head": 25, "n_layer": 48, "n_inner": None}
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "gpt2"}))
    job = f"--model {tmp_path} --gpus 4 --batch 16 --context 1024"
    rows = [*map(json.loads, plan_command(f"{job} --pp 2 --micro-batches 4 --json").splitlines())]
    assert len(rows) > 1 and {(r["dp"], r["pp"], r["micro_batches"]) for r in rows} == {(2, 2, 4)}
    assert [r["step_s"] for r in rows] == sorted(r["step_s"] for r in rows)
    assert all(0 < r["peak_gib"] < 80 and r["idle_s"] > 0 for r in rows)
    assert rows[0]["flags"] in plan_command(f"{job} --pp 2 --micro-batches 4")

    refusal = plan_command("--model llama3-70b --gpus 2 --batch 2 --context 512 --pp 1 --tp 1", 2)
    assert re.search(r"nothing fits on 2 GPUs.* GiB more than.* 32 GPUs would do", refusal)
    for words, message in [
        ("--tp 3", "does not divide 4 GPUs"),
        ("--ep 2", "this many experts"),
        ("--micro-batches 17", "from 0 to 16"),
        ("--cluster h300", "neither h100"),
        (f"--model {tmp_path.parent}", "cannot read"),
    ]:
        assert message in plan_command(f"{job} {words}", 2)
    (tmp_path / "config.json").write_text('{"hidden_size": 8}')
    assert "has no num_attention_heads" in plan_command(job, 2)
