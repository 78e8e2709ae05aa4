"""One process plays one rank of a job, with real kernels."""

import json
import re

import pytest

PROGRAM = """\
import os, sys
import gestalt as flow
everywhere, S = flow.placement.all(sys.argv[1]), flow.sbp.split(0)
with flow.device("meta"):
    model = flow.nn.Sequential(flow.nn.Linear(30, 70), flow.nn.Tanh(), flow.nn.Linear(70, 11))
flow.parallelize(model, everywhere, zero=3)
optimizer = flow.optim.AdamW(model.parameters())
x = flow.randn(35, 30, placement=everywhere, sbp=S)
labels = flow.randint(11, (35,), placement=everywhere, sbp=S)
before = model[0].weight.to_local().clone()
for _ in range(3):
    loss = flow.nn.functional.cross_entropy(model(x), labels)
    loss.backward()
    optimizer.step()
after = model[0].weight.to_local()
assert after.isfinite().all() and not after.equal(before) and loss.to_local().item() > 0
gathered = flow.arange(32, placement=everywhere, sbp=S).to_global(sbp=flow.sbp.broadcast)
flow.save(model.state_dict(), sys.argv[2])
print(loss.item(), gathered.tolist()[:4], flow.env.get_node_size(), os.path.exists(sys.argv[2]))
"""


@pytest.fixture
def rehearse(launch, device, monkeypatch, tmp_path):
    def run(program=PROGRAM, succeeds=True, **variables):
        for name, value in ({"REHEARSE": 16} | variables).items():
            monkeypatch.setenv(f"GESTALT_{name}", str(value))
        return launch(1, "-c", program, device, tmp_path / "saved", succeeds=succeeds)

    return run


def test_it_trains_but_shows_no_loss_and_saves_nothing(rehearse):
    done = rehearse(REHEARSE_RANK=9, CLUSTER="h100")
    assert done.stdout == "0.0 [18, 19, 18, 19] 2 False\n"
    assert "this is a rehearsal of rank 9 of 16" in done.stderr
    assert re.search(r"reduce-scatter +12 calls", done.stderr)


def test_the_links_take_their_time(rehearse, device, tmp_path):
    if device != "cuda":
        pytest.skip("only collectives on a GPU take link time")
    cluster = tmp_path / "cluster.json"
    cluster.write_text(json.dumps({"gb_per_s_between": 0.01, "us_between": 10000}))
    program = """\
import gestalt as flow
part = flow.ones(2_000_000, placement=flow.placement.all("cuda"), sbp=flow.sbp.split(0))
part.to_global(sbp=flow.sbp.broadcast)
"""
    # 15/16 of 8 MB, through 8 cards, and the latency. A stand-in is never faster than its links.
    busy = re.search(r"busy for (\d+) ms", rehearse(program, CLUSTER=cluster).stderr)
    assert int(busy[1]) >= 103


def test_a_gather_that_starts_ahead_is_hidden_and_holds_nothing_up(rehearse, device, tmp_path):
    if device != "cuda":
        pytest.skip("only collectives on a GPU take link time")
    (cluster := tmp_path / "cluster.json").write_text(json.dumps({"gb_per_s_between": 0.005}))
    program = """\
import time
import gestalt as flow
everywhere, B = flow.placement.all("cuda"), flow.sbp.broadcast
layers = flow.nn.ModuleList(flow.nn.Linear(1024, 1024, bias=False) for _ in range(3))
flow.parallelize(layers, everywhere, zero=3)
x = flow.ones(16, 1024, placement=everywhere, sbp=flow.sbp.split(0))
with flow.no_grad():
    for _ in range(3):
        layers[1](layers[0](x)).sum().to_global(sbp=B)
        time.sleep(0.5)
        layers[2](x).sum().item()
"""
    # A gather takes 98 ms. From the second round on, the last runs beside the sum and the sleep.
    report = rehearse(program, CLUSTER=cluster).stderr
    busy, waited = map(int, re.search(r"busy for (\d+) ms, of which (\d+) ms", report).groups())
    assert 3 * 98 <= waited <= busy - 150, report


@pytest.mark.parametrize(
    "text, message",
    [('{"gpus": 4}', "unpacked: gpus"), ('{"gb_per_s_within": 0}', "speeds above 0"), ("", "JSON")],
)
def test_a_bad_cluster_is_refused(rehearse, tmp_path, text, message):
    (cluster := tmp_path / "cluster.json").write_text(text)
    assert message in rehearse(succeeds=False, CLUSTER=cluster).stderr
