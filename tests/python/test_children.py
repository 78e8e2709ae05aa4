"""A job's child processes work or get a clear error, and a rank may itself be a child."""

import importlib.util
import json
import pickle
import random
from pathlib import Path

import pytest

import gestalt as flow
from tests.programs.noisy_png import png

SCRIPT = Path(__file__).parent / "with_children.py"
needs_pytorch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")


@pytest.mark.parametrize("ranks", [1, 2])
def test_forked_children(launch, ranks, tmp_path):
    (tmp_path / "class").mkdir()
    for number in range(4):
        (tmp_path / f"class/{number}.png").write_bytes(png(0, random.Random(number)))
    launch(ranks, SCRIPT, tmp_path, "forks", "image_loaders")


@pytest.mark.parametrize(
    ("ranks", "scenario"), [(1, "spawns"), (2, "spawns"), (2, "subprocesses"), (2, "own_mpirun")]
)
def test_children_that_start_afresh(launch, ranks, scenario, tmp_path):
    launch(ranks, SCRIPT, tmp_path, scenario)


def test_a_child_leaves_its_parents_profile_alone(launch, tmp_path, monkeypatch):
    profile = tmp_path / "profile"
    profile.write_text("an older profile")
    monkeypatch.setenv("GESTALT_PROFILE", str(profile))
    start = "import gestalt as flow, subprocess, sys; x = flow.ones(1); "
    child = start + "[x.cos() for _ in range(99)]"
    launch(2, "-c", start + f"x.sin(); subprocess.check_call([sys.executable, '-c', {child!r}])")
    ops = [
        {event["name"] for event in json.loads(path.read_text())} & {"sin", "cos"}
        for path in sorted(tmp_path.iterdir())
    ]
    assert ops == [{"sin"}, {"cos"}, {"cos"}]


@needs_pytorch
def test_pytorchs_data_loader(launch, tmp_path):
    launch(2, SCRIPT, tmp_path, "pytorch_workers")


def test_a_worker_imports_gestalt_after_its_parent_used_openmp(launch):
    script = """
import ctypes, os, signal
os.environ["OMP_NUM_THREADS"] = "2"
nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
if os.fork() == 0:
    signal.alarm(60)
    import gestalt as flow
    print((flow.ones(1024, 1024) * 2).mean().item())
else:
    os.wait()
"""
    assert launch(1, "-c", script).stdout == "2.0\n"


def test_a_rank_may_be_started_through_wrappers_and_exec(launch):
    rank = "import gestalt as flow; assert flow.env.get_world_size() == 2"
    execs = f"import os, sys; os.execl(sys.executable, sys.executable, '-c', {rank!r})"
    shell = ["sh", "-c", '"$0" -c "$1" && true']
    wrapper = f"import subprocess as s, sys; s.check_call([*{shell}, sys.executable, {execs!r}])"
    launch(2, "-c", wrapper)


def test_local_tensors_are_pickled_by_value():
    x = flow.arange(6).reshape(2, 3)
    everywhere = x.to_global(flow.placement.all("cpu"), flow.sbp.split(1))
    others = flow.nn.Parameter(x.float()), everywhere, everywhere[:0], everywhere.sum() > 2
    for t in x.t(), x.bfloat16(), x > 2, x[:0], x[1, 1], *others:
        copy = pickle.loads(pickle.dumps(t))
        for describe in type, repr, flow.Tensor.tolist, lambda t: (t.shape, t.requires_grad):
            assert describe(copy) == describe(t)
